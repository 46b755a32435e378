"""Rewrites a Word 97-2003 file for anydoc; `office` says why. The format is Microsoft's [MS-DOC]."""

import io
import re
import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise

import olefile

from byheart.errors import RequestError
from byheart.tables.containers import has_password
from byheart.tables.documents.marks import check_box

# Places in the file's first block.
_LENGTHS, _STYLES, _MARGINS, _RUN_PAGES, _PIECES = 0x4C, 0xA2, 0xF2, 0xFA, 0x1A2
_PAGE = 512

# A property of characters is a code of two bytes and its value.
_BOLD, _ITALIC, _OUTLINE = b"\x35\x08", b"\x36\x08", b"\x38\x08"
_HIDDEN, _DELETED, _SCRIPT = b"\x3c\x08", b"\x00\x08", b"\x48\x2a"
_VALUE_SIZES = (1, 1, 2, 4, 2, 2, None, 3)  # by a code's top three bits; None where a length comes first
_STYLE_PROPERTY = re.compile(rb"(\x35\x08|\x36\x08|\x3c\x08|\x48\x2a)([\x00\x01\x02\x80\x81])")
_DATA_PLACE = b"\x03\x6a"

_FIELD_CODE = re.compile("\x13[^\x13\x14\x15]*[\x14\x15]")


def rewrite_word97(data: bytes, name: str) -> tuple[bytes, list[str], list[str]]:
    """The file, and the lines to go before and after its body: those of headers, text boxes and footers."""
    file = io.BytesIO(data)
    with olefile.OleFileIO(file, write_mode=True) as compound:
        if compound.exists("EncryptedPackage"):
            raise has_password(name)
        if not compound.exists("WordDocument"):
            raise RequestError(f"{name} is in a format that cannot be read")
        main = bytearray(compound.openstream("WordDocument").read())
        version, flags = struct.unpack_from("<H6xH", main, 2)
        if flags & 0x100:
            raise has_password(name)
        if version < 106:
            raise RequestError(f"{name} is from Word 95 or earlier; save it as DOCX")
        table_name = "1Table" if flags & 0x200 else "0Table"
        if not compound.exists(table_name):  # then it has no styles and no margins
            return data, [], []
        table = bytearray(compound.openstream(table_name).read())
        forms = compound.openstream("Data").read() if compound.exists("Data") else b""

        styles = _part(main, table, _STYLES)
        styles[:] = _STYLE_PROPERTY.sub(lambda match: _renamed(match[1], match[2]), styles)
        for start, properties in _runs(main, table):
            if (place := _rename(properties)) is not None:
                _show_check_box(main, start, forms[place : place + 1024])
        before, after = _outside_body(main, table, _text(main, _part(main, table, _PIECES)))
        compound.write_stream("WordDocument", bytes(main))
        compound.write_stream(table_name, bytes(table))
        return file.getvalue(), before, after


def _part(main: bytearray, table: bytearray, place: int) -> memoryview:
    start, size = struct.unpack_from("<II", main, place)
    return memoryview(table)[start : start + size]


def _numbers(data: memoryview) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // 4}I", data)


def _renamed(code: bytes, value: bytes) -> bytes:
    if code == _SCRIPT:
        return _BOLD + bytes([value == b"\x01"])
    if code == _HIDDEN or (code == _DELETED and value != b"\x00"):
        return _ITALIC + value
    return (_OUTLINE if code in (_BOLD, _ITALIC) else code) + value


def _rename(properties: memoryview) -> int | None:
    """In place. Gives where the data of a form's field is, if they say."""
    at, place = 0, None
    while at + 2 < len(properties):
        code = bytes(properties[at : at + 2])
        size = _VALUE_SIZES[code[1] >> 5] or properties[at + 2] + 1
        value = bytes(properties[at + 2 : at + 2 + size])
        properties[at : at + 2 + size] = _renamed(code, value)
        place = int.from_bytes(value, "little") if code == _DATA_PLACE else place
        at += 2 + size
    return place


