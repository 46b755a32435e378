"""Rewrites an RTF file for anydoc; `office` says why."""

import re
from collections.abc import Iterator

from byheart.tables.documents.marks import check_box

# A control word with its number, an escaped character, a brace, or text.
_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\.?|[{}]|[^\\{}]+", re.DOTALL)
_MARGIN = re.compile(rb"(header|footer)[lrf]?")
_NOTHING = rb"\ul0 "  # a control word, so that the one before it still ends here
_RENAMED = {b"b": _NOTHING, b"i": _NOTHING, b"super": rb"\b ", b"sub": rb"\b0 ", b"nosupersub": rb"\b0 "}
_DEFAULT_STATE = 25


def rewrite_rtf(data: bytes) -> bytes:
    """Headers go before the body and footers after it, each once."""
    body = target = bytearray()
    margins: dict[bytes, dict[bytes, None]] = {b"header": {}, b"footer": {}}
    kind, margin_depth, start = b"", 0, None
    for text, word, depth in _with_check_boxes(data):
        if start is None and depth == 1 and word in (b"sectd", b"pard"):
            start = len(body)
        if target is body and (margin := _MARGIN.fullmatch(word)):
            target, kind, margin_depth = bytearray(), margin[1], depth
        elif target is not body and depth < margin_depth:
            margins[kind][rb"{\pard\plain " + bytes(target) + rb"\par}"] = None
            target = body
            body += text
        else:
            target += text
    start = len(body) if start is None else start
    return b"".join([body[:start], *margins[b"header"], body[start:], rb"\par ", *margins[b"footer"], b"}"])


def _with_check_boxes(data: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    field: dict[bytes, int] = {}
    for text, word, number, depth in _tokens(data):
        if word == b"field":
            field = {word: depth}
        elif word in (b"fftype", b"ffres", b"ffdefres"):
            field[word] = number
        yield text, word, depth
        if depth < field.get(b"field", 0):
            if field.get(b"fftype") == 1:
                state = field.get(b"ffres", _DEFAULT_STATE)
                is_ticked = field.get(b"ffdefres", 0) if state == _DEFAULT_STATE else state
                yield check_box(bool(is_ticked)).encode(), b"", depth
            field = {}


def _tokens(data: bytes) -> Iterator[tuple[bytes, bytes, int, int]]:
    """Up to the last brace: the text to write, the control word, its number, and how many groups are open."""
    position = depth = 0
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
        yield _RENAMED.get(word, text), word, number, depth
    raise ValueError("it is cut short")
