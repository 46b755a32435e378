"""Finds the currency beside a number."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from byheart.tasks.grounding import cldr
from byheart.tasks.grounding.spans import TIGHT_SPACE

GAP = f"[ {TIGHT_SPACE}]"
# Chinese, Japanese, Korean and Thai put no space between a currency and the next word.
LETTER = r"[^\W\d_\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"

_SYMBOL = r"[$¢-¥\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0]"  # Unicode's currency symbols
# In lower case these codes are words.
_WORDS = {"all", "amd", "bam", "bob", "cop", "cup", "dop", "gel", "mad", "mop", "pen", "sos", "top", "try"}
_IN_WORDS = re.compile(
    r"\b(?:[a-z-]{1,20} ){1,4}(?:dollars?|euros?|pounds|francs|rupees|pesos|yen|yuan|bucks)\b"
    r"|\brupees(?: [a-z-]{1,20}){1,12} only\b"
    r"|[一二三四五六七八九十百千万億亿壹贰叁肆伍陆柒捌玖拾佰仟零]{1,20}[円元圆]",
    re.IGNORECASE,
)


class Currency(NamedTuple):
    written: str
    start: int
    end: int
    is_first: bool  # it stands before its number

    @property
    def conventions(self) -> cldr.Conventions:
        """Empty for a symbol that no country has for its own."""
        return _known().get(self.written.lower(), frozenset())

    @property
    def is_symbol(self) -> bool:
        """A code or a name is written in any country's way, whereas a symbol is mostly written at home."""
        return not (self.written.isalpha() and len(self.written) > 2)

    @property
    def may_be_a_word(self) -> bool:
        return self.written.lower() in _WORDS

    def may_be(self, code: str) -> bool:
        return any(convention.code == code for convention in self.conventions)


def currency_before(text: str, position: int) -> Currency | None:
    """A sign or a bracket may stand between the two."""
    found = _before().search(text, max(0, position - 14), position)
    return Currency(found[1], *found.span(1), is_first=True) if found else None


def currency_after(text: str, position: int) -> Currency | None:
    found = _after().match(text, position)
    if not found or (found.start(1) > position and text[found.end() : found.end() + 1].isdigit()):
        return None  # in "2 $50" it is the next number's
    return Currency(found[1], *found.span(1), is_first=False)


def sole_currency(text: str) -> Currency | None:
    """The one that a text names, if it names only one, as if it stood before a number."""
    signs = set(signs_in(text))
    return Currency(signs.pop(), 0, 0, is_first=True) if len(signs) == 1 else None


def signs_in(text: str) -> list[str]:
    return _sign().findall(text)


def names_a_currency(text: str) -> str | None:
    """The first words that end in a main currency's name, such as "twenty dollars"."""
    found = _IN_WORDS.search(text)
    return found[0] if found else None


@cache
def _known() -> dict[str, cldr.Conventions]:
    return cldr.currency_names() | {sign.lower(): found for sign, found in cldr.currency_signs().items()}


@cache
def _signs() -> str:
    """One Latin letter, such as Guatemala's Q, is far more often something else."""
    signs = [sign for sign in cldr.currency_signs() if len(sign) > 1 or not re.match(LETTER, sign)]
    any_case = [sign for sign in signs if len(sign) > 2 and sign.lower() not in _WORDS]
    any_case += ["RM", "Rs", "Rp", "kr", "zł", "Kč"]
    return rf"[A-Z]{{1,3}}\$|(?i:{_any_of(any_case)})|{_any_of(signs)}|{_SYMBOL}"


@cache
def _sign() -> re.Pattern[str]:
    return re.compile(rf"(?:(?<!{LETTER})|(?={_SYMBOL}))({_signs()})(?:(?!{LETTER})|(?<={_SYMBOL}))")


@cache
def _before() -> re.Pattern[str]:
    return re.compile(rf"{_sign().pattern}[.:)]?\s{{0,3}}(?:[-\u2212(]{GAP}?)?\Z")


@cache
def _after() -> re.Pattern[str]:
    names = _any_of(cldr.currency_names())
    link = rf"(?:(?:de|di|of){GAP}|d')?"  # as in "3 millions d'euros"
    return re.compile(rf"{GAP}{{0,2}}{link}((?i:{names})|{_signs()})(?:(?!{LETTER})|(?<={_SYMBOL}))")


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))
