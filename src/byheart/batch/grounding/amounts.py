"""Finds the amounts of money in a text, with every value that each may have."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import product

from byheart.batch.grounding import cldr
from byheart.batch.grounding.currencies import GAP, Currency, currency_after, currency_before, sole_currency
from byheart.batch.grounding.dates import find_dates
from byheart.batch.grounding.multipliers import Scale, Setting, scale_after
from byheart.batch.grounding.numerals import has_cents, read_numeral, shown_mark, values_of
from byheart.batch.grounding.signs import signed
from byheart.batch.grounding.spans import Span, normalised

Amount = Span[Decimal]

_MONEY_WORDS = (
    "total|subtotal|amount|sum|price|cost|fee|due|paid|pay|payable|payment|charge|refund|balance|salary|tax|"
    r"\w*betrag|\w*summe|\w*preis|gesamt|montant|prix|importe|precio|totale|importo|valor|totaal|bedrag|"
    "razem|kwota|summa|итого|сумма"
)
_MONEY_HAN = "合計|合计|総額|总额|总计|金額|金额|価格|价格|합계|금액"
_LINK = (
    r"[\s:=*\"(-]|\.{2,}|\b(?:is|was|of|me|us|about|comes|came|to)\b"  # between such a word and its number
)
_QUALIFIER = r"(?:[^\d\n:]|\d[\d.,]* ?%){1,40}?"  # as in "Total incl. 20% VAT:"
# After one of these, a whole number counts or names something.
_NO_MONEY = re.compile(
    r"(?:\b(?:no|nr|number|id|code|ref|reference|order|invoice|room|qty|quantity|items?|\(s\)|pages?|date|"
    r"days|terms|year|points|x)\b|#)[\s.:#()]*\Z",
    re.IGNORECASE,
)
_NEXT_WORD = re.compile(r"(?:st|nd|rd|th)?(?: of)?[ -]?([A-Za-z]+)")
_COUNTED = {"hours", "days", "weeks", "months", "years", "times", "items", "points"}
_MEASURES = {"kg", "lb", "lbs", "oz", "ml", "km", "cm", "mm", "kwh"}
_NUMBERED = re.compile(r"(?:\b(?:clause|section|article|version)|§) ?\Z", re.IGNORECASE)
_RATE = re.compile(r" (?:a|per) month\b", re.IGNORECASE)
_OTHER_DECIMAL_MARK = re.compile(r"(?<=\d)(?:'(?=\d\d ?€)|:(?=\d\d ?kr\b))")  # of Spain and of Sweden
_NEAR = 60  # characters before a number that can say what it is

_NUMERAL = re.compile(r"(?<![\d.,])[.,]\d\d(?![.,]?\d)|\d+(?:[.,']\d+|\u202f\d{3}(?!\d))*")
_SPACED_GROUPS = re.compile(r"[1-9]\d{0,2}(?:(?: |, )\d{3})+(?:[.,]\d\d?)?(?![.,]?\d)")
_PART_OF_MORE = re.compile(rf"[:/]\d|{GAP}?(?:%|per ?cent)", re.IGNORECASE)  # a time, a fraction or a share
_LOOKS_LIKE_MONEY = re.compile(r".*[.,]\d\d|[1-9]\d{0,2}(?:[^\d ]\d{2,3})*[^\d ]\d{3}(?:[.,]\d+)?")
_NO_CENTS = re.compile(r"(?:[.,:][-\u2014]{1,2}|/[-=])(?![-\d])")
_CENT = r"(?:¢|(?:cents?|centimes?|centavos?|cts?|pence|paise|sen|Rappen|коп|gr)\b)"
_CENTS_ALONE = re.compile(rf"{GAP}?{_CENT}|(?P<letter>[pc])\b", re.IGNORECASE)
_CENTS_AFTER = re.compile(rf"(?:,? and |\.?{GAP})(\d\d?){GAP}?{_CENT}", re.IGNORECASE)
_RAISED_CENTS = re.compile(r"[.,]?(?:\^?([⁰¹²³⁴-⁹]{2})|\^(\d\d))(?![\d⁰¹²³⁴-⁹])")
_LOOSE_CENTS = re.compile(rf"(?:{GAP}?[.,]{GAP}|{GAP}[.,]|{GAP})(\d\d)(?![.,:/]?\d|{GAP}?[%\w])")
_RUNS_ON = re.compile(
    r"[.,]?\d*[OoIl]+\d[\d.,]*|[.,]?\d*O+\b|[¼-¾⅐-⅞]| \d/\d\b| \d [.,\d]"
)  # a misread digit, or a fraction
_RANGE = re.compile(rf"(?:{GAP}?-{GAP}?| to | and )[$€£]?\d[\d.,]*")
_IN_THOUSANDS = re.compile(r"(?:\(|[$€£] ?|amounts |figures |dollars )in (thousand|million|billion)s\b", re.I)
_POWERS = {"thousand": 3, "million": 6, "billion": 9}


def find_amounts(text: str, words: Iterable[str] = ()) -> list[Amount]:
    """A number counts if it has cents or groups, or a currency, or follows "total" or one of `words`."""
    return list(_Reader(text, words).amounts())


def whole_amount(text: str) -> Amount | None:
    """The amount, if the text is nothing else."""
    label = "Total: "
    found = [amount for amount in find_amounts(label + text.strip()) if amount.written == text.strip()]
    return found[0] if found else None


@dataclass(frozen=True)
class _Figure:
    """An amount without its sign, as far as it has been read."""

    end: int
    values: list[Decimal | None]
    currency: Currency | None
    bare_end: int  # before a currency that ends it
    is_money: bool = False  # whatever words stand around it


class _Reader:
    def __init__(self, text: str, words: Iterable[str]) -> None:
        self._written = text
        characters = list(_OTHER_DECIMAL_MARK.sub(",", normalised(text)))
        for date in find_dates(text):
            if None not in date.readings or date.readings == (None,):
                characters[date.start : date.end] = "_" * len(date.written)
        self._text = "".join(characters)
        named = "|".join([_MONEY_WORDS, *map(re.escape, words)])
        self._introduction = re.compile(
            rf"(?:\b(?:{named})(?:s|d|ed)?\b|{_MONEY_HAN})"
            rf"(?:{_QUALIFIER}(?:[:=\t]|\b(?:is|was|VAT|GST|TTC|HT)\b))?(?:{_LINK})*(?-i:[A-Z] ?)?\Z",
            re.IGNORECASE,
        )
        self._setting = Setting.of(self._text)
        self._sole_currency = sole_currency(self._text)
        heading = _IN_THOUSANDS.search(self._text)
        self._implied_power = _POWERS[heading[1].lower()] if heading else 0
        self._numerals = list(self._find_numerals())
        self._marks = self._decimal_marks()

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
            if (mark := shown_mark(numeral)) and _LOOKS_LIKE_MONEY.fullmatch(numeral):
                likely.append(mark)
                if mark not in sure and (
                    len(re.findall(r"\D", numeral)) > 1
                    or currency_before(self._text, place.start)
                    or currency_after(self._text, place.stop)
                    or self._is_introduced(place.start)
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
        before = text[max(0, place.start - _NEAR) : place.start]
        if ", " in found[0] or _NO_MONEY.search(before):
            return joined, False
        currency = currency_before(text, place.start)
        if currency and not re.search(r"\d\s*\Z", text[max(0, currency.start - 3) : currency.start]):
            return joined, not self._is_a_quantity(found.end(), numeral)
        is_introduced = self._is_introduced(place.start)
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
        if before and (
            self._is_the_last_numbers(before, place) or (before.may_be_a_word and numeral.isdigit())
        ):
            before = None
        figure = self._figure(place, numeral, before)
        start = before.start if before else place.start
        if not (figure.is_money or figure.currency or self._passes_for_money(start, figure.end, numeral)):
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

    def _figure(self, place: range, numeral: str, before: Currency | None) -> _Figure:
        text, end = self._text, place.stop
        whole = max(values_of(numeral).values())
        is_whole = whole == int(re.sub(r"\D", "", numeral))
        if is_whole and (dash := _NO_CENTS.match(text, end)):
            after = currency_after(text, dash.end())
            return _Figure(after.end if after else dash.end(), [whole], before or after, end, is_money=True)
        if is_whole and (raised := _RAISED_CENTS.match(text, end)):
            cents = int(
                "".join(str("⁰¹²³⁴⁵⁶⁷⁸⁹".index(digit)) for digit in raised[1]) if raised[1] else raised[2]
            )
            after = currency_after(text, raised.end())
            values: list[Decimal | None] = [whole + Decimal(cents) / 100, whole]  # or a footnote's mark
            return _Figure(after.end if after else raised.end(), values, before or after, raised.end())
        if not before and (cent := _CENTS_ALONE.match(text, end)):
            values = [value / 100 for value in read_numeral(numeral, None, self._marks)]
            if not cent["letter"] or re.fullmatch(r"\d\d?|\d{1,3}\.\d", numeral):
                doubt = [whole] if whole < 1 else []  # shops write 0.99¢ for 99 cents
                return _Figure(cent.end(), [*values, *doubt], None, cent.end(), is_money=True)
        # "50 kr" and "50 Kč" start as "50k" does.
        after = currency_after(text, end)
        if not after and (scale := scale_after(text, end, before, self._setting)):
            return self._scaled(numeral, scale, before)

        if (
            after
            and (before or (numeral.isdigit() and not after.is_symbol))
            and self._is_the_next_numbers(after)
        ):
            after = None
        currency = before or after
        values = [*read_numeral(numeral, self._most_exact(before, after), self._marks)]
        figure = _Figure(after.end if after else end, values, currency, end)
        if is_whole and (with_cents := self._with_cents(figure, whole, after)):
            return with_cents
        return replace(figure, values=[*values, *self._multiplied_from_afar(figure)])

    def _scaled(self, numeral: str, scale: Scale, before: Currency | None) -> _Figure:
        """Smaller terms may follow, as in 1億2000万 and "2 lakh 50 thousand"."""
        text, end, rest, last = self._text, scale.end, Decimal(0), scale.powers[0]
        while len(scale.powers) == 1 and (term := re.compile(r" ?(\d{1,4}(?:,\d{3})?)").match(text, end)):
            smaller = scale_after(text, term.end(), before, self._setting)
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
        return _Figure(after.end if after else end, values, currency, end)

    def _with_cents(self, figure: _Figure, whole: Decimal, after: Currency | None) -> _Figure | None:
        """12€50, "5 dollars and 20 cents", and "$12. 50" as a typist or a scanner leaves it."""
        text, end = self._text, figure.end
        joined = re.compile(r"(\d\d)(?![.,]?\d)").match(text, end) if after else None
        if cents := joined or (_CENTS_AFTER.match(text, end) if figure.currency else None):
            value = whole + Decimal(cents[1]) / 100
            return replace(figure, end=cents.end(), bare_end=cents.end(), values=[value])
        if (cents := _LOOSE_CENTS.match(text, end)) and (figure.currency or cents[0].strip() != cents[1]):
            value = whole + Decimal(cents[1]) / 100
            return replace(
                figure, end=cents.end(), values=[value, whole] if after or "." in cents[0] else [whole, value]
            )
        return None

    def _multiplied_from_afar(self, figure: _Figure) -> list[Decimal]:
        """The 5 of "$5-10 million", and a table's figures under the heading "in thousands"."""
        power = self._implied_power
        if upper := _RANGE.match(self._text, figure.end):
            scale = scale_after(self._text, upper.end(), figure.currency, self._setting)
            power = scale.powers[0] if scale else power
        return [value.scaleb(power) for value in figure.values if value and power]

    def _most_exact(self, before: Currency | None, after: Currency | None) -> Currency | None:
        """Many currencies share a symbol, and a code beside it tells which one is meant."""
        if before and before.written == "$":
            return after or currency_before(self._text, before.start) or before
        return before or after or self._sole_currency

    def _is_the_last_numbers(self, currency: Currency, place: range) -> bool:
        """As the first € of "10,00 € 20,00 €" is."""
        text = self._text
        last = re.search(rf"([.,]\d)?\d{GAP}?\Z", text[max(0, currency.start - 4) : currency.start])
        if not last or not text[currency.end].isspace():
            return False
        mostly_follows = currency.may_be("EUR") or not any(each.sign_first for each in currency.conventions)
        return mostly_follows and bool(last[1] or currency.is_symbol or currency_after(text, place.stop))

    def _is_the_next_numbers(self, currency: Currency) -> bool:
        """As the USD of "Invoice 4471 USD 250.00" is."""
        number = re.compile(r"\.? {0,3}-?(?:\d[\d.,']*[.,]\d\d+|\d{3,})").match(self._text, currency.end)
        return number is not None and not currency_after(self._text, number.end())

    def _passes_for_money(self, start: int, end: int, numeral: str) -> bool:
        """Of a number without a currency."""
        if self._is_a_quantity(end, numeral) or _NUMBERED.search(self._text, max(0, start - 9), start):
            return False
        has_the_shape = _LOOKS_LIKE_MONEY.fullmatch(numeral) or (" " in numeral and "," in numeral)
        return bool(
            has_the_shape or self._is_introduced(start) or (len(numeral) > 2 and _RATE.match(self._text, end))
        )

    def _is_introduced(self, position: int) -> bool:
        start = max(0, position - _NEAR)
        introduction = self._introduction.search(self._text, start, position)
        return introduction is not None and not _NO_MONEY.search(self._text, start, position)

    def _is_a_quantity(self, end: int, numeral: str) -> bool:
        """As in "12.50 kg", "paid 30 days late" and "due 5 March"."""
        word = found[1].lower() if (found := _NEXT_WORD.match(self._text, end)) else ""
        return word in _MEASURES or (
            not has_cents(numeral) and (word in _COUNTED or cldr.is_english_month(word))
        )

    def _numeral(self, place: range) -> str:
        return self._text[place.start : place.stop]
