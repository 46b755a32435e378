"""The rows to teach from a table: all of a user's own, and of ours only those that the user has checked."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from byheart.errors import RequestError
from byheart.tables.table import Row, Table, Unreadable, cell_text, find_column, fold, match_column
from byheart.tasks.distillation import STUDENT
from byheart.tasks.grounding.dates import DateOrder, find_dates, orders_shown
from byheart.tasks.labelling import LABEL, LabelsTask
from byheart.tasks.methods.combined import EMBEDDER
from byheart.tasks.methods.label_methods import METHODS
from byheart.tasks.methods.picking import PICKER
from byheart.tasks.prompted import PROBABILITY, PromptTask
from byheart.tasks.scoring import Scorer, split_expect
from byheart.tasks.stored.answering import TAUGHT, row_key
from byheart.tasks.stored.answers import date_fields, is_unchanged, read_answer
from byheart.tasks.stored.marks import ACCEPT, MARKS, ORIGINAL, as_stored, columns_like, restore_cells
from byheart.tasks.stored.record import TaughtRow
from byheart.tasks.stored.retyping import without_apostrophe

log = logging.getLogger(__name__)

MAX_TAUGHT = 200_000  # rows of one table

# Checked rows were picked for their reviews if a share so much larger has one, or if all but this share do.
_MORE_DOUBTFUL = 0.2
_YES = {"x", "yes", "y", "true", "1", "ok", "\u2713", "\u2714"}
_NO = {"", "no", "n", "false", "0"}
_METHODS = {*METHODS, EMBEDDER, PICKER, TAUGHT, STUDENT}  # all that `answered_by` can name


class Corrections(NamedTuple):
    rows: list[TaughtRow]
    changed: int = 0  # these two are of a table that byheart wrote
    accepted: int = 0
    unchecked: int = 0


@dataclass(frozen=True)
class CheckedRows(Table):
    """Only the checked rows of an output, for a caller that need not go through all of it to find them."""

    doubtful_share: float  # of all the output's rows


def read_corrections(
    plain: PromptTask, table: Table, expect: Sequence[str] = (), date_order: DateOrder | None = None
) -> Corrections:
    """The answers are under the output's column names, or in the columns that `expect` names."""
    if plain.template.images:
        raise RequestError("a task that reads images cannot be taught")
    reader = _Reader(plain, table, expect, date_order)
    rows: dict[int, TaughtRow] = {}  # by their numbers
    counts, doubts = Counter[str](), Counter[bool]()  # the latter by whether the row is taught
    for number, row in enumerate(table.rows, 1):
        try:
            outcome, taught = reader.read(row)
        except RequestError as error:
            raise RequestError(f"{table.name}, row {number}: {error}") from None
        counts[outcome] += 1
        rows |= {number: taught} if taught else {}
        doubts[bool(taught)] += reader.had_doubt(row)
        if len(rows) > MAX_TAUGHT:
            raise RequestError(f"{table.name} has over {MAX_TAUGHT:,} rows to teach, which is the limit")
    if counts["empty"]:
        log.warning("%s: %d rows lack a text or an answer, and are left out", table.name, counts["empty"])
    if not rows:
        raise RequestError(f"{table.name} has no row to teach: {reader.advice}")
    _warn_of_conflicts(plain, table, rows)
    # Corrections with few accepted rows beside them are only what went wrong, and no sample of the work.
    # Nor are the rows at the top of a table that was sorted by its reviews.
    share = table.doubtful_share if isinstance(table, CheckedRows) else doubts.total() / counts.total()
    usual = min(share + _MORE_DOUBTFUL, 1 - _MORE_DOUBTFUL)
    if counts["accepted"] < counts["changed"] or doubts[True] > usual * len(rows):
        rows = {number: row.model_copy(update={"is_typical": False}) for number, row in rows.items()}
    return Corrections(list(rows.values()), counts["changed"], counts["accepted"], counts["unchecked"])


