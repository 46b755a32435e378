"""Rewrites a Word 97-2003 file for anydoc; `office` says why. The format is Microsoft's [MS-DOC]."""

import io
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise, product

import olefile

from byheart.errors import RequestError
from byheart.tables.containers import has_password
from byheart.tables.documents.marks import (
    PADDED,
    RAISED_HALF_POINTS,
    check_box,
    report_lists_in_tables,
    report_symbols,
)

# Places in the file's first block.
_LENGTHS, _STYLES, _MARGINS, _RUN_PAGES, _PIECES, _LISTS = 0x4C, 0xA2, 0xF2, 0xFA, 0x1A2, 0x2E2
_PARAGRAPH_PAGES = 0x102
_PAGE = 512
_FIELD_BYTES = 1 << 14  # a drop-down list has up to 25 entries, of 255 characters

# A property of characters is a code of two bytes and its value.
_BOLD, _ITALIC, _OUTLINE = b"\x35\x08", b"\x36\x08", b"\x38\x08"
_HIDDEN, _DELETED, _SCRIPT, _RISE = b"\x3c\x08", b"\x00\x08", b"\x48\x2a", b"\x45\x48"
_VALUE_SIZES = (1, 1, 2, 4, 2, 2, None, 3)  # by a code's top three bits; None where a length comes first
_STYLE_PROPERTY = re.compile(rb"(\x35\x08|\x36\x08|\x3c\x08|\x48\x2a)[\0-\x02\x80\x81]|\x45\x48[\x01-\x7f]\0")
_DATA_PLACE, _SYMBOL = b"\x03\x6a", b"\x09\x6a"
_IN_TABLE, _IN_LIST = re.compile(rb"\x16\x24\x01"), re.compile(rb"\x0b\x46[^\0]")  # of paragraphs
_ZERO_IN_FRONT = 22  # among the formats of a list's numbers

_FIELD_CODE = re.compile("\x13[^\x13\x14\x15]*[\x14\x15]")


def rewrite_word97(data: bytes, name: str) -> tuple[bytes, Callable[[Iterable[str]], str]]:
    """The file, and what adds its headers, text boxes, footers and form values to the lines of its body."""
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
            return data, "\n".join
        table = bytearray(compound.openstream(table_name).read())
        forms = compound.openstream("Data").read() if compound.exists("Data") else b""

        _rename_styles(_part(main, table, _STYLES))
        _pad_numbers(main, table)
        runs = [(start, _rename(properties)) for start, properties in _runs(main, table)]
        values = _mark_fields(main, runs, forms)
        if any(_SYMBOL in properties for _, properties in runs):
            report_symbols(name)
        if any(_IN_TABLE.search(each) and _IN_LIST.search(each) for each in _paragraphs(main, table)):
            report_lists_in_tables(name)
        before, after = _outside_body(main, table, _text(main, _part(main, table, _PIECES)))
        compound.write_stream("WordDocument", bytes(main))
        compound.write_stream(table_name, bytes(table))

    def complete(body: Iterable[str]) -> str:
        return re.sub(r"¤\d{9}¤", lambda mark: values.get(mark[0], ""), "\n".join([*before, *body, *after]))

    return file.getvalue(), complete


def _part(main: bytearray, table: bytearray, place: int) -> memoryview:
    start, size = struct.unpack_from("<II", main, place)
    return memoryview(table)[start : start + size]


def _numbers(data: memoryview) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // 4}I", data)


def _renamed(code: bytes, value: bytes) -> bytes:
    if code == _SCRIPT:
        return _BOLD + bytes([value == b"\x01"])
    if code == _RISE:  # which makes it a byte shorter
        return _BOLD + bytes([int.from_bytes(value, "little", signed=True) >= RAISED_HALF_POINTS])
    if code == _HIDDEN or (code == _DELETED and value != b"\x00"):
        return _ITALIC + value
    return (_OUTLINE if code in (_BOLD, _ITALIC) else code) + value


def _rename(properties: memoryview) -> dict[bytes, bytes]:
    """In place. Gives their values as they were."""
    at, found, renamed = 0, {}, bytearray()
    while at + 2 < len(properties):
        code = bytes(properties[at : at + 2])
        size = _VALUE_SIZES[code[1] >> 5] or properties[at + 2] + 1
        found[code] = bytes(properties[at + 2 : at + 2 + size])
        renamed += _renamed(code, found[code])
        at += 2 + size
    properties[:] = renamed.ljust(len(properties), b"\0")
    return found


