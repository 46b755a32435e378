"""What a source of drafts is.

Sources see tokens as a string with one character for each, because Python searches, slices and
compares strings at the speed of C.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol

from byheart.backends.protocol import Draw, Handle
from byheart.models.tokenizers import Tokenizer

LONGEST_MATCH = 16  # a longer one predicts no better


def as_string(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


def first_token(tokenizer: Tokenizer, text: str) -> int | None:
    """The first token of a text that carries on another, and so has no space put before it."""
    for token in tokenizer.encode_verbatim(text):
        if piece := tokenizer.token_bytes(token).decode(errors="replace"):
            if text.startswith(piece):
                return token
            if piece != " ":
                break
    return None


class DraftRequest(NamedTuple):
    """The request that guesses are wanted for."""

    tenant: str
    prompt: str
    prediction: str
    draw: Draw  # its sampling settings and seed
    store: bool
    has_pictures: bool = False
    shared: int = 0  # how many of the prompt's first tokens an earlier request had too
    # Its sequence in the backend, and how many tokens that has computed.
    locate: Callable[[], tuple[Handle, int]] | None = None


class Guess(NamedTuple):
    """The controller learns what the measures and the traits are worth."""

    token: int
    match: int  # how many tokens of the context it rests on
    share: float = 1.0  # how much of the source's evidence is for this token
    traits: Sequence[Hashable] = ()  # what else may tell a right guess from a wrong one


class Proposer(Protocol):
    """A source at work on one answer."""

    def guess(self, context: str) -> Sequence[Guess]:
        """What may follow: the prompt, the answer so far and any tokens already drafted."""

    def close(self, answer: str | None) -> None:
        """The answer has ended or, for None, was abandoned."""
        return


# Starts work on one answer, or gives None if it has nothing to offer that request.
DraftSource = Callable[[DraftRequest], Proposer | None]
