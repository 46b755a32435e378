"""Rewrites an RTF file for anydoc; `office` says why."""

import re
from collections.abc import Iterator

from byheart.tables.documents.marks import (
    PADDED,
    RAISED_HALF_POINTS,
    check_box,
    report_lists_in_tables,
    symbol,
)

# A control word with its number, an escaped character, a brace, or text.
_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\.?|[{}]|[^\\{}]+", re.DOTALL)
_MARGIN = re.compile(rb"(header|footer)[lrf]?")
_NOTHING = rb"\ul0 "  # a control word, so that the one before it still ends here
_RENAMED = {b"b": _NOTHING, b"i": _NOTHING, b"super": rb"\b ", b"sub": rb"\b0 ", b"nosupersub": rb"\b0 "}
_SYMBOL = re.compile(rb'SYMBOL +(\d{1,5}) +\\\\f +"(Wingdings[ \d]*)"')
_DEFAULT_STATE = 25
_ZERO_IN_FRONT = 22  # among the formats of a list's numbers


def rewrite_rtf(data: bytes, name: str) -> bytes:
    """Headers go before the body and footers after it, each once."""
    body = target = bytearray()
    margins: dict[bytes, dict[bytes, None]] = {b"header": {}, b"footer": {}}
    kind, margin_depth, start = b"", 0, None
    paragraph, has_list_in_table = set[bytes](), False
    for text, word, depth in _with_values(data):
        paragraph.add(word)
        if word in (b"par", b"cell", b"row"):
            has_list_in_table |= {b"ls", b"intbl"} <= paragraph
            paragraph.clear()
        if start is None and depth == 1 and word in (b"sectd", b"pard"):
            start = len(body)
            paragraph.clear()  # of the tables of styles and lists
        if target is body and (margin := _MARGIN.fullmatch(word)):
            target, kind, margin_depth = bytearray(), margin[1], depth
        elif target is not body and depth < margin_depth:
            margins[kind][rb"{\pard\plain " + bytes(target) + rb"\par}"] = None
            target = body
            body += text
        else:
            target += text
    if has_list_in_table:
        report_lists_in_tables(name)
    start = len(body) if start is None else start
    return b"".join([body[:start], *margins[b"header"], body[start:], rb"\par ", *margins[b"footer"], b"}"])


def _with_values(data: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    """Check boxes, drop-down lists and symbols are fields with no text of their own."""
    field: dict[bytes, int] = {}
    source, entries = bytearray(), list[bytearray]()
    entry_depth = 0
    for text, word, number, depth in _tokens(data):
        if word == b"field":
            field, source, entries = {word: depth}, bytearray(), []
        elif word in (b"fftype", b"ffres", b"ffdefres"):
            field[word] = number
        elif word == b"ffl":
            entries.append(bytearray())
            entry_depth = depth
        elif depth < entry_depth:
            entry_depth = 0
        elif field:
            (entries[-1] if entry_depth and entries else source).extend(text)
        yield text, word, depth
        if depth < field.get(b"field", 0):
            yield b"{%s}" % _value(field, bytes(source), entries), b"", depth
            field = {}


def _value(field: dict[bytes, int], source: bytes, entries: list[bytearray]) -> bytes:
    state = field.get(b"ffres", _DEFAULT_STATE)
    state = field.get(b"ffdefres", 0) if state == _DEFAULT_STATE else state
    if field.get(b"fftype") == 1:
        return check_box(bool(state)).encode()
    if b"FORMCHECKBOX" in source:  # LibreOffice saves no state
        return b"[?]"
    if found := _SYMBOL.search(source):
        return symbol(found[2].decode(), int(found[1])).encode()
    return bytes(entries[state]) if 0 <= state < len(entries) else b""


def _tokens(data: bytes) -> Iterator[tuple[bytes, bytes, int, int]]:
    """Up to the last brace: the text to write, the control word, its number, and how many groups are open."""
    position = depth = padding = 0
    while token := _TOKEN.match(data, position):
        text, word, number, position = token[0], token[1] or b"", int(token[2] or 1), token.end()
        depth += (text == b"{") - (text == b"}")
        if not depth:
            return
        if word == b"bin":  # so many bytes of any value follow
            position += max(0, number)
            text = data[token.start() : position]
        elif word in (b"v", b"deleted"):
            text = rb"\i%d " % number
        elif word == b"up":
            text = rb"\b%d " % (token[2] is None or number >= RAISED_HALF_POINTS)
        elif word in (b"listlevel", b"lfolevel", b"levelnfc"):
            padding = PADDED * (number == _ZERO_IN_FRONT)
        elif word == b"levelstartat":
            text = rb"\levelstartat%d " % (number + padding)
        yield _RENAMED.get(word, text), word, number, depth
    raise ValueError("it is cut short")
