"""Finds the amounts of money in a text, with every value that each may have."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import product

from byheart.tasks.grounding.cues import LOOKS_LIKE_MONEY, Cues
from byheart.tasks.grounding.currencies import GAP, Currency, currency_after, currency_before
from byheart.tasks.grounding.dates import find_dates
from byheart.tasks.grounding.figures import Figures
from byheart.tasks.grounding.numerals import has_cents, shown_mark, values_of
from byheart.tasks.grounding.signs import signed
from byheart.tasks.grounding.spans import Span, normalised

Amount = Span[Decimal]

_OTHER_DECIMAL_MARK = re.compile(r"(?<=\d)(?:'(?=\d\d ?€)|:(?=\d\d ?kr\b))")  # of Spain and of Sweden

_NUMERAL = re.compile(r"(?<![\d.,])[.,]\d\d(?![.,]?\d)|\d+(?:[.,']\d+|\u202f\d{3}(?!\d))*")
_SPACED_GROUPS = re.compile(r"[1-9]\d{0,2}(?:(?: |, )\d{3})+(?:[.,]\d\d?)?(?![.,]?\d)")
_PART_OF_MORE = re.compile(rf"[:/]\d|{GAP}?(?:%|per ?cent)", re.IGNORECASE)  # a time, a fraction or a share
# A misread digit, a fraction, or digits that a scanner has spaced out.
_RUNS_ON = re.compile(r"[.,]?\d*[OoIl]+\d[\d.,]*|[.,]?\d*O+\b|[¼-¾⅐-⅞]| \d/\d\b| \d [.,\d]")


def find_amounts(text: str, words: Iterable[str] = ()) -> list[Amount]:
    """A number counts if it has cents or groups, or a currency, or follows "total" or one of `words`."""
    return list(_Reader(text, words).amounts())


def whole_amount(text: str) -> Amount | None:
    """The amount, if the text is nothing else."""
    label = "Total: "
    found = [amount for amount in find_amounts(label + text.strip()) if amount.written == text.strip()]
    return found[0] if found else None


def may_be_thousands(number: str) -> bool:
    """A program writes 1.125 for a fraction, but never 25.000, which may be a receipt's thousands."""
    return bool(re.search(r"\.\d\d0$", number))


