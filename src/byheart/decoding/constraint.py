"""What the engine needs of a grammar."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

SCHEMA_VIOLATION = "schema_violation"  # the code of the error for an answer that breaks its schema

# Given each of an answer's tokens in turn, it says what they add to JSON documents. The bytes that start a
# document come with its name.
DocumentFinder = Callable[[int], Iterable[tuple[str | None, bytes]]]


class Constraint(Protocol):
    """One answer's place in a grammar. A grammar that proves too complex raises RequestError."""

    def allowed(self) -> bytes:
        """A bit for each token that may come next, lowest bit first. End tokens are among them."""

    def forced(self) -> Sequence[int]:
        """The tokens that must come next, if any. They depend on the tokens so far and nothing else."""

    def advance(self, token: int) -> bool:
        """Take a token that is not an end token. If it is not allowed, stay here and say no.

        It may refuse a token that `allowed` had, and `allowed` then no longer has it.
        """

    @property
    def complete(self) -> bool:
        """Whether nothing but the end can follow."""

    def copy(self) -> "Constraint":
        """For trying out drafts. It may allow more than this one does."""


class Grammar(Protocol):
    """Compiled and immutable, so requests and threads share it."""

    @property
    def key(self) -> str:
        """A hash of everything that decides which answers it allows and which tokens it forces."""

    def start(self) -> Constraint: ...
