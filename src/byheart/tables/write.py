"""Writes a table a row at a time. The same rows always give the same bytes."""

import codecs
import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import BinaryIO

from byheart.tables.table import Kind, Row, cell_text

Writer = Callable[[BinaryIO, Mapping[str, Kind], Iterable[Row]], None]

FORMATS = ("jsonl", "csv", "tsv", "xlsx", "parquet")

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-][\d.,]*(e[+-]?\d+)?%?\s*", re.IGNORECASE)


def find_writer(format: str) -> Writer:
    """Raises now if a library is missing, and not after a night's work."""
    match format:
        case "csv" | "tsv":
            return partial(_write_delimited, "," if format == "csv" else "\t")
        case "xlsx":
            from byheart.tables.workbook_writer import write_workbook

            return write_workbook
        case "parquet":
            from byheart.tables.parquet import write_parquet

            return write_parquet
    return _write_json_lines


def needs_apostrophe(value: object) -> bool:
    """A spreadsheet would run a CSV cell that starts like a formula, unless an apostrophe comes first."""
    text = cell_text(value)
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def json_line(row: Row) -> bytes:
    line = json.dumps(_finite(row), ensure_ascii=False, default=cell_text)
    # Many readers take these for the end of a line.
    line = re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)
    return line.encode(errors="backslashreplace") + b"\n"


def _write_json_lines(stream: BinaryIO, columns: Mapping[str, Kind], rows: Iterable[Row]) -> None:
    stream.writelines(map(json_line, rows))


def _finite(value: object) -> object:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {name: _finite(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_delimited(
    separator: str, stream: BinaryIO, columns: Mapping[str, Kind], rows: Iterable[Row]
) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"), delimiter=separator)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)


def _inert(value: object) -> str:
    text = cell_text(value)
    return f"'{text}" if needs_apostrophe(text) else text
