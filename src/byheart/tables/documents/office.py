"""Word, OpenDocument, RTF and slides, with anydoc.

Only its `to_document` is called, which is compiled code with no network in it. Its functions that write
Markdown can send a file to a hosted OCR service, and put escapes in the text.

anydoc has no notion of hidden or raised text, but it does work out italic and bold through a file's styles,
which plain text has no use for. So a file is first rewritten for it: italic comes to mean hidden, and bold
raised. That step also moves what anydoc leaves out, such as headers and check boxes, into the body.
Nor does it know numbers such as 2.02, so a list that has them is made to count from `marks.PADDED`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

import anydoc

from byheart.errors import RequestError
from byheart.tables.containers import COMPOUND_START, ZIP_START, has_password, reading
from byheart.tables.documents import marks
from byheart.tables.documents.ocr import Ocr, check_scanned_pages
from byheart.tables.documents.scans import FIGURE_TYPES, read_attached_scan, read_figure

_KINDS = {".odt": "OpenDocument", ".odp": "OpenDocument", ".rtf": "RTF", ".pptx": "slides"}
_PADDED = re.compile(rf"{marks.PADDED // 10_000}(\d{{4}})")
_SCAN_BYTES = 100_000
_CAPTION_CHARACTERS = 200


def read_office(data: bytes, name: str, suffix: str, ocr: Ocr) -> str:
    with reading(name, _KINDS.get(suffix, "a Word file")):
        try:
            document, complete = _parse(data, name)
        except anydoc.EncryptedError:
            raise has_password(name) from None
        text = complete(_Text(document).lines())
    pictures = [asset.data for asset in document.assets if asset.media_type in FIGURE_TYPES]
    if ocr.is_installed():
        check_scanned_pages(len(pictures), name)
    texts = [text]
    for number, picture in enumerate(pictures, 1):
        # People paste a scan into an empty page, with a line of their own at most.
        is_scan = not text or (len(text) < _CAPTION_CHARACTERS and len(picture) > _SCAN_BYTES)
        texts.append(
            (read_attached_scan if is_scan else read_figure)(picture, f"picture {number} of {name}", ocr)
        )
    return "\n".join(filter(None, texts))


def _parse(data: bytes, name: str) -> tuple[anydoc.Document, Callable[[Iterable[str]], str]]:
    """With what makes a text of its lines, and adds what could not be moved into the body."""
    complete: Callable[[Iterable[str]], str] = "\n".join
    if data.startswith(ZIP_START):
        from byheart.tables.documents.office_xml import rewrite_archive

        data = rewrite_archive(data, name)
    elif data.startswith(COMPOUND_START):
        from byheart.tables.documents.word97 import rewrite_word97

        data, complete = rewrite_word97(data, name)
    elif (start := data.find(b"{\\rtf", 0, 64)) >= 0:
        from byheart.tables.documents.rtf import rewrite_rtf

        data = rewrite_rtf(data[start:], name)
    else:
        raise ValueError("it is in another format" if data else "it is empty")
    if (format := anydoc.format_from_bytes(data)) not in ("doc", "docx", "odt", "odp", "pptx", "rtf"):
        raise RequestError(f"{name} is in a format that cannot be read, or is damaged")
    return anydoc.to_document(data, format), complete


class _Text:
    """A paragraph or a table's row is a line, and a tab parts the cells."""

    def __init__(self, document: anydoc.Document) -> None:
        self._document = document
        self._notes = {note.id: note for note in document.notes}
        self._numbers: dict[str, int] = {}  # of the notes, as the text comes to them

    def lines(self) -> Iterator[str]:
        yield from self._lines(self._document.blocks)
        for id, number in list(self._numbers.items()):
            yield f"[{number}] {' '.join(self._lines(self._notes[id].blocks))}"

    def _lines(self, blocks: Iterable[anydoc.Block]) -> Iterator[str]:
        for block in blocks:
            if block.list is not None:
                yield from self._items(block.list)
            elif block.table is not None:
                rows = ("\t".join(map(self._cell, row)).rstrip() for row in block.table.grid)
                yield from filter(None, rows)
            elif block.blocks is not None:
                yield from self._lines(block.blocks)
            elif text := (block.text or self._inline(block.content or [])).strip():
                yield _with_zeros(text) if block.kind == "heading" else text

    def _items(self, items: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            if lines := list(self._lines(item.blocks)):
                marker = _with_zeros(item.marker_label or marks.list_marker(items.marker, number))
                yield lines[0] if item.blocks[0].list else f"{marker} {lines[0]}"
                yield from lines[1:]

    def _cell(self, slot: anydoc.CellSlot) -> str:
        return " ".join(self._lines(slot.cell.blocks)).replace("\n", " ") if slot.cell else ""

    def _inline(self, inlines: list[anydoc.Inline]) -> str:
        shown = (inline for inline in inlines if not (inline.style and inline.style.italic))
        runs = [(look, "".join(map(self._piece, run))) for look, run in groupby(shown, _look)]
        parts = []
        for (is_raised, is_struck), text in runs:
            # anydoc itself makes a chart's title bold.
            text = marks.raised(text) if is_raised and (len(runs) > 1 or len(text) < 4) else text
            parts.append(marks.struck(text) if is_struck else text)
        return "".join(parts)

    def _piece(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                return self._inline(inline.content or [])
            case "line_break":
                return "\n"
            case "checkbox":
                return marks.check_box(bool(inline.checked))
            case "note_ref" if inline.note_id in self._notes:
                return f"[{self._numbers.setdefault(inline.note_id, len(self._numbers) + 1)}]"
        return inline.text or ""


def _with_zeros(label: str) -> str:
    return _PADDED.sub(lambda number: f"{int(number[1]):02}", label)


def _look(inline: anydoc.Inline) -> tuple[bool, bool]:
    return (inline.style.bold, inline.style.strike) if inline.style else (False, False)
