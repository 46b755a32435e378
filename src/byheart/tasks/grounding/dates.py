"""Finds the dates in a text, with every day that each may mean."""

import datetime
import re
from collections.abc import Collection, Iterable

from byheart.tasks.grounding.date_shapes import Date, DateOrder, Found, find_shapes, start_of_range
from byheart.tasks.grounding.spans import Span, normalised

__all__ = ["DateOrder", "find_dates", "orders_shown"]

_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_WEEKDAY = re.compile(rf"\b({'|'.join(_WEEKDAYS)})[a-z]{{0,6}}[\s.,]{{1,3}}\Z", re.IGNORECASE)
_STATED_ORDERS: dict[DateOrder, str] = {
    "dmy": r"\b(?:dd[-/.]mm[-/.]yy|tt\.mm\.jj|jj/mm/aa)",
    "mdy": r"\bmm[-/.]dd[-/.]yy",
    "ymd": r"\byy[-/.]mm[-/.]dd",
}
_DECIMAL_COMMA = re.compile(r"(?<![\d,/])\d[\d.]*,\d\d(?![\d,/.-]\d|\d)")
_CONTINENTAL = re.compile(r"[€£ßäöüčłřš\u0400-\u04ff]|\b(?:EUR|CHF|\w*datum|vom)\b", re.IGNORECASE)


def dates_in_value(text: str, order: DateOrder | None) -> list[Date]:
    """Of a text that is known to be a date, and so needs no word beside it that says so."""
    return find_dates(f"Date: {text}", order)


def find_dates(text: str, order: DateOrder | None = None, subject: str = "") -> list[Date]:
    """Those that have a day, a month and a year. `subject` says what is asked for, such as a date of birth.

    Without an `order`, the rest of the text may settle 03/04/2020. A date that can be read in only one way
    is read in that way, and one that cannot be read at all, such as 31/02/2020, has only the reading None.
    """
    plain = normalised(text)
    found = find_shapes(plain, order, subject)
    evidence = _Evidence(plain, found)
    dates: list[Date] = []
    for start, end, days, mark, is_doubtful in found:
        if order in days:
            days = {order: days[order]}
        readings: list[datetime.date | None] = [*evidence.settle(days, mark, start)]
        readings += [None] * (is_doubtful or not readings)
        date = Span(start, text[start:end], tuple(dict.fromkeys(readings)))
        dates += [*start_of_range(text, plain, date, dates[-1].end if dates else 0), date]
    return dates


def orders_shown(text: str) -> set[DateOrder]:
    """By the dates in numbers that can be read in only one order."""
    return _orders_of(find_shapes(normalised(text), None, ""))


def _orders_of(found: Iterable[Found]) -> set[DateOrder]:
    return {order for each in found if len(each.days) == 1 for order in each.days if order}


class _Evidence:
    """What a text shows of its dates' order."""

    def __init__(self, text: str, found: list[Found]) -> None:
        self._text = text
        self._stated = {order for order, words in _STATED_ORDERS.items() if re.search(words, text, re.I)}
        # A date that another writer wrote, in another shape, says nothing of this one.
        self._shown = {
            mark: _orders_of(f for f in found if f.mark == mark) for mark in {f.mark for f in found}
        }
        self._spelt_out = {day for each in found for day in each.days.get(None, [])}
        self._has_decimal_commas = _DECIMAL_COMMA.search(text) is not None
        self._is_continental = _CONTINENTAL.search(text) is not None

    def settle(
        self, days: dict[DateOrder | None, list[datetime.date]], mark: str, start: int
    ) -> list[datetime.date]:
        weekday = _WEEKDAY.search(self._text, max(0, start - 14), start)
        number = _WEEKDAYS.index(weekday[1].lower()) if weekday else None
        signs: list[Collection[str | None]] = [
            self._stated,
            self._shown[mark],
            {order for order in days if any(day.weekday() == number for day in days[order])},
            {order for order in days if self._spelt_out.intersection(days[order])},
            # No country with a decimal comma puts the month first. A currency alone says too little, as
            # Americans bill in euros too.
            {"dmy"} if self._has_decimal_commas or (mark == "." and self._is_continental) else (),
        ]
        orders = [order for order in days if any(order in sign for sign in signs)]
        return [day for order in orders or days for day in days[order]]
