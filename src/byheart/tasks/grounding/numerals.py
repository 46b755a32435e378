"""Reads digits and their marks: is the point in 1.250 a decimal mark, or does it part thousands?"""

import re
from collections.abc import Collection
from decimal import Decimal

from byheart.tasks.grounding.currencies import Currency

_MOST_DIGITS = 18

_SHAPES = {
    mark: re.compile(
        # India groups by two, but for the last three digits.
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<group>[{other}' \u202f])"
        r"(?:(?:\d\d(?P=group))+|(?:\d{3}(?P=group))*)\d{3})"
        rf"(?:[{mark}](?P<fraction>\d+))?"
    )
    for mark, other in (".,", ",.")
}


def values_of(numeral: str) -> dict[str, Decimal]:
    """Its value by each decimal mark that it may have. Empty if it is no number, such as 1.10.25."""
    values = {}
    for mark, shape in _SHAPES.items():
        if len(numeral) < 2 * _MOST_DIGITS and (found := shape.fullmatch(numeral)):
            whole = re.sub(r"\D", "", found["whole"])
            if len(whole) <= _MOST_DIGITS:
                values[mark] = Decimal(f"{whole or 0}.{found['fraction'] or 0}")
    return values


def shown_mark(numeral: str) -> str | None:
    """The decimal mark of its writer, if it can have only one."""
    marks = list(values_of(numeral))
    return marks[0] if len(marks) == 1 else None


def has_cents(numeral: str) -> bool:
    return re.search(r"[.,]\d\d$", numeral) is not None


def read_numeral(numeral: str, currency: Currency | None, marks: Collection[str]) -> list[Decimal]:
    """Its readings, the likeliest first. `marks` are the decimal marks that its surroundings show."""
    values = values_of(numeral)
    if len(set(values.values())) == 1:
        return list(set(values.values()))
    separator = numeral[-4]
    fraction, thousands = values[separator], max(values.values())
    verdicts = {mark == separator for mark in marks} | _verdicts_of(currency, numeral)
    if len(verdicts) == 1:
        return [fraction if verdicts.pop() else thousands]
    # Three decimals after a comma are rare, and come with a sign of it: a currency, or other amounts.
    if not verdicts and separator == "," and (not currency or _marks_of(currency) != {","}):
        return [thousands]
    return [thousands, fraction]


def _verdicts_of(currency: Currency | None, numeral: str) -> set[bool]:
    """Whether the currency makes the last three digits a fraction, if it tells."""
    if not currency or not currency.conventions:
        return set()
    marks, decimals = _marks_of(currency), {convention.decimals for convention in currency.conventions}
    if decimals == {0} or numeral[-4] not in marks:
        return {False}
    # Much of Latin America writes $19.990 for pesos, and a price in dollars would drop that zero.
    is_at_home = currency.is_first and currency.is_symbol and not numeral.endswith("0")
    return {True} if marks == {"."} and (is_at_home or decimals == {3}) else set()


def _marks_of(currency: Currency) -> set[str]:
    """In the countries that put it on this side of the number, if any do."""
    alike = [each for each in currency.conventions if each.sign_first == currency.is_first]
    return {convention.decimal_mark for convention in alike or currency.conventions}