class _Reader:
    def __init__(self, text: str, words: Iterable[str]) -> None:
        self._written = text
        characters = list(_OTHER_DECIMAL_MARK.sub(",", normalised(text)))
        for date in find_dates(text):
            if None not in date.readings or date.readings == (None,):
                characters[date.start : date.end] = "_" * len(date.written)
        self._text = "".join(characters)
        self._numerals = list(self._find_numerals())
        self._cues = Cues(self._text, words)
        self._figures = Figures(self._text, self._decimal_marks())

    def amounts(self) -> Iterator[Amount]:
        taken = 0
        for place in self._numerals:
            if place.start < taken:
                continue
            joined, is_sure = self._with_spaced_groups(place)
            if joined and is_sure:
                taken = joined.end
                yield joined
                continue
            if alone := self._amount(place):
                taken = alone.end
            yield from self._rivals(place, alone, joined) if joined else filter(None, [alone])
            taken = max(taken, joined.end if joined else 0)

    def _find_numerals(self) -> Iterator[range]:
        text = self._text
        for found in _NUMERAL.finditer(text):
            start, end = found.span()
            if not found[0][0].isdigit() and text[start - 1 : start].isalpha():  # "Rs.50", "No.12"
                start += 1
            if re.fullmatch(r"\d+\.\d\d(?:,\d+\.\d\d)+", found[0]):  # a list without spaces
                yield from (range(*each.span()) for each in re.compile(r"[^,]+").finditer(text, start, end))
            elif values_of(text[start:end]) and (
                (has_cents(found[0]) and re.match(r"/\d+[.,]\d\d\b", text[end : end + 20]))
                or not _PART_OF_MORE.match(text, end)
            ):
                before = text[max(0, start - 4) : start]
                if not re.search(r"\d[:/]\Z", before) or re.search(r"[.,]\d\d/\Z", before):
                    yield range(start, end)

    def _decimal_marks(self) -> set[str]:
        """Those of the text's other amounts. A lone 10.30 may be a time, and says nothing."""
        sure, likely = set[str](), list[str]()
        for place in self._numerals:
            numeral = self._numeral(place)
            if (mark := shown_mark(numeral)) and LOOKS_LIKE_MONEY.fullmatch(numeral):
                likely.append(mark)
                if mark not in sure and (
                    len(re.findall(r"\D", numeral)) > 1
                    or currency_before(self._text, place.start)
                    or currency_after(self._text, place.stop)
                    or self._cues.is_introduced(place.start)
                ):
                    sure.add(mark)
        return sure or {mark for mark in ".," if likely.count(mark) > 2}

    def _with_spaced_groups(self, place: range) -> tuple[Amount | None, bool]:
        """The amount, and whether it is surely one: "2 100.00" may be a count and a price."""
        text = self._text
        found = _SPACED_GROUPS.match(text, place.start)
        if not found or _PART_OF_MORE.match(text, found.end()):
            return None, False
        numeral = found[0].replace(", ", ",")
        if not values_of(numeral) or not (joined := self._amount(range(*found.span()), numeral)):
            return None, False
        if re.search(r" 0\d\d", found[0]):  # no number starts so
            return joined, True
        before = text[max(0, place.start - 30) : place.start]
        if ", " in found[0] or self._cues.is_a_label(place.start):
            return joined, False
        currency = currency_before(text, place.start)
        if currency and not re.search(r"\d\s*\Z", text[max(0, currency.start - 3) : currency.start]):
            return joined, not self._cues.is_a_quantity(found.end(), numeral)
        is_introduced = self._cues.is_introduced(place.start)
        if not is_introduced and re.search(r"[A-Z]\w* \Z", before):  # a name may end in a number
            return joined, False
        # Those who group with spaces write a decimal comma, and a table's line has more amounts.
        in_a_table = re.compile(r"[^\n\d]{0,12}\d[\d ]*[.,]\d\d").match(text, joined.end)
        is_marked = currency_after(text, found.end()) or is_introduced
        return joined, "." not in found[0] and not in_a_table and bool(is_marked or "," in found[0])

    def _rivals(self, place: range, first: Amount | None, joined: Amount) -> Iterator[Amount]:
        """The joined amount and its parts, each of which has the other for a second reading."""
        later = re.compile(r"(?<= )\d[\d.,]*\d").finditer(self._text, place.stop, joined.end)
        parts = list(filter(None, [first, *(self._amount(range(*found.span())) for found in later)]))
        for part in parts:
            yield replace(part, readings=(*part.readings, *joined.readings))
        others = [value for part in parts for value in part.readings] or [None]
        yield replace(joined, readings=(*joined.readings, *others))

    def _amount(self, place: range, numeral: str | None = None) -> Amount | None:
        text, numeral = self._text, numeral or self._numeral(place)
        before = currency_before(text, place.start)
        is_a_word = before and before.may_be_a_word and numeral.isdigit()  # as in "TOP 10"
        if before and (is_a_word or self._is_the_last_numbers(before, place)):
            before = None
        figure = self._figures.read(place, numeral, before)
        start = before.start if before else place.start
        if not (
            figure.is_money or figure.currency or self._cues.passes_for_money(start, figure.end, numeral)
        ):
            return None
        values, end = figure.values, figure.end
        if not has_cents(numeral) and (rest := _RUNS_ON.match(text, end)):
            values, end = [*values, None], rest.end()
        elif re.search(r"[$€£ ][lIO]\Z", text[max(0, start - 2) : start]):  # a misread first digit
            values, start = [*values, None], start - 1
        start, end, signs = signed(text, place, range(start, end), figure.currency)
        readings = (value if value is None or sign > 0 else -value for sign, value in product(signs, values))
        bare = "-" * (signs == (-1,)) + self._written[place.start : figure.bare_end]
        return Span(start, self._written[start:end], tuple(dict.fromkeys(readings)), bare)

    def _is_the_last_numbers(self, currency: Currency, place: range) -> bool:
        """As the first € of "10,00 € 20,00 €" is."""
        text = self._text
        last = re.search(rf"([.,]\d)?\d{GAP}?\Z", text[max(0, currency.start - 4) : currency.start])
        if not last or not text[currency.end].isspace():
            return False
        mostly_follows = currency.may_be("EUR") or not any(each.sign_first for each in currency.conventions)
        return mostly_follows and bool(last[1] or currency.is_symbol or currency_after(text, place.stop))

    def _numeral(self, place: range) -> str:
        return self._text[place.start : place.stop]
