"""Words and letters that multiply the number before them, such as "million", "k" and 万."""

import re
from functools import cache
from typing import NamedTuple

from byheart.tasks.grounding import cldr
from byheart.tasks.grounding.currencies import GAP, LETTER, Currency, currency_after

# What people type and CLDR lacks, or has only in languages that may not be the row's.
_ENGLISH = {"hundred": 2, "thousand": 3, "lakh": 5, "lac": 5, "million": 6, "crore": 7, "billion": 9}
_ENGLISH |= {"trillion": 12, "mn": 6, "bn": 9}
_CONTINENTAL = {"tsd": 3, "mio": 6, "mln": 6, "mrd": 9, "mld": 9, "mds": 9}
# These are also units of length, sizes, and the tax codes of receipts.
_LETTERS = {"k": 3, "grand": 3, "m": 6, "mm": 6, "b": 9, "t": 12, "tn": 12}
_INDIAN = {"l": 5, "lpa": 5, "cr": 7}
_EAST_ASIAN = {"十": 1, "百": 2, "千": 3, "万": 4, "萬": 4, "億": 8, "亿": 8, "兆": 12}
_EAST_ASIAN |= {"백": 2, "천": 3, "만": 4, "억": 8, "조": 12}  # they combine, as in 5千万
_LONG_WORD = 6  # letters; a shorter one may be another language's "bill", "Bio" or "min"

_BALANCE = re.compile(r"\b(?:balance|bal|credit\w*|a/c|dr)\b", re.IGNORECASE)
_TAX_CODE = re.compile(rf"[.,]\d\d{GAP}?[AC-JLNOR-Z]\b")


class Scale(NamedTuple):
    end: int
    powers: tuple[int, ...]  # of ten, the likeliest first; 0 if the word may be no multiplier
    marks: frozenset[str] = frozenset()  # the decimal marks of the word's languages


class TextClues(NamedTuple):
    """What the whole text shows."""

    has_tax_codes: bool
    is_a_statement: bool  # of an account, where Cr is a credit

    @classmethod
    def of(cls, text: str) -> "TextClues":
        return cls(len(_TAX_CODE.findall(text)) > 1, _BALANCE.search(text) is not None)


def scale_after(text: str, position: int, before: Currency | None, clues: TextClues) -> Scale | None:
    """`position` is the end of a number, and `before` the currency that stands before it."""
    if exponent := re.compile(r"[eE]([-+]?(?:0?\d|1[0-5]))\b").match(text, position):
        mark = text[max(0, position - 20) : position].rstrip("0123456789")[-1:]  # no mantissa has groups
        return Scale(exponent.end(), (int(exponent[1]),), frozenset("," if mark == "," else "."))
    if word := re.compile(rf"{GAP}?([{''.join(_EAST_ASIAN)}]{{1,2}})").match(text, position):
        return Scale(word.end(), (sum(map(_EAST_ASIAN.__getitem__, word[1])),), frozenset("."))
    for pattern in (_words(), re.compile(rf"{GAP}?([kKmMT])")):  # the second is for kEUR, TEUR and Mkr
        if found := pattern.match(text, position):
            end = found.end() + (text.startswith(".", found.end()) and len(found[1]) > 1)
            after = currency_after(text, end)
            if pattern is _words() or (after and after.start == end):
                scale = _scale(found, before, after, clues)
                return scale if scale and not after else scale and scale._replace(end=end)
    return None


def _scale(
    found: re.Match[str], before: Currency | None, after: Currency | None, clues: TextClues
) -> Scale | None:
    word, currency = found[1].lower(), before or after
    if (singular := word.removesuffix("s")) in _ENGLISH and not (after and word in ("millions", "billions")):
        return Scale(found.end(), (_ENGLISH[singular],), frozenset("."))
    if word in _CONTINENTAL:
        return Scale(found.end(), (_CONTINENTAL[word],), frozenset(","))
    if word in _LETTERS or word in _INDIAN:
        powers = _letter_powers(found, before, after, clues)
        return Scale(found.end(), powers) if powers else None

    languages = {convention.language for convention in currency.conventions} if currency else set()
    senses = cldr.multipliers().get(word, frozenset())
    own = {sense for sense in senses if sense.language in languages}
    powers = tuple(sorted({sense.power for sense in own or senses}))
    marks = frozenset(sense.decimal_mark for sense in own or senses)
    if (
        after
        or len(word) >= _LONG_WORD
        or not word.isascii()
        or (own and len(languages) == 1 and powers[0] < 12)
    ):
        return Scale(found.end(), powers, marks) if powers else None
    if word == "mil":  # a million in English, and a thousand in Spanish
        return Scale(found.end(), (6, 3))
    return Scale(found.end(), (0, *powers)) if own else None


def _letter_powers(
    found: re.Match[str], before: Currency | None, after: Currency | None, clues: TextClues
) -> tuple[int, ...]:
    text, word = found.string, found[1].lower()
    number = text[max(0, found.start() - 8) : found.start()]
    has_cents, is_spaced = re.search(r"[.,]\d\d$", number) is not None, found.start(1) > found.start()
    if word in _INDIAN:
        in_rupees = any(currency and currency.may_be("INR") for currency in (before, after))
        if word == "cr" and (clues.is_a_statement or re.search(r"\.00$|,", number)):
            return (0, 7) if in_rupees and not clues.is_a_statement else ()
        return (_INDIAN[word],) if in_rupees else (7, 0) * (word == "cr" and not has_cents)
    power = _LETTERS[word]
    if after:
        return (3 if word == "t" else power,)  # German's T€ is a thousand
    if (has_cents and clues.has_tax_codes) or re.match(r"[-&/.]\w| Total", text[found.end() :][:6], re.I):
        return ()
    if not before and word != "k":
        is_likely = found[1].isupper() and not has_cents
        return () if is_spaced or word not in ("m", "b") else (power, 0) if is_likely else (0, power)
    if has_cents and len(word) == 1 and (is_spaced or found[1] in "BT"):
        return (0, power) if word == "t" or is_spaced else (power, 0)
    return (power,)


@cache
def _words() -> re.Pattern[str]:
    foreign = [word for word in cldr.multipliers() if len(word) > 1 or not re.match(LETTER, word)]
    words = {*foreign, *_ENGLISH, *(f"{word}s" for word in _ENGLISH), *_CONTINENTAL, *_LETTERS, *_INDIAN}
    longest_first = "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))
    return re.compile(rf"(?:{GAP}|-(?=[mbt]\w+llion))?({longest_first})(?!{LETTER})", re.IGNORECASE)