def _warn_of_conflicts(plain: PromptTask, table: Table, rows: Mapping[int, TaughtRow]) -> None:
    first: dict[str, int] = {}
    for number, row in rows.items():
        other = first.setdefault(row_key(plain.template, row.cells), number)
        if rows[other].answers != row.answers:
            message = (
                "%s: rows %d and %d are the same but have different answers; of such rows, the last counts"
            )
            log.warning(message, table.name, other, number)
            return


class _Reader:
    def __init__(
        self, plain: PromptTask, table: Table, expect: Sequence[str], order: DateOrder | None
    ) -> None:
        self._plain = plain
        names, columns = list(plain.answers()), table.columns
        self._marks = _our_marks(table, names)
        # Another column holds the user's own answers, but ours hold guesses even if `expect` names them.
        named = [split_expect(entry)[1] for entry in expect] or names
        self._is_ours = bool(self._marks) and any(match_column(names, name) for name in named)
        self._columns = {name: column for name in names if (column := match_column(columns, name))}
        self._scorer = Scorer(expect, columns, names, table.name) if expect else None
        if not (expect or self._columns):
            find_column(columns, names[0], table.name)  # raises, with what it has
        # An input's column that made way for one of ours.
        ours = [*plain.outputs(), "truncated", "error"] if self._marks else []
        self._inputs = {column: name for name in ours if (column := match_column(columns, f"input_{name}"))}
        added = [*ours, "citations", *map(PROBABILITY.format, names)] if self._marks else []
        self._added = {*map(fold, added), *map(fold, self._marks.values())}
        for name in plain.template.columns:
            find_column(list(self._input_cells(dict.fromkeys(columns))), name, table.name)
        self._order = order or self._date_order(table)

    @property
    def advice(self) -> str:
        if not self._is_ours:
            return "none has both a text and an answer"
        if ORIGINAL in self._marks:
            column = self._marks.get(ACCEPT, ACCEPT)
            return f"correct an answer, or put an x in the column {column} of a row that is right"
        return (
            f"byheart wrote it, and without its column {ORIGINAL} no change can be told from a guess. "
            f"Put an x in a column named {ACCEPT} of each row that you have checked"
        )

    def read(self, row: Row) -> tuple[str, TaughtRow | None]:
        if isinstance(row, Unreadable):
            raise RequestError(row.reason)
        row = {name: without_apostrophe(cell) for name, cell in row.items()} if self._marks else row
        given, outcome = dict(self._answers(row)), "given"
        noted = self._original(row)
        if self._is_ours:
            original = {name: noted.get(name) for name in self._plain.answers() if ORIGINAL in self._marks}
            same = {name for name in original if name in given and self._is_same(name, original, given)}
            outcome = "changed" if original and given.keys() - same else "accepted"
            if outcome == "accepted" and not self._is_accepted(row):
                return "unchecked", None
            given |= {name: original[name] for name in same}  # as it was before a spreadsheet respelt it
        cells = restore_cells(self._plain.template, self._input_cells(row), noted)
        cells = {name: as_stored(cells[name]) for name in self._plain.template.shown(cells)}
        if isinstance(self._plain, LabelsTask) and not cell_text(given.get(LABEL, "[]")).strip():
            given = {}  # a row cannot be without a label
        if not given or not any(cell_text(cell).strip() for cell in cells.values()):
            return "empty", None
        self._plain.question(cells)  # raises for a row that could never be asked
        answers = {name: read_answer(self._plain, name, cell, self._order) for name, cell in given.items()}
        if outcome == "changed" and not (noted or self._is_accepted(row)) and _is_total(cells, answers):
            return "unchecked", None
        return outcome, TaughtRow(cells=cells, answers=answers)

    def had_doubt(self, row: Row) -> bool:
        """About its label. A field's review tells of how the text is written, and not of a hard row."""
        review = cell_text(row.get(self._marks.get("review", "")))
        return isinstance(self._plain, LabelsTask) and bool(review.strip())

    def _answers(self, row: Row) -> Iterator[tuple[str, Any]]:
        """An empty cell means null, except as the only answer of a user's own row, where it is unknown."""
        if self._scorer:
            yield from self._scorer.expected(row)
            return
        for name, column in self._columns.items():
            if column in row and (
                cell_text(row[column]).strip() or self._is_ours or len(self._plain.answers()) > 1
            ):
                yield name, row[column]

    def _input_cells(self, row: Row) -> Row:
        return {
            self._inputs.get(name, name): cell for name, cell in row.items() if fold(name) not in self._added
        }

    def _original(self, row: Row) -> dict[str, Any]:
        """Empty if the table lacks the column. A row that a user has added to it was all null."""
        if ORIGINAL not in self._marks:
            return {}
        original = _as_object(row.get(self._marks[ORIGINAL]))
        was_cleared = not original and cell_text(row.get(self._marks.get("answered_by", ""))).strip()
        if self._is_ours and (original is None or was_cleared):
            raise RequestError(f"its {self._marks[ORIGINAL]} was edited; leave that column as it is")
        return original or {}

    def _is_same(self, name: str, original: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
        return is_unchanged(self._plain, name, original[name], given[name], self._order)

    def _is_accepted(self, row: Row) -> bool:
        mark = cell_text(row.get(self._marks.get(ACCEPT, ""))).strip().casefold()
        if mark not in _YES | _NO:
            raise RequestError(
                f"its {self._marks[ACCEPT]} is {mark[:40]!r}; write x to accept it, or nothing"
            )
        return mark in _YES

    def _date_order(self, table: Table) -> DateOrder | None:
        """A spreadsheet respells a whole column in one order, which a day past 12 or our answers show."""
        shown, votes = set[DateOrder](), Counter[DateOrder]()
        orders: tuple[DateOrder, ...] = ("dmy", "mdy")
        for name in date_fields(self._plain) & self._columns.keys():
            for row in table.rows:
                written = cell_text(row.get(self._columns[name]))
                shown |= orders_shown(written)
                original = (_as_object(row.get(self._marks.get(ORIGINAL, ""))) or {}).get(name)
                days = {order: date.readings[0] for order in orders for date in find_dates(written, order)}
                votes.update(order for order in days if str(days[order]) == original)
        if shown:
            return shown.pop() if len(shown) == 1 else None
        lead = votes["dmy"] - votes["mdy"]  # of one row, it may be the very correction of a swapped date
        return None if abs(lead) < 2 else "dmy" if lead > 0 else "mdy"


def _our_marks(table: Table, names: Sequence[str]) -> dict[str, str]:
    """Our marks by what the table calls them. Empty for a user's own table, which may have a `review` too."""
    age = _runs_since(table, names)
    alike = {mark: columns_like(mark, table.columns) for mark in MARKS}
    marks = {mark: found[min(age, len(found) - 1)] for mark, found in alike.items() if found}
    if ORIGINAL in marks or {"truncated", "error"} <= marks.keys():
        return marks
    methods = (
        {cell_text(row.get(marks["answered_by"])) for row in table.rows} if "answered_by" in marks else set()
    )
    is_ours = any(methods) and all(set(method.split("+")) <= _METHODS for method in methods if method)
    return marks if is_ours else {}


def _runs_since(table: Table, names: Sequence[str]) -> int:
    """A table that went through several tasks has the marks of each, and the last may have other answers."""
    columns = columns_like(ORIGINAL, table.columns)
    for age, column in enumerate(columns if columns[1:] else []):
        if any((_as_object(row.get(column)) or {}).keys() & names for row in table.rows):
            return age
    return 0


def _is_total(cells: Row, answers: Row) -> bool:
    """Whether a row that a user added looks like the sums under a table: a caption, gaps and numbers."""
    texts = [cell_text(cell).strip() for cell in cells.values()]
    words = [word for text in texts for word in text.split() if any(map(str.isalpha, word))]
    are_numbers = all(answer is None or type(answer) in (int, float) for answer in answers.values())
    return are_numbers and not all(texts) and len(words) <= 2


def _as_object(cell: object) -> dict[str, Any] | None:
    try:
        value = json.loads(cell_text(cell).strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
