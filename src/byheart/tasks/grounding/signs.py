"""Whether an amount is negative. A dash may as well be a hyphen, a bullet or the middle of a range."""

import re
from typing import NamedTuple

from byheart.tasks.grounding.currencies import GAP, Currency
from byheart.tasks.grounding.spans import MINUS

_POSITIVE, _NEGATIVE = (1,), (-1,)
_MAYBE_POSITIVE, _MAYBE_NEGATIVE = (1, -1), (-1, 1)
_NEAR = 24  # characters

_DASH = re.compile(rf"([-{MINUS}\u2014])(?:[A-Z](?=\Z)|({GAP}))?\Z")  # the letter is a currency: -R450
_END_OF_A_NUMBER = re.compile(rf"\d(?:{GAP}?(?:[^\w\s:=(]|[A-Za-z]{{1,3}}))?\Z")
_MINUS_WORD = re.compile(rf"(?:\b(?:minus|negative){GAP}|[▲△]{GAP}?)\Z", re.IGNORECASE)
_TRAILING_DASH = re.compile(rf"({GAP}?)[-{MINUS}](?![-\w$€£>])(?=([ \t]*(?:\n|\Z))?)")
_IN_WORDS = re.compile(
    r"[a-z0]\s(?:dollars|euros?|pounds|rupees|cents)\s+\Z", re.IGNORECASE
)  # as contracts have it
_DEBIT = re.compile(r"(?<=,\d\d) ?S(?=[ \t]*(?:\n|\Z))")  # German's "Soll"
_CREDIT = re.compile(rf"{GAP}?\(?(?:CR|DR|Cr|Dr|cr|dr)\b(?!\.? ?[A-Z][a-z])\)?")


class Signed(NamedTuple):
    start: int
    end: int
    signs: tuple[int, ...]  # 1 or -1, the likelier first


def signed(text: str, number: range, whole: range, currency: Currency | None) -> Signed:
    """`number` is where its digits stand, and `whole` is the amount with its currency and its multiplier."""
    start, end = whole.start, whole.stop
    for position in dict.fromkeys((number.start, start)):  # the dash may be on either side of the currency
        dash = _DASH.search(text, max(0, position - 2), position)
        if dash and (signs := _leading(dash, currency)) != _POSITIVE:
            return Signed(min(start, dash.start()), end, signs)
    if word := _MINUS_WORD.search(text, max(0, start - _NEAR), start):
        return Signed(word.start(), end, _MAYBE_NEGATIVE)
    if closing := re.compile(rf"{GAP}?\)").match(text, end) or re.compile(r"\)").match(text, number.stop):
        opening = re.compile(rf"\({GAP}?\Z").search(text, max(0, start - 2), start)
        if opening and _IN_WORDS.search(text, max(0, opening.start() - _NEAR), opening.start()):
            return Signed(start, end, _POSITIVE)
        if opening or "(" in text[start : number.start]:  # a minus in accounts, and none in prose
            first = opening.start() if opening else start
            return Signed(first, max(end, closing.end()), _MAYBE_NEGATIVE)
    if text[start - 1 : start] == "<" and text[end : end + 1] == ">":  # as some ledgers have it
        return Signed(start - 1, end + 1, _MAYBE_NEGATIVE)
    if credit := _CREDIT.match(text, end) or _DEBIT.match(text, end):
        return Signed(start, credit.end(), _MAYBE_POSITIVE)
    if currency and currency.is_first and currency.may_be("JPY"):  # a dash there only closes the amount
        return Signed(start, end, _POSITIVE)
    for position in dict.fromkeys((number.stop, end)):
        if (dash := _TRAILING_DASH.match(text, position)) and (dash[2] is not None or not dash[1]):
            has_cents = re.search(r"[.,]\d\d$", text[number.start : number.stop])
            signs = _NEGATIVE if has_cents and not dash[1] else _MAYBE_POSITIVE
            return Signed(start, max(end, dash.end()), signs)
    return Signed(start, end, _POSITIVE)


def _leading(dash: re.Match[str], currency: Currency | None) -> tuple[int, ...]:
    text, is_spaced = dash.string, dash[2] is not None
    before = text[max(0, dash.start() - _NEAR) : dash.start()]
    follows_currency = currency is not None and currency.is_first and currency.end <= dash.start()
    if _END_OF_A_NUMBER.search(before.rstrip(" ") if is_spaced else before) or before.endswith(("-", "/")):
        # A range or a rule; but a receipt may run a count, a currency and a refund together.
        is_refund = follows_currency and not is_spaced and re.search(r"\d [A-Z]+\Z", before)
        return _MAYBE_NEGATIVE if is_refund else _POSITIVE
    if dash[1] == MINUS:
        return _NEGATIVE
    if dash[1] == "\u2014":
        return _MAYBE_NEGATIVE if not is_spaced and not before[-1:].strip() else _POSITIVE
    if is_spaced:
        stands_alone = re.search(r"(?:\A|[\n\t]|[: ] )\Z", before)
        return _MAYBE_POSITIVE if stands_alone or (follows_currency and before[-1] != ":") else _POSITIVE
    if before.endswith((":", ".")) or (before[-1:].isalpha() and not follows_currency):
        return _MAYBE_POSITIVE
    return _NEGATIVE
