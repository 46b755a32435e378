"""Surveys XLS, which is a run of the records of Microsoft's [MS-XLS]."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import olefile

from byheart.errors import RequestError
from byheart.tables.containers import has_password
from byheart.tables.workbooks.number_formats import BUILT_IN, matters
from byheart.tables.workbooks.survey import Range, Survey

# Kinds of record.
_END, _PASSWORD, _SHEET, _NUMBERS, _STYLE, _MERGES, _FORMAT, _START = (
    0xA,
    0x2F,
    0x85,
    0xBD,
    0xE0,
    0xE5,
    0x41E,
    0x809,
)
_CELLS = (0x6, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E)


def survey(name: str, file: BinaryIO) -> list[Survey]:
    compound = olefile.OleFileIO(file)
    if compound.exists("EncryptedPackage"):
        raise has_password(name)
    if not (streams := list(filter(compound.exists, ("Workbook", "Book")))):
        raise RequestError(f"{name} is not a workbook")
    stream = compound.openstream(streams[0]).read()

    codes, styles, starts, is_old = dict(BUILT_IN), [], [], False
    for kind, data in _records(stream, 0):
        if kind == _PASSWORD:
            raise has_password(name)
        if kind == _START:
            is_old = data[1] < 6  # Excel 95, which has no Unicode
        elif kind == _FORMAT and len(data) > 4:
            code = (
                data[3:].decode("latin-1")
                if is_old
                else data[5:].decode("utf-16-le" if data[4] & 1 else "latin-1", "replace")
            )
            codes[struct.unpack_from("<H", data)[0]] = code
        elif kind == _STYLE:
            styles.append(struct.unpack_from("<2xH", data)[0])
        elif kind == _SHEET:
            starts.append(struct.unpack_from("<I", data)[0])
    formats = {index: codes[id] for index, id in enumerate(styles) if id in codes and matters(codes[id])}
    return [_sheet(stream, start, formats) for start in starts]


def _sheet(stream: bytes, start: int, formats: dict[int, str]) -> Survey:
    found = Survey()
    for kind, data in _records(stream, start):
        if kind in _CELLS:
            row, column, style = struct.unpack_from("<3H", data)
            found.add(row, column, formats.get(style))
        elif kind == _NUMBERS:
            row, first = struct.unpack_from("<2H", data)
            for column, (style,) in enumerate(struct.iter_unpack("<H4x", data[4:-2]), first):
                found.add(row, column, formats.get(style))
        elif kind == _MERGES:
            places = struct.iter_unpack("<4H", data[2:])
            found.merges += (Range(top, left, bottom, right) for top, bottom, left, right in places)
    return found


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Those of the workbook or sheet that starts there, less those of the charts inside it."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<2H", stream, at)
        depth += (kind == _START) - (kind == _END)
        if depth <= 0:
            return
        if depth == 1:
            yield kind, stream[at + 4 : at + 4 + size]
        at += 4 + size
