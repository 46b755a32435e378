"""Surveys OpenDocument's ODS. It keeps the text that each cell shows, which gives the number format."""

import re
import zipfile

from byheart.tables.workbooks.survey import Range, Survey, parse_xml

DURATION = "[h]:mm:ss"

_MAX_ROWS, _MAX_COLUMNS = 1 << 20, 1 << 14  # of a sheet; a count of repeats may say more


def survey(archive: zipfile.ZipFile) -> list[Survey]:
    sheets = _Sheets()
    parse_xml(archive.open("content.xml"), sheets.start, sheets.end, sheets.text)
    return sheets.found


class _Sheets:
    def __init__(self) -> None:
        self.found: list[Survey] = []
        self._row = self._column = 0
        self._rows = 1  # how many times the row is repeated
        self._cell: dict[str, str] = {}
        self._shown = ""
        self._in_comment = False

    def start(self, tag: str, values: dict[str, str]) -> None:
        match tag:
            case "table:table":
                self.found.append(Survey())
                self._row = 0
            case "table:table-row":
                self._rows, self._column = _count(values, "rows-repeated", _MAX_ROWS), 0
            case "table:table-cell" | "table:covered-table-cell":
                self._cell, self._shown = values, ""
            case "office:annotation":
                self._in_comment = True

    def text(self, text: str) -> None:
        if not self._in_comment and len(self._shown) < 100:
            self._shown += text.strip("\n\t")

    def end(self, tag: str) -> None:
        match tag:
            case "table:table-row":
                self._end_row(self.found[-1])
            case "table:table-cell" | "table:covered-table-cell":
                self._end_cell(self.found[-1])
            case "office:annotation":
                self._in_comment = False

    def _end_cell(self, sheet: Survey) -> None:
        row, column, cell = self._row, self._column, self._cell
        self._column += _count(cell, "columns-repeated", _MAX_COLUMNS)
        if (kind := cell.get("office:value-type")) is None:
            return
        # Repeats count as one filled cell, so that a small file cannot ask for a huge grid.
        sheet.add(row + self._rows - 1, self._column - 1)
        if column < _MAX_COLUMNS and (code := _format(kind, self._shown.strip())):
            sheet.formats.setdefault(row, {}).update(dict.fromkeys(range(column, self._column), code))
        rows, columns = _count(cell, "rows-spanned", _MAX_ROWS), _count(cell, "columns-spanned", _MAX_COLUMNS)
        if rows * columns > 1:
            sheet.merges.append(Range(row, column, row + rows - 1, column + columns - 1))

    def _end_row(self, sheet: Survey) -> None:
        if formats := sheet.formats.get(self._row):
            sheet.formats |= dict.fromkeys(range(self._row, min(self._row + self._rows, _MAX_ROWS)), formats)
        self._row += self._rows


def _count(values: dict[str, str], what: str, most: int) -> int:
    return max(1, min(int(values.get(f"table:number-{what}", 1)), most))


def _format(kind: str, shown: str) -> str | None:
    if kind == "time":
        return DURATION
    if kind == "percentage" or (kind == "float" and re.fullmatch(r"\W?[\d.,\s]+%", shown)):
        sign = "%" if kind == "percentage" else '"%"'  # in quotes, it is only text
        decimals = re.search(r"[.,](\d+)\D*$", shown)
        return f"0.{'0' * len(decimals[1])}{sign}" if decimals else f"0{sign}"
    if kind == "float" and not re.search(r"\d[.,]\d|\d ?%", shown) and re.match(r"\D*0[ -]*\d|\d+-\d", shown):
        return "".join("0" if character.isdigit() else f"\\{character}" for character in shown)
    return None
