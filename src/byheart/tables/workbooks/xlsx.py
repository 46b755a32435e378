"""Surveys XLSX, and XLSB, which has the same parts in the records of Microsoft's [MS-XLSB]."""

import functools
import posixpath
import struct
import zipfile
from collections.abc import Iterator
from typing import IO

from byheart.tables.workbooks.number_formats import BUILT_IN, matters
from byheart.tables.workbooks.survey import Range, Survey, parse_xml

# Kinds of record.
_ROW, _FORMAT, _STYLE, _SHEET, _MERGE, _CELL_STYLES = 0, 44, 47, 156, 176, 617
_CELLS = range(2, 12)


def survey(archive: zipfile.ZipFile) -> list[Survey]:
    package = _Package(archive)
    main = [path for kind, path in package.relations("").values() if kind == "officeDocument"]
    book = next((path for path in (*main, "xl/workbook.xml", "xl/workbook.bin") if path in package), None)
    if book is None or not (ids := _sheet_ids(package, book)):
        raise ValueError("it has no sheets")
    relations = package.relations(book)
    styles = [path for kind, path in relations.values() if kind == "styles" and path in package]
    formats = _formats(package, styles[0]) if styles else {}

    @functools.cache
    def of(path: str) -> Survey:
        if path not in package:  # which calamine reports, if it is the sheet that is read
            return Survey()
        return (_binary_sheet if path.endswith(".bin") else _xml_sheet)(package.open(path), formats)

    return [of(relations.get(id, ("", ""))[1]) for id in ids]


class _Package:
    """Programs differ in the letter case and the slashes of its paths."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._names = {name.replace("\\", "/").lower().lstrip("/"): name for name in archive.namelist()}

    def __contains__(self, path: str) -> bool:
        return path in self._names

    def open(self, path: str) -> IO[bytes]:
        return self._archive.open(self._names[path])

    def tags(self, path: str) -> list[tuple[str, dict[str, str]]]:
        """Without their prefixes, in the order that they open."""
        found: list[tuple[str, dict[str, str]]] = []
        parse_xml(self.open(path), lambda tag, values: found.append((tag.rpartition(":")[2], values)))
        return found

    def relations(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each, by its id."""
        folder, name = posixpath.split(part)
        path = posixpath.join(folder, "_rels", f"{name}.rels")
        found = {}
        for tag, values in self.tags(path) if path in self else ():
            if tag == "Relationship":
                target = values.get("Target", "").replace("\\", "/").lower()
                beside = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
                kind = values.get("Type", "").rpartition("/")[2]
                found[values.get("Id", "")] = kind, beside if beside in self else target
        return found


def _sheet_ids(package: _Package, book: str) -> list[str]:
    if book.endswith(".bin"):
        return [_string(data, 8) for kind, data in _records(package.open(book)) if kind == _SHEET]
    sheets = (values for tag, values in package.tags(book) if tag == "sheet")
    return [next((value for name, value in sheet.items() if name.endswith(":id")), "") for sheet in sheets]


def _formats(package: _Package, path: str) -> dict[int, str]:
    """The number format of each cell style, where it matters."""
    codes, styles, section = dict(BUILT_IN), [], ""
    if path.endswith(".bin"):
        for kind, data in _records(package.open(path)):
            if kind == _FORMAT:
                codes[struct.unpack_from("<H", data)[0]] = _string(data, 2)
            elif kind == _CELL_STYLES:
                section = "cellXfs"
            elif kind == _STYLE and section:
                styles.append(struct.unpack_from("<2xH", data)[0])
    else:
        for tag, values in package.tags(path):
            if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
                section = tag
            elif (section, tag) == ("numFmts", "numFmt"):
                codes[int(values["numFmtId"])] = values.get("formatCode", "")
            elif (section, tag) == ("cellXfs", "xf"):
                styles.append(int(values.get("numFmtId") or 0))
    return {index: codes[id] for index, id in enumerate(styles) if id in codes and matters(codes[id])}


def _xml_sheet(file: IO[bytes], formats: dict[int, str]) -> Survey:
    found, row, column, style = Survey(), -1, -1, ""

    def start(tag: str, values: dict[str, str]) -> None:
        nonlocal row, column, style
        match tag.rpartition(":")[2]:
            case "c":
                row, column = _place(values["r"]) if "r" in values else (row, column + 1)
                style = values.get("s", "")
            case "v" | "is":
                found.add(row, column, formats.get(int(style or 0)))
            case "row":
                row, column = int(values.get("r", row + 2)) - 1, -1
            case "mergeCell":
                first, _, last = values["ref"].partition(":")
                found.merges.append(Range(*_place(first), *_place(last or first)))

    parse_xml(file, start)
    return found


def _place(reference: str) -> tuple[int, int]:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :] or 1) - 1, _column(letters)


@functools.lru_cache(maxsize=1 << 14)
def _column(letters: str) -> int:
    column = 0
    for letter in letters.replace("$", "").upper()[:8]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return column - 1


def _binary_sheet(file: IO[bytes], formats: dict[int, str]) -> Survey:
    found, row = Survey(), 0
    for kind, data in _records(file):
        if kind == _ROW:
            (row,) = struct.unpack_from("<I", data)
        elif kind in _CELLS:
            column, style = struct.unpack_from("<II", data)
            found.add(row, column, formats.get(style & 0xFFFFFF))
        elif kind == _MERGE:
            top, bottom, left, right = struct.unpack_from("<4I", data)
            found.merges.append(Range(top, left, bottom, right))
    return found


def _records(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    def number() -> int | None:
        """Seven bits to a byte, whose eighth says that more follow."""
        value = 0
        for shift in range(0, 28, 7):
            if not (byte := file.read(1)):
                return None
            value |= (byte[0] & 127) << shift
            if byte[0] < 128:
                break
        return value

    with file:
        while (kind := number()) is not None:
            yield kind, file.read(number() or 0)


def _string(data: bytes, at: int) -> str:
    (length,) = struct.unpack_from("<I", data, at)
    return data[at + 4 : at + 4 + 2 * length].decode("utf-16-le", "replace")