def _rename_styles(styles: memoryview) -> None:
    """Each has its length in front, and the properties of its characters at its end."""
    while len(styles) > 2:
        style = styles[2 : 2 + int.from_bytes(styles[:2], "little")]
        renamed = _STYLE_PROPERTY.sub(lambda match: _renamed(match[0][:2], match[0][2:]), style)
        style[:], styles = renamed.ljust(len(style), b"\0"), styles[2 + len(style) :]


def _pad_numbers(main: bytearray, table: bytearray) -> None:
    """The levels of the lists follow them: nine for each, or one if it is marked as simple."""
    start, size = struct.unpack_from("<II", main, _LISTS)
    at = start + size
    for _ in range(sum(1 if flags & 1 else 9 for flags in table[start + 28 : at : 28])):
        if at + 30 > len(table):
            return
        first, kind, characters, paragraph = struct.unpack_from("<IB19xBB", table, at)
        if kind == _ZERO_IN_FRONT:
            struct.pack_into("<I", table, at, PADDED + first)
        at += 28 + characters + paragraph
        at += 2 + 2 * int.from_bytes(table[at : at + 2], "little")


def _pages(main: bytearray, table: bytearray, place: int) -> Iterator[memoryview]:
    numbers = _numbers(_part(main, table, place))
    for number in set(numbers[len(numbers) // 2 + 1 :]):
        yield memoryview(main)[number * _PAGE : (number + 1) * _PAGE]


def _paragraphs(main: bytearray, table: bytearray) -> Iterator[memoryview]:
    """The properties of each. Their length is in pairs of bytes, and may have a zero before it."""
    for page in _pages(main, table, _PARAGRAPH_PAGES):
        for place in filter(None, page[4 * page[-1] + 4 : 17 * page[-1] + 4 : 13]):
            yield page[2 * place :][: 2 * (page[2 * place] or page[2 * place + 1] + 1)]


def _runs(main: bytearray, table: bytearray) -> Iterator[tuple[int, memoryview]]:
    """Where each run of characters starts, and its properties. Those that runs share come once."""
    for page in _pages(main, table, _RUN_PAGES):
        count = page[-1]
        places = page[4 * count + 4 : 5 * count + 4]
        for place, start in dict(zip(places, _numbers(page[: 4 * count]), strict=True)).items():
            if place:
                yield start, page[2 * place + 1 : 2 * place + 1 + page[2 * place]]


def _mark_fields(main: bytearray, runs: list[tuple[int, dict[bytes, bytes]]], forms: bytes) -> dict[str, str]:
    """A value may not fit over its field's code, so a mark goes there. Gives each mark's value."""
    values = {}
    for start, properties in runs:
        place = int.from_bytes(properties.get(_DATA_PLACE, b"\xff" * 4), "little")
        if (value := _value(forms[place : place + _FIELD_BYTES])) is not None:
            values[mark := f"¤{start:09}¤"] = value
            for code, encoding in product(("FORMCHECKBOX", "FORMDROPDOWN"), ("utf-16-le", "cp1252")):
                if (at := main.rfind(f"{code} ".encode(encoding), max(0, start - 40), start)) >= 0:
                    result = f"\x14{mark}\x1f".encode(encoding)  # and nothing, for the space after it
                    main[at : at + len(result)] = result
    return values


def _value(field: bytes) -> str | None:
    """Of a check box or a drop-down list."""
    if field[68:72] != b"\xff\xff\xff\xff" or not field[72] & 3:
        return None
    state, at = field[72] >> 2 & 31, 82 + 2 * field[78]
    if state == 25:  # which stands for the default, after the field's name
        state = field[at]
    if field[72] & 3 == 1:
        return check_box(bool(state))
    at = field.index(b"\xff\xff", at + 2) + 6  # the list's entries, each with its length in front
    if state >= field[at - 4]:
        return ""
    for _ in range(state):
        at += 2 + 2 * field[at]
    return field[at + 2 : at + 2 + 2 * field[at]].decode("utf-16-le", "replace")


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
