"""The columns by which a table that a stored task wrote tells teaching what it held before it was edited."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from byheart.errors import RequestError
from byheart.tables.table import Row, cell_text, fold, match_column
from byheart.tasks.stored.retyping import LONGEST_RETYPED, is_retyped, may_be_retyped
from byheart.tasks.template import Template

ORIGINAL, ACCEPT = "original_answers", "accept"
MARKS = ("truncated", "error", "review", "answered_by", ACCEPT, ORIGINAL)

# In ORIGINAL, beside the answers: all the columns that {record} showed, or else those that may be retyped.
_RECORD, _CELLS = "{record}", "{cells}"


def columns_like(mark: str, columns: Sequence[str]) -> list[str]:
    """Ours comes first, as it made way for any that the input had."""
    alike = [column for column in columns if fold(column).replace("row_", "") == mark]
    return sorted(alike, key=len, reverse=True)


def note_cells(template: Template, row: Row) -> dict[str, Any]:
    """What `restore_cells` needs. A long cell is noted as null, since no spreadsheet retypes it."""
    cells = {name: as_stored(row[name]) for name in template.shown(row)}
    if template.whole_row:
        short = {name: cell for name, cell in cells.items() if len(str(cell)) <= LONGEST_RETYPED}
        return {_RECORD: dict.fromkeys(cells) | short}
    cells = {name: cell for name, cell in cells.items() if may_be_retyped(cell)}
    return {_CELLS: cells} if cells else {}


def restore_cells(template: Template, cells: Row, original: Mapping[str, Any]) -> Row:
    """The input's row as the task saw it, so that it is known when it comes again. A user's edit stays."""
    noted = original.get(_RECORD) or original.get(_CELLS)
    if not isinstance(noted, dict):
        return cells
    restored = {} if template.whole_row and _RECORD in original else dict(cells)
    for name, old in noted.items():
        if column := match_column(list(cells), name):
            restored[column] = old if is_retyped(old, cells[column]) else cells[column]
        elif old is not None:
            restored[name] = old
        elif template.whole_row:
            raise RequestError(f"it lacks the column {name!r}, which the task reads; put that column back")
    return restored


def as_stored(cell: object) -> Any:
    """A number stays one, so that it is never read again from text."""
    is_number = isinstance(cell, int) or (isinstance(cell, float) and math.isfinite(cell))
    return cell if is_number else cell_text(cell)
