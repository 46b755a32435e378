"""CSV and TSV. Every cell stays text, so 007 keeps its zeros."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import NamedTuple

from byheart.errors import RequestError
from byheart.tables.grid import SAMPLE_RECORDS, GridRow, find_header, tabulate
from byheart.tables.spool import Spool
from byheart.tables.table import Table, fold
from byheart.tables.text import MAX_LINE_LENGTH

_ONE_COLUMN = "\x1f"  # a separator that no text has: a list of sentences needs no quotes for its commas
_SEPARATORS = (",", ";", "\t", "|", _ONE_COLUMN)


class _Dialect(NamedTuple):
    separator: str
    spaced: bool = False  # a space follows each separator
    quoted: bool = True


class _BadQuote(RequestError):
    pass


class _Fit(NamedTuple):
    """Higher for a dialect that gives a header with the wanted columns, and rows as wide as it."""

    wanted: int = -1
    is_unpadded: bool = False
    is_wide: bool = False
    even: float = 0
    width: int = 0


def read_delimited(name: str, lines: Spool[str], wanted: Sequence[str]) -> Table:
    dialect, _ = _best_dialect(name, lines, wanted)
    try:
        return tabulate(name, _records(lines, dialect), wanted)
    except _BadQuote as error:
        if dialect.separator != "\t":
            raise RequestError(f"{name}: {error}") from None
    # Spreadsheets quote the cells of a TSV file, but for databases a quote is a character like any other.
    return tabulate(name, _records(lines, dialect._replace(quoted=False)), wanted)


def is_delimited(name: str, lines: Spool[str], wanted: Sequence[str]) -> bool:
    """Whether text that may be a letter is a table: it has a wanted column, or even rows of several."""
    _, fit = _best_dialect(name, lines, wanted)
    if fit.wanted > 0 and fit.even > 0.5:
        return True
    # A prompt that asks for a document's own columns settles it.
    is_for_document = bool(wanted) and set(map(fold, wanted)) <= {"file", "text"}
    return fit.is_wide and fit.even > 0.9 and not is_for_document


def _best_dialect(name: str, lines: Spool[str], wanted: Sequence[str]) -> tuple[_Dialect, _Fit]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    first = next(dropwhile(str.isspace, lines), "")
    if "\0" in first:
        raise RequestError(f"{name} has NUL characters; if it is UTF-16, give --encoding utf-16-le")
    declared = re.fullmatch(r'"?sep=([^"\n])"?\n', first)  # Excel's convention
    separators = declared[1] if declared else _SEPARATORS
    fits = {dialect: _fit(lines, dialect, wanted) for dialect in _dialects(separators)}
    return max(fits.items(), key=lambda entry: entry[1])


def _dialects(separators: Iterable[str]) -> list[_Dialect]:
    return [_Dialect(separator, spaced) for separator in separators for spaced in (False, True)]


def _fit(lines: Iterable[str], dialect: _Dialect, wanted: Sequence[str]) -> _Fit:
    sample = []
    with suppress(_BadQuote):
        for record in _records(lines, dialect, strict=False):
            sample += [record] if record.filled else []
            if len(sample) == SAMPLE_RECORDS:
                break
    if not sample:
        return _Fit()
    header, *body = sample[find_header(sample, wanted) :]
    width = len(header.cells)
    even = sum(len(record.cells) == width for record in body) / max(len(body), 1)
    padded = any(cell.startswith(" ") for cell in header.cells)
    if dialect.spaced and header is not sample[0] and not header.count_of(wanted):
        return _Fit()  # more likely a sentence with a comma, in a table of one column
    # In a table of one column, a sentence may have that column's name between two commas.
    is_wide = width > 1 and (even > 0.5 or not header.count_of(wanted))
    return _Fit(header.count_of(wanted), not padded, is_wide, even, width)


def _records(lines: Iterable[str], dialect: _Dialect, *, strict: bool = True) -> Iterator[GridRow]:
    reader = csv.reader(
        lines,
        delimiter=dialect.separator,
        skipinitialspace=dialect.spaced,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        strict=strict,  # or one stray quote would swallow the rows after it
    )
    line = 1
    try:
        for cells in reader:
            if not (line == 1 and cells and cells[0].startswith("sep=")):
                yield GridRow(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise _BadQuote(
            f'line {line} has a cell that starts with a quote and does not end with one; write "" for a '
            "quote inside a quoted cell"
        ) from None
