"""The arithmetic of a row's items: within each one, and between them and the total."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from byheart.tasks.grounding import totals
from byheart.tasks.grounding.candidates import Occurrence
from byheart.tasks.grounding.items import Item, Page
from byheart.tasks.grounding.numerals import values_of
from byheart.tasks.grounding.spans import normalised

_NUMERAL = re.compile(r"\d+(?:[.,']\d+)*")
_OF_ONE = re.compile(r"unit|each|rate|(?<![a-z])per(?![a-z])", re.IGNORECASE)
_OF_ALL = re.compile(r"amount|total|sum", re.IGNORECASE)


class Ledger:
    def __init__(self, page: Page, money: Sequence[str], numeric: Sequence[str]) -> None:
        """`money` and `numeric` are the names of the members that have those types."""
        self._page = page
        self._money = money
        self._numeric = numeric

    def count_before_the_total(self, items: Sequence[Item]) -> int:
        """Of the first items that add up to a total under them, or else of all."""
        ends = [
            each.start for each in self._page.amounts if totals.names_a_total(self._page.label(each.start))
        ]
        counts = sorted({sum(item.anchor.start < end for item in items) for end in ends}, reverse=True)
        return next((count for count in counts if self.adding_up(items[:count])), len(items))

    def mended(self, item: Item, values: Mapping[str, Any]) -> dict[str, float]:
        """Models mix up the price of one with the amount for all, which a member's name tells apart."""
        amounts = self.amounts_of(item)
        pairs = {pair for count in self.numbers_of(item) - {1} for pair in totals.products(count, amounts)}
        if len(pairs) != 1:
            return {}
        price, whole = pair = pairs.pop()
        return {
            name: price if _OF_ONE.search(name) else whole
            for name in self._money
            if values[name] in pair and (_OF_ONE.search(name) or _OF_ALL.search(name))
        }

    def adding_up(self, items: Sequence[Item]) -> list[str]:
        """The members for which the row has a total, as they are or times a quantity."""
        labelled = [(float(each.value), self._page.label(each.start)) for each in self.amounts_beside(items)]
        known = [value for value, label in labelled if totals.names_a_total(label)]
        extras = [value for value, label in labelled if totals.is_summary(label)]
        return [
            name
            for name in (self._money if items else ())
            if any(
                totals.adds_up(sum_of(items, name, count), known, extras)
                for count in ["", *([] if _OF_ALL.search(name) else self._numeric)]
            )
        ]

    def amounts_of(self, item: Item) -> list[float]:
        return [float(each.value) for each in self._page.amounts if each.start in item.stretch]

    def amounts_beside(self, items: Sequence[Item]) -> list[Occurrence]:
        """Those of no item. In a sentence, the total may be on the last item's line."""
        taken = {place.start for item in items for name in item.places if (place := item.place_of(name))}
        return [
            each
            for each in self._page.amounts
            if each.start not in taken
            and not any(
                each.start in item.stretch
                and not totals.names_a_total(self._page.text[item.anchor.stop : each.start])
                for item in items
            )
        ]

    def numbers_of(self, item: Item) -> set[float]:
        """Those of its stretch. One inside its words counts only at their start or end, as in "2 x Pen"."""
        inside = range(item.anchor.start + 1, item.anchor.stop - 2)
        return {
            float(value)
            for found in _NUMERAL.finditer(
                normalised(self._page.text[item.stretch.start : item.stretch.stop])
            )
            if item.stretch.start + found.start() not in inside
            for value in values_of(found[0]).values()
        }


def sum_of(items: Sequence[Item], name: str, count: str = "") -> float:
    return round(math.fsum((item.record[name] or 0) * (item.record.get(count) or 1) for item in items), 3)
