"""Finds where each item of a list stands in its row, which the model's answer does not say."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from byheart.tasks.grounding.candidates import Occurrence
from byheart.tasks.grounding.totals import names_a_total

_REACH = 5  # lines beside an item's own that may hold its values
_WORD = re.compile(r"[^\W\d_]{4}|[\u3040-\u9fff]{2}")  # longer than a currency or a tax code


class Item(NamedTuple):
    values: dict[str, Any]  # as the model wrote them
    places: Mapping[str, Sequence[range]]  # all where the row has each grounded value; the anchor's are first
    anchor: range = range(0)  # the one place that is this item's alone
    stretch: range = range(0)  # the text that speaks of it
    record: Mapping[str, Any] = {}  # the values as the column holds them

    def place_of(self, name: str) -> range | None:
        return next((place for place in self.places[name] if place.start in self.stretch), None)


class Page:
    def __init__(self, text: str, amounts: Sequence[Occurrence]) -> None:
        self.text = text
        self.amounts = amounts
        self._lines = [range(*line.span()) for line in re.finditer(r"[^\n]*\n|[^\n]+", text)]
        self._starts = [line.start for line in self._lines]
        self._priced = {self._line_at(amount.start) for amount in amounts}

    def place(self, written: Sequence[Item]) -> tuple[list[Item], list[Item]]:
        """The items in the row's order, and those that differ from them but have no place of their own."""
        placed: list[Item] = []
        homeless: list[Item] = []
        # "Pen refill" goes first, or "Pen" might take a part of its place.
        for item in sorted(written, key=lambda item: -len(next(iter(item.places.values()))[0])):
            anchors, *others = item.places.values()
            free = [each for each in anchors if not any(_overlap(each, other.anchor) for other in placed)]
            if ranked := [(self._distance(each, others), each.start, each.stop) for each in free]:
                placed.append(item._replace(anchor=range(*min(ranked)[1:])))
            elif all(item.values != other.values for other in [*placed, *homeless]):
                homeless.append(item)
        placed = self._with_stretches(sorted(placed, key=lambda item: item.anchor.start))
        # The words of a repeated item may stand elsewhere too, but without its other values.
        whole = [item.values for item in placed if not _strays(item)]
        kept = [item for item in placed if not _strays(item) or item.values not in whole]
        return self._with_stretches(kept), homeless

    def label(self, position: int) -> str:
        """The words before it on its line, or else the line above."""
        line = self._line_at(position)
        before = self.text[self._starts[line] : position]
        return before if re.search(r"[^\W\d_]", before) or not line else self._line(line - 1)

    def _with_stretches(self, items: Sequence[Item]) -> list[Item]:
        """Figures stand under their words or over them, and in one way throughout a row."""
        layouts = [
            [item._replace(stretch=self._stretch(items, at, steps)) for at, item in enumerate(items)]
            for steps in ([(1,), (-1,)] if self._priced else [(1, -1)])
        ]
        return min(layouts, key=lambda layout: sum(map(_strays, layout)))

    def _stretch(self, items: Sequence[Item], at: int, steps: Sequence[int]) -> range:
        anchor = items[at].anchor
        start = items[at - 1].anchor.stop if at else 0
        stop = items[at + 1].anchor.start if at + 1 < len(items) else len(self.text)
        own = list(range(self._line_at(anchor.start), self._line_at(anchor.stop - 1) + 1))

        def is_its_own(line: int) -> bool:
            if not 0 <= line < len(self._lines) or self._lines[line].start < start:
                return False
            if self._lines[line].stop > stop or (self._priced and names_a_total(self._line(line))):
                return False
            return self._priced.isdisjoint(own) or not _WORD.search(self._line(line))

        for step in steps:
            edge = max(own) if step > 0 else min(own)
            for line in takewhile(is_its_own, range(edge + step, edge + step * (_REACH + 1), step)):
                own.append(line)
        return range(max(start, self._starts[min(own)]), min(stop, self._lines[max(own)].stop))

    def _distance(self, anchor: range, others: Sequence[Sequence[range]]) -> int:
        """In lines, to the nearest place of each other value."""
        line = self._line_at(anchor.start)
        gaps = (min(abs(self._line_at(place.start) - line) for place in places) for places in others)
        return sum(gaps)

    def _line_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def _line(self, number: int) -> str:
        return self.text[self._starts[number] : self._lines[number].stop]


def _strays(item: Item) -> int:
    return sum(item.place_of(name) is None for name in item.places)


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