def _runs(main: bytearray, table: bytearray) -> Iterator[tuple[int, memoryview]]:
    """Where each run of characters starts, and its properties. Those that runs share come once."""
    numbers = _numbers(_part(main, table, _RUN_PAGES))
    for number in set(numbers[len(numbers) // 2 + 1 :]):
        page = memoryview(main)[number * _PAGE : (number + 1) * _PAGE]
        count = page[-1]
        places = page[4 * count + 4 : 5 * count + 4]
        for place, start in dict(zip(places, _numbers(page[: 4 * count]), strict=True)).items():
            if place:
                yield start, page[2 * place + 1 : 2 * place + 1 + page[2 * place]]


def _show_check_box(main: bytearray, start: int, data: bytes) -> None:
    """Writes a box's state over the field's code, as the field's result."""
    if data[68:72] != b"\xff\xff\xff\xff" or data[72] & 3 != 1:
        return
    state = data[72] >> 2 & 31
    if state == 25:  # which stands for the default, after the field's name
        state = data[82 + 2 * data[78]]
    for encoding in ("utf-16-le", "cp1252"):
        code = "FORMCHECKBOX ".encode(encoding)
        if (at := main.rfind(code, max(0, start - 40), start)) >= 0:
            main[at : at + len(code)] = f"\x14{check_box(bool(state))}".ljust(13, "\x1f").encode(encoding)


def _text(main: bytearray, pieces: memoryview) -> str:
    """All of the file's characters. It also renames the properties that a "fast save" keeps with them."""
    if not pieces:
        return ""
    while pieces[0] == 1:
        end = 3 + int.from_bytes(pieces[1:3], "little")
        _rename(pieces[3:end])
        pieces = pieces[end:]
    count = (len(pieces) - 9) // 12
    ends, entries = _numbers(pieces[5 : 9 + 4 * count]), pieces[9 + 4 * count :]
    if ends[-1] > len(main) or list(ends) != sorted(ends):
        raise ValueError("its table of text is damaged")
    texts = []
    for index, (start, end) in enumerate(pairwise(ends)):
        place, change = struct.unpack_from("<2xIH", entries, 8 * index)
        if not change & 1:  # a single property, in a short form
            struct.pack_into("<H", entries, 8 * index + 6, 0)
        if place & 1 << 30:
            place = (place - (1 << 30)) // 2
            texts.append(main[place : place + end - start].decode("cp1252", "replace"))
        else:  # by halves, as the file counts them
            texts += map(chr, struct.unpack_from(f"<{end - start}H", main, place))
    return "".join(texts)


def _outside_body(main: bytearray, table: bytearray, text: str) -> tuple[list[str], list[str]]:
    # The body, footnotes, margins, macros, comments, endnotes, text boxes and the margins' text boxes.
    ends = accumulate(struct.unpack_from("<8I", main, _LENGTHS), initial=0)
    _, _, margins, _, _, _, boxes, margin_boxes = (text[start:end] for start, end in pairwise(ends))
    # After six for the notes' separators, each section has two headers, two footers, and one more of each.
    stories = [margins[start:end] for start, end in pairwise(_numbers(_part(main, table, _MARGINS)))][6:]
    headers = [story for index, story in enumerate(stories) if index % 6 in (0, 1, 4)]
    footers = [story for index, story in enumerate(stories) if index % 6 in (2, 3, 5)]
    return _lines(*headers, margin_boxes), _lines(boxes, *footers)


def _lines(*stories: str) -> list[str]:
    text = _FIELD_CODE.sub("", "\r".join(stories)).replace("\x07", "\t").replace("\x1e", "-")
    text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    lines = (re.sub("[\0-\b\x0e-\x1f]", "", line).strip() for line in text.splitlines())
    return list(dict.fromkeys(filter(None, lines)))
