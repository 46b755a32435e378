"""What every reader gives, and how its columns and cells are spelt."""

import datetime
import difflib
import functools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from byheart.errors import RequestError
from byheart.tables.spool import Spool

Row = dict[str, Any]
# What a column holds, for formats that have types. None leaves it to the values.
Kind = Literal["text", "integer", "number", "boolean"] | None


class Unreadable(Row):
    """What is known of a row that could not be read. It fails, and the others go on."""

    def __init__(self, known: Row, reason: str) -> None:
        super().__init__(known)
        self.reason = reason


class Formatted(str):
    """A number as its sheet shows it, such as 15% or 00123. `value` is the number itself."""

    value: int | float

    def __new__(cls, text: str, value: int | float) -> Self:
        shown = super().__new__(cls, text)
        shown.value = value
        return shown

    def __reduce__(self) -> tuple[type[Self], tuple[str, int | float]]:
        return type(self), (str(self), self.value)


class Rows(Protocol):
    """They can be gone through any number of times."""

    def __iter__(self) -> Iterator[Row]: ...

    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]  # a row of JSON Lines may lack some
    rows: Rows


def table_of(name: str, rows: Iterable[Row]) -> Table:
    """Its columns are those that any row has."""
    columns: Row = {}
    kept = Spool[Row]()
    for row in rows:
        columns |= dict.fromkeys(row)
        kept.append(row)
    return Table(name, list(columns), kept)


@functools.lru_cache(maxsize=1 << 16)  # above the widest sheet, or a pass over its columns would never hit
def fold(name: str) -> str:
    """The same for `Order ID`, `order_id` and `order-id `."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def match_column(columns: Sequence[str], name: str) -> str | None:
    """The table's own spelling of a name, if it has that column."""
    if name in columns:
        return name
    match [column for column in columns if fold(str(column)) == fold(name)]:
        case [first, second, *_]:
            raise RequestError(f"{name!r} could be the column {first!r} or {second!r}; spell it exactly")
        case [column]:
            return column
    return None


def find_column(columns: Sequence[str], name: str, table: str = "the input") -> str:
    if (column := match_column(columns, name)) is not None:
        return column
    folded = {fold(str(column)): column for column in columns}
    close = difflib.get_close_matches(fold(name), folded, n=1)
    hint = f"did you mean {folded[close[0]]!r}? It" if close else "it"
    listed = ", ".join(repr(str(column)[:40]) for column in columns[:30]) + ", ..." * (len(columns) > 30)
    raise RequestError(f"{table} has no column {name!r}; {hint} has {listed or 'none'}")


def cell_text(value: object) -> str:
    """A value as a prompt or a CSV file has it."""
    match value:
        case None:
            return ""
        case str():
            return value
        case bool() | dict() | list() | tuple():
            return json.dumps(value, ensure_ascii=False, default=cell_text)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
        case float() if value != value:  # how pandas spells an empty cell
            return ""
    return str(value)


def whole_text(value: object) -> str:
    """Fit for any file: JSON can spell half of a character, which UTF-8 cannot."""
    return cell_text(value).encode(errors="backslashreplace").decode()
