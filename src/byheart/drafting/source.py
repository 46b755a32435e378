"""What a source of drafts is.

Sources see tokens as a string with one character for each, because Python searches, slices and
compares strings at the speed of C.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from byheart.backends.protocol import Draw, Handle

LONGEST_MATCH = 16  # a longer one predicts no better


def as_string(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


class DraftRequest(NamedTuple):
    """The request that guesses are wanted for."""

    tenant: str
    prompt: str
    prediction: str
    draw: Draw  # its sampling settings and seed
    store: bool
    has_pictures: bool = False
    # Its sequence in the backend, and how many tokens that has computed.
    locate: Callable[[], tuple[Handle, int]] | None = None


class Guess(NamedTuple):
    """The two measures only sort guesses into kinds; the controller learns what each kind is worth."""

    token: int
    match: int  # how many tokens of the context it rests on
    share: float = 1.0  # how much of the source's evidence is for this token


class Proposer(Protocol):
    """A source at work on one answer."""

    def guess(self, context: str) -> Sequence[Guess]:
        """What may follow: the prompt, the answer so far and any tokens already drafted."""

    def close(self, answer: str | None) -> None:
        """The answer has ended or, for None, was abandoned."""
        return


# Starts work on one answer, or gives None if it has nothing to offer that request.
DraftSource = Callable[[DraftRequest], Proposer | None]
