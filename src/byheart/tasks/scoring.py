"""Compares answers with the right ones, where the input has them."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from byheart.errors import RequestError
from byheart.tables.table import Row, cell_text, find_column, fold, match_column
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.grounding.values import is_same_value
from byheart.tasks.labelling import LABEL
from byheart.tasks.multi_labelling import LABELS, listed
from byheart.tasks.prompted import PROBABILITY
from byheart.tasks.task import Result
from byheart.tasks.thresholds import Thresholds

TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Scorer:
    """Each of `expect` is COLUMN or FIELD=COLUMN. A column may also hold a JSON object of fields."""

    def __init__(
        self,
        expect: Sequence[str],
        columns: Sequence[str],
        answers: Sequence[str],
        table: str,
        date_order: DateOrder | None = None,
    ) -> None:
        self._date_order = date_order
        self._answers = answers
        self._columns: dict[str, str | None] = {}  # and the answer that each is for; None for an object
        for entry in expect:
            field, column = (None, entry) if match_column(columns, entry) else split_expect(entry)
            column = find_column(columns, column, table)
            if field is not None:
                self._columns[column] = find_column(answers, field, "the answer")
            else:
                self._columns[column] = match_column(answers, column)
        self.right, self.scored = Counter[str](), Counter[str]()
        self.thresholds = Thresholds()

    def check(self, rows: Iterable[Row]) -> None:
        """Raises if a column cannot be matched with any answer."""
        for row in rows:
            list(self.expected(row))

    def add(self, row: Row, result: Result) -> None:
        verdicts = {
            field: result.error is None and self._is_right(field, result.values.get(field), expected)
            for field, expected in self.expected(row)
        }
        self.scored.update(list(verdicts))
        self.right.update(field for field, right in verdicts.items() if right)
        if verdicts:  # a row is as doubtful as its most doubtful field, and one without an answer most of all
            least = min(result.values.get(PROBABILITY.format(field), 0) for field in verdicts)
            self.thresholds.add(least, all(verdicts.values()))

    def expected(self, row: Row) -> Iterator[tuple[str, Any]]:
        """With one answer, an empty cell means that it is unknown. With several, it means null."""
        for column, field in self._columns.items():
            cell = row.get(column)
            if not cell_text(cell).strip():
                yield from [(field, None)] if field and len(self._answers) > 1 else []
            elif field is not None:
                yield field, cell
            elif members := self._members(cell):
                yield from members
            elif len(self._answers) == 1:
                yield self._answers[0], cell
            else:
                raise RequestError(
                    f"the column {column!r} has no field's name and holds no JSON object of fields; "
                    f"write --expect FIELD={column}"
                )

    def lines(self) -> list[str]:
        if not self.scored:
            return []
        line = f"Accuracy: {_share(self.right.total(), self.scored.total())}"
        each = [f"{name} {self.right[name] / count:.1%}" for name, count in self.scored.items()]
        return [f"{line}; {', '.join(each)}" if len(each) > 1 else line, *self.thresholds.lines()]

    def _is_right(self, field: str, answer: object, expected: object) -> bool:
        if field == LABEL and fold(cell_text(answer)) == fold(cell_text(expected)):  # as among examples
            return True
        if field == LABELS and isinstance(answer, list):
            ours = {fold(cell_text(label)) for label in answer}
            if ours in ({fold(cell_text(expected))}, set(map(fold, listed(expected)))):
                return True
        return is_same(answer, expected, self._date_order)

    def _members(self, cell: object) -> list[tuple[str, Any]]:
        if not isinstance(cell := _parsed(cell), Mapping):
            return []
        return [
            (field, value) for name, value in cell.items() if (field := match_column(self._answers, name))
        ]


def split_expect(entry: str) -> tuple[str | None, str]:
    field, equals, column = entry.partition("=")
    return (field, column) if equals else (None, entry)


def is_same(answer: object, expected: object, date_order: DateOrder | None = None) -> bool:
    """Letter case, spacing and a list's order aside; dates, amounts, numbers and truths go by their value."""
    if answer == [] and not cell_text(expected).strip():
        return True
    if isinstance(answer, list) and isinstance(items := _parsed(expected), list):
        return _has_same_items(answer, items, date_order)
    if isinstance(answer, dict) and isinstance(members := _parsed(expected), dict):
        return all(is_same(answer.get(name), members.get(name), date_order) for name in answer | members)
    texts = (unicodedata.normalize("NFC", cell_text(value)) for value in (answer, expected))
    ours, theirs = (" ".join(text.casefold().split()) for text in texts)
    if isinstance(answer, bool):
        return TRUTHS.get(theirs) is answer
    return ours == theirs or is_same_value(answer, expected, date_order)


def _has_same_items(answer: list[Any], expected: list[Any], date_order: DateOrder | None) -> bool:
    if len(answer) != len(expected):
        return False
    unmatched = sorted(expected, key=cell_text)  # so that most are matched at the first try
    for item in sorted(answer, key=cell_text):
        match = next((at for at, other in enumerate(unmatched) if is_same(item, other, date_order)), None)
        if match is None:
            return False
        del unmatched[match]
    return True


def _parsed(cell: object) -> object:
    """A CSV file holds a list or an object as JSON."""
    if isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _share(right: int, count: int) -> str:
    return f"{right / count:.1%} ({right:,} of {count:,})"
