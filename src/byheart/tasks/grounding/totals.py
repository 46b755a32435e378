"""The lines under an invoice's items, which a model takes for items too, and the sums that check a list."""

import re
from collections.abc import Sequence
from itertools import permutations

_TOTALS = (
    r"(?:sub|sous)?tota(?:a?l[es]?)|sum|balance|due|payable|(?:zwischen|gesamt|end)?summe|"
    r"(?:gesamt|rechnungs|netto|brutto|end|rest)betrag|gesamt|netto|brutto|net|gross|ttc|ht|razem|summa|итого|"
    "[合小总総][计計]"
)
_TAXES = "tax(?:es)?|vat|gst|hst|mwst|ust|umsatzsteuer|mehrwertsteuer|tva|iva|btw|moms|ндс|消費税"
_PAYMENTS = "paid|pay|payment|cash|change|rounding|deposit"
_FILLERS = (
    "sub|sous|grand|invoice|order|amount|sales|incl|excl|including|excluding|inclusive|to|of|at|already|left|"
    "inkl|zzgl|montant|importe"
)
_TOTAL = re.compile(rf"\b(?:{_TOTALS})\b", re.IGNORECASE)
_SUMMARY_WORD = re.compile(f"{_TOTALS}|{_TAXES}|{_PAYMENTS}", re.IGNORECASE)
_FILLER = re.compile(_FILLERS, re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")

_MOST_COMPARED = 30  # amounts; an invoice has fewer in one item, or under its items


def names_a_total(label: str) -> bool:
    return _TOTAL.search(label) is not None


def speaks_of_paying(words: str) -> bool:
    return any(map(_SUMMARY_WORD.fullmatch, _WORD.findall(words)))


def is_summary(label: str) -> bool:
    """As "Total incl. VAT" is, and "Tax advice" is not."""
    words = [word for word in _WORD.findall(label) if not _FILLER.fullmatch(word)]
    return bool(words) and all(map(_SUMMARY_WORD.fullmatch, words))


def asks_for_summaries(name: str) -> bool:
    """As a list that is named "taxes" or "payments" does."""
    return any(
        _SUMMARY_WORD.fullmatch(word.removesuffix("s")) or is_summary(word) for word in _WORD.findall(name)
    )


def products(quantity: float, amounts: Sequence[float]) -> list[tuple[float, float]]:
    """The pairs of a price and of so many times that price. A price of 1 would fit any amount."""
    pairs = permutations(amounts[:_MOST_COMPARED], 2)
    return [
        (price, whole) for price, whole in pairs if price not in (0, 1) and is_equal(quantity * price, whole)
    ]


def adds_up(amount: float, totals: Sequence[float], extras: Sequence[float]) -> bool:
    """Whether it is one of the totals, as it is or with an extra such as the tax."""
    terms = [0, *extras[:_MOST_COMPARED]]
    return any(
        is_equal(amount + term, total) for total in totals for term in terms if term != total or not term
    )


def is_equal(first: float, second: float) -> bool:
    return abs(first - second) < 0.006  # what rounding to a cent leaves
