"""Workbooks, with calamine: XLSX, XLSB, XLS and ODS."""

import datetime
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, BinaryIO

import python_calamine as calamine

from byheart.errors import RequestError
from byheart.tables.containers import COMPOUND_START, ZIP_START, has_password, open_archive, reading
from byheart.tables.grid import GridRow, sample_of, tabulate
from byheart.tables.table import Table, cell_text, fold
from byheart.tables.text import check_size
from byheart.tables.workbooks import ods, xls, xlsx
from byheart.tables.workbooks.number_formats import as_shown, is_date
from byheart.tables.workbooks.survey import Range, Survey, check_extent

log = logging.getLogger(__name__)

MAX_UNPACKED_MB = 4096

_NO_DATE = "########"  # as Excel shows one before 1900
_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
_HALVES = re.compile(r"_x(D[89AB][\dA-F]{2})__x(D[C-F][\dA-F]{2})_")  # as some programs escape an emoji


def read_workbook(name: str, file: BinaryIO, wanted: Sequence[str], sheet: str | None) -> Table:
    with reading(name, "a workbook"):
        chosen = _choose(name, _sheets(name, file), wanted, sheet)
        return tabulate(name, chosen.records(), wanted, width=chosen.width)


def workbook_text(name: str, file: BinaryIO) -> str:
    """The visible sheets as a document: a row is a line, and a tab parts its cells."""
    lines, size = [], 0
    with reading(name, "a workbook"):
        sheets = [sheet for sheet in _sheets(name, file) if sheet.is_visible]
        for sheet in sheets:
            lines += [f"Sheet: {sheet.title}"] * (len(sheets) > 1)
            for record in sheet.records():
                lines.append("\t".join(map(cell_text, record.cells)))
                check_size(size := size + len(lines[-1]), name)
    return "\n".join(lines)


class _Sheet:
    def __init__(self, name: str, book: Any, about: Any, survey: Survey) -> None:
        self._name, self._book, self._survey = name, book, survey
        self._has_warned = False
        self.title: str = about.name
        self.is_visible: bool = about.visible == calamine.SheetVisibleEnum.Visible

    @cached_property
    def _grid(self) -> Any:
        check_extent(f"the sheet {self.title!r} of {self._name}", [self._survey])
        return self._book.get_sheet_by_name(self.title, load_merged_cells=False)

    @property
    def width(self) -> int:
        return 0 if self._grid.end is None else int(self._grid.end[1]) + 1

    def records(self) -> Iterator[GridRow]:
        return _merged(self._filled_rows(), self._survey.merges)

    def _filled_rows(self) -> Iterator[tuple[int, dict[int, object]]]:
        if self._grid.start is None:
            return
        for row, values in enumerate(self._grid.iter_rows(preserve_errors=True)):
            if values.count("") < len(values):
                formats = self._survey.formats.get(row, {})
                cells = enumerate(values, self.width - len(values))
                found = {column: _value(value, formats.get(column)) for column, value in cells if value != ""}
                if not self._has_warned and any(value is _NO_DATE for value in found.values()):
                    log.warning(
                        "%s: row %d has a date before 1900, read as %s", self._name, row + 1, _NO_DATE
                    )
                    self._has_warned = True
                yield row, found


def _sheets(name: str, file: BinaryIO) -> list[_Sheet]:
    surveys = _survey(name, file)
    file.seek(0)
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
    except calamine.PasswordError:
        raise has_password(name) from None
    except calamine.CalamineError:  # given bytes, it only says that no format fits them
        raise ValueError("it is damaged, or lacks a part") from None
    return [
        _Sheet(name, book, about, survey)
        for about, survey in zip(book.sheets_metadata, surveys, strict=True)
        if about.typ == calamine.SheetTypeEnum.WorkSheet
    ]


def _survey(name: str, file: BinaryIO) -> list[Survey]:
    start = file.read(len(COMPOUND_START))
    if start == COMPOUND_START:
        surveys = xls.survey(name, file)
    elif not start.startswith(ZIP_START):
        raise ValueError("it is in another format" if start else "it is empty")
    elif "content.xml" in (archive := open_archive(file, name, MAX_UNPACKED_MB)).namelist():
        surveys = ods.survey(archive)
    else:
        return xlsx.survey(archive)
    check_extent(name, surveys)  # calamine loads all the sheets of these two at once
    return surveys


def _choose(name: str, sheets: list[_Sheet], wanted: Sequence[str], title: str | None) -> _Sheet:
    if title is not None:
        for sheet in sheets:
            if fold(sheet.title) == fold(title):
                return sheet
        raise RequestError(f"{name} has no sheet {title!r}; it has {_titles(sheets)}")
    counts = {
        sheet: max(record.count_of(wanted) for record in sample)
        for sheet in sheets
        if sheet.is_visible and (sample := sample_of(sheet.records()))
    }
    most = max(counts.values(), default=0)
    best = [sheet for sheet, count in counts.items() if count == most]
    if len(best) > 1:
        raise RequestError(f"{name} has several sheets that could be meant, {_titles(best)}; give --sheet")
    if not sheets:
        raise RequestError(f"{name} has no sheet with cells")
    return best[0] if best else sheets[0]


def _titles(sheets: list[_Sheet]) -> str:
    return ", ".join(repr(sheet.title) for sheet in sheets)


def _value(value: object, number_format: str | None) -> object:
    match value:
        # calamine leaves a day or more as OpenDocument spells it.
        case str() if number_format == ods.DURATION and (parts := _DURATION.fullmatch(value)):
            length = datetime.timedelta(hours=int(parts[2]), minutes=int(parts[3]), seconds=float(parts[4]))
            return -length if parts[1] else length
        case datetime.time() if number_format and is_date(number_format):  # calamine has dropped its day
            return _NO_DATE
        case str():
            text = _HALVES.sub(lambda match: bytes.fromhex(match[1] + match[2]).decode("utf-16-be"), value)
            return text.replace("\r\n", "\n").replace("\r", "\n")
        case calamine.CellError():
            return value.value
        case int() | float() if not isinstance(value, bool):
            # Excel shows 15 digits, and the rest is rounding noise.
            exact = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
            if exact.is_finite():
                number = int(exact) if exact == int(exact) else float(exact)
                return as_shown(number, number_format) if number_format else number
    return value


def _merged(rows: Iterable[tuple[int, dict[int, object]]], merges: Iterable[Range]) -> Iterator[GridRow]:
    """A merged cell's value is in each row that it covers, unless that row has nothing of its own."""
    starting: dict[int, list[Range]] = {}
    for merge in merges:
        starting.setdefault(merge.top, []).append(merge)
    current: dict[int, tuple[Range, object]] = {}  # by the first column
    for row, cells in rows:
        current = {column: entry for column, entry in current.items() if entry[0].bottom >= row}
        current |= {
            each.left: (each, cells[each.left]) for each in starting.get(row, ()) if each.left in cells
        }
        cells |= {column: value for column, (_, value) in current.items()}
        spans = [
            range(merge.left, merge.right + 1) for merge, _ in current.values() if merge.right > merge.left
        ]
        yield GridRow(row + 1, [cells.get(column, "") for column in range(max(cells) + 1)], spans)
