"""A piece of a text that may be a field's value."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)

TIGHT_SPACE = "\u202f"  # stands for every space that does not break, and for marks that have no width
MINUS = "\u2212"

_LOOK_ALIKES = {
    **dict.fromkeys("\u00a0\u2007\u2009\u200a\u202f\u200b\u200e\u200f\u2060\u061c", TIGHT_SPACE),
    **dict.fromkeys("\u2010\u2011\u2012\u2013", "-"),
    **dict.fromkeys("\u2019\u2018\u02bc\u00b4`", "'"),
    "\u066b": ".",  # Arabic's decimal mark and its group mark
    "\u066c": "'",
}


@dataclass(frozen=True)
class Span(Generic[T]):
    start: int
    written: str  # as it stands in the text
    readings: tuple[T | None, ...]  # the likeliest first; None if it may be no value of this type at all
    bare: str = ""  # of an amount: with its sign and without its currency

    @property
    def end(self) -> int:
        return self.start + len(self.written)


def normalised(text: str) -> str:
    """With ASCII's digits and marks for every script's. Each character keeps its place."""
    return re.sub(r"[^\x00-\x5f\x61-\x7f]", lambda match: _character(match[0]), text)


@lru_cache(maxsize=4096)
def _character(character: str) -> str:
    if character in _LOOK_ALIKES:
        return _LOOK_ALIKES[character]
    if character.isdecimal():
        return str(int(character))
    # A raised digit stays raised, or a footnote's mark would join the number before it.
    plain = unicodedata.normalize("NFKC", character)
    return plain if len(plain) == 1 and not plain.isdigit() else character
