"""The size of an amount: its numeral, with the cents, the multiplier and the currency that follow it."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import product

from byheart.tasks.grounding.currencies import GAP, Currency, currency_after, currency_before, sole_currency
from byheart.tasks.grounding.multipliers import Scale, TextClues, scale_after
from byheart.tasks.grounding.numerals import read_numeral, values_of

_NO_CENTS = re.compile(r"(?:[.,:][-\u2014]{1,2}|/[-=])(?![-\d])")
_CENT = r"(?:¢|(?:cents?|centimes?|centavos?|cts?|pence|paise|sen|Rappen|коп|gr)\b)"
_CENTS_ALONE = re.compile(rf"{GAP}?{_CENT}|(?P<letter>[pc])\b", re.IGNORECASE)
_CENTS_AFTER = re.compile(rf"(?:,? and |\.?{GAP})(\d\d?){GAP}?{_CENT}", re.IGNORECASE)
_RAISED_CENTS = re.compile(r"[.,]?(?:\^?([⁰¹²³⁴-⁹]{2})|\^(\d\d))(?![\d⁰¹²³⁴-⁹])")
_LOOSE_CENTS = re.compile(rf"(?:{GAP}?[.,]{GAP}|{GAP}[.,]|{GAP})(\d\d)(?![.,:/]?\d|{GAP}?%|\w)")
_RANGE = re.compile(rf"(?:{GAP}?-{GAP}?| to | and )[$€£]?\d[\d.,]*")
_IN_THOUSANDS = re.compile(r"(?:\(|[$€£] ?|amounts |figures |dollars )in (thousand|million|billion)s\b", re.I)
_WITHOUT_ENGLISH = re.compile(
    r"(?:\A|\n)[^\n:]*: (?:-?\d+,\d\d[1-9]|"
    r"(?:\w*(?:betrag|summe|preis)|prix|precio|montant):? \d+,\d{3})\n?\Z",
    re.IGNORECASE,
)
_POWERS = {"thousand": 3, "million": 6, "billion": 9}


@dataclass(frozen=True)
class Figure:
    """An amount without its sign, as far as it has been read."""

    end: int
    values: list[Decimal | None]
    currency: Currency | None
    bare_end: int  # before a currency that ends it
    is_money: bool = False  # whatever words stand around it


class Figures:
    def __init__(self, text: str, marks: Collection[str]) -> None:
        """`marks` are the decimal marks that the text's amounts show."""
        self._text = text
        self._marks = marks
        self._clues = TextClues.of(self._text)
        self._sole_currency = sole_currency(self._text)
        heading = _IN_THOUSANDS.search(self._text)
        self._implied_power = _POWERS[heading[1].lower()] if heading else 0

    def read(self, place: range, numeral: str, before: Currency | None) -> Figure:
        """`before` is the currency that stands before the numeral."""
        text, end = self._text, place.stop
        whole = max(values_of(numeral).values())
        is_whole = whole == int(re.sub(r"\D", "", numeral))
        if is_whole and (dash := _NO_CENTS.match(text, end)):
            after = currency_after(text, dash.end())
            return Figure(after.end if after else dash.end(), [whole], before or after, end, is_money=True)
        if is_whole and (raised := _RAISED_CENTS.match(text, end)):
            cents = unicodedata.normalize("NFKC", raised[1] or raised[2])
            after = currency_after(text, raised.end())
            values: list[Decimal | None] = [whole + Decimal(cents) / 100, whole]  # or a footnote's mark
            return Figure(after.end if after else raised.end(), values, before or after, raised.end())
        if not before and (cent := _CENTS_ALONE.match(text, end)):
            values = [value / 100 for value in read_numeral(numeral, None, self._marks)]
            if not cent["letter"] or re.fullmatch(r"\d\d?|\d{1,3}\.\d", numeral):
                doubt = [whole] if whole < 1 else []  # shops write 0.99¢ for 99 cents
                return Figure(cent.end(), [*values, *doubt], None, cent.end(), is_money=True)
        # "50 kr" and "50 Kč" start as "50k" does.
        after = currency_after(text, end)
        if not after and (scale := scale_after(text, end, before, self._clues)):
            return self._scaled(numeral, scale, before)

        may_do_without = before or (numeral.isdigit() and after and not after.is_symbol)
        if after and may_do_without and self._is_the_next_numbers(after):
            after = None
        currency = before or after
        values = [*read_numeral(numeral, self._most_exact(before, after), self._marks)]
        if not (currency or self._marks) and self._may_have_a_decimal_comma(place):
            values = list(dict.fromkeys([*values, *values_of(numeral).values()]))
        figure = Figure(after.end if after else end, values, currency, end)
        if is_whole and (with_cents := self._with_cents(figure, whole, after)):
            return with_cents
        return replace(figure, values=[*values, *self._multiplied_from_afar(figure)])

    def _scaled(self, numeral: str, scale: Scale, before: Currency | None) -> Figure:
        """Smaller terms may follow, as in 1億2000万 and "2 lakh 50 thousand"."""
        text, end, rest, last = self._text, scale.end, Decimal(0), scale.powers[0]
        while len(scale.powers) == 1 and (term := re.compile(r" ?(\d{1,4}(?:,\d{3})?)").match(text, end)):
            smaller = scale_after(text, term.end(), before, self._clues)
            power = smaller.powers[0] if smaller else 0
            value = Decimal(term[1].replace(",", "")).scaleb(power)
            is_joined = smaller or not text[end - 1].isascii()
            if not is_joined or value >= 10**last or re.match(r"[.,]?\d", text[term.end() : term.end() + 2]):
                break
            end, rest, last = smaller.end if smaller else term.end(), rest + value, power
        after = currency_after(text, end)
        currency = before or after
        if len(scale.marks) == 1:
            numbers = read_numeral(numeral, None, scale.marks)
        else:
            numbers = read_numeral(numeral, currency, self._marks)
        values: list[Decimal | None] = [
            number.scaleb(power) + rest for power, number in product(scale.powers, numbers)
        ]
        if not last and 0 < rest < 10:  # spoken Chinese says 1万5 for 15,000
            values.append(numbers[0].scaleb(scale.powers[0]) + rest.scaleb(scale.powers[0] - 1))
        return Figure(after.end if after else end, values, currency, end)

    def _with_cents(self, figure: Figure, whole: Decimal, after: Currency | None) -> Figure | None:
        """12€50, "5 dollars and 20 cents", and "$12. 50" as a typist or a scanner leaves it."""
        text, end = self._text, figure.end
        joined = re.compile(r"(\d\d)(?![.,]?\d)").match(text, end) if after else None
        if cents := joined or (_CENTS_AFTER.match(text, end) if figure.currency else None):
            value = whole + Decimal(cents[1]) / 100
            return replace(figure, end=cents.end(), bare_end=cents.end(), values=[value])
        if (cents := _LOOSE_CENTS.match(text, end)) and self._may_be_cents(cents, figure):
            value = whole + Decimal(cents[1]) / 100
            return replace(
                figure, end=cents.end(), values=[value, whole] if after or "." in cents[0] else [whole, value]
            )
        return None

    def _may_be_cents(self, cents: re.Match[str], figure: Figure) -> bool:
        """Before a word other than a currency, two digits more likely count something."""
        is_last = not re.compile(rf"{GAP}\w").match(self._text, cents.end())
        has_a_mark = cents[0].strip() != cents[1]
        return bool((figure.currency or has_a_mark) and (is_last or currency_after(self._text, cents.end())))

    def _multiplied_from_afar(self, figure: Figure) -> list[Decimal]:
        """The 5 of "$5-10 million", and a table's figures under the heading "in thousands"."""
        power = self._implied_power
        if upper := _RANGE.match(self._text, figure.end):
            scale = scale_after(self._text, upper.end(), figure.currency, self._clues)
            power = scale.powers[0] if scale else power
        return [value.scaleb(power) for value in figure.values if value and power]

    def _may_have_a_decimal_comma(self, place: range) -> bool:
        """As 1,125 may where it is a whole cell, or follows a word of such a country."""
        line = self._text[max(0, place.start - 40) : place.stop + 1]
        return _WITHOUT_ENGLISH.search(line) is not None

    def _most_exact(self, before: Currency | None, after: Currency | None) -> Currency | None:
        """Many currencies share a symbol, and a code beside it tells which one is meant."""
        if before and before.written == "$":
            return after or currency_before(self._text, before.start) or before
        return before or after or self._sole_currency

    def _is_the_next_numbers(self, currency: Currency) -> bool:
        """As the USD of "Invoice 4471 USD 250.00" is."""
        number = re.compile(r"\.? {0,3}-?(?:\d[\d.,']*[.,]\d\d+|\d{3,})").match(self._text, currency.end)
        return number is not None and not currency_after(self._text, number.end())
