"""Writes XLSX, in which a text is never a formula, a link or a number."""

import datetime
import functools
import logging
import re
import tempfile
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from byheart.errors import RequestError
from byheart.tables.table import Formatted, Kind, Row, whole_text

log = logging.getLogger(__name__)

# Excel's limits.
MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
_EXACT = 10**15

_PERCENT = re.compile(r"-?\d+(\.\d+)?%")


def check_fits(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise RequestError(f"a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; write CSV instead")


def write_workbook(stream: BinaryIO, columns: Mapping[str, Kind], rows: Iterable[Row]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": scratch})
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # or each run's bytes would differ
        sheet = _Sheet(book)
        sheet.add(columns)
        for row in rows:
            sheet.add(row.get(name) for name in columns)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    if sheet.cut:
        log.warning(
            "%d cells were cut to Excel's %d characters; other formats keep them", sheet.cut, MAX_CELL_LENGTH
        )


class _Sheet:
    def __init__(self, book: Any) -> None:
        self._sheet = book.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._percent = functools.cache(lambda code: book.add_format({"num_format": code}))
        self._row = 0
        self.cut = 0

    def add(self, values: Iterable[object]) -> None:
        for column, value in enumerate(values):
            self._write(self._row, column, value)
        self._row += 1

    def _write(self, row: int, column: int, value: object) -> None:
        match value:
            case bool():
                self._sheet.write_boolean(row, column, value)
            case Formatted() if shown := _PERCENT.fullmatch(value):
                decimals = re.sub(r"\d", "0", shown[1] or "")
                # A sheet may also show 15 as 15%, with the sign as text.
                is_share = abs(float(value[:-1]) - 100 * value.value) <= abs(float(value[:-1]) - value.value)
                style = self._percent(f"0{decimals}%" if is_share else f'0{decimals}"%"')
                self._sheet.write_number(row, column, value.value, style)
            case int() | float() | Decimal() if value == value and -_EXACT < value < _EXACT:
                self._sheet.write_number(row, column, value)
            case datetime.date() if value.year > 1900 and not getattr(value, "tzinfo", None):
                style = self._moment if isinstance(value, datetime.datetime) else self._day
                self._sheet.write_datetime(row, column, value, style)
            case _ if text := whole_text(value):
                self.cut += len(text) > MAX_CELL_LENGTH
                text = text[:MAX_CELL_LENGTH]
                if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would paste it in as XML
                    self._sheet.write_rich_string(row, column, text[0], text[1], text[2:])
                else:
                    self._sheet.write_string(row, column, text)
