"""PDF, with PDFium: each page's own text, what was filled in, and by OCR what was scanned."""

import logging
import math
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from enum import Enum, auto
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from byheart.errors import RequestError
from byheart.tables.containers import has_password, reading
from byheart.tables.documents.layout import LINE_END_HYPHEN, Line, drawn_text
from byheart.tables.documents.ocr import (
    INSTALL,
    PAGE_PIXELS,
    Ocr,
    check_pixels,
    check_scanned_pages,
    name_pages,
)
from byheart.tables.documents.pdf_entries import entries_of
from byheart.tables.documents.pdf_text import lines_of, upright
from byheart.tables.text import check_size

log = logging.getLogger(__name__)

MAX_PAGES = 10_000
MAX_PAGE_CHARACTERS = 1_000_000

_PDFIUM = threading.Lock()  # it is not thread-safe, even across documents

# Shares of a page that pictures cover.
_FIGURE = 0.03  # 6 by 3 cm, on A4
_LOGO = 0.08
_LARGE = 0.25
_MOST = 0.5
_STAMP_CHARACTERS = 200  # what a fax machine or a clerk adds to a scan, outside its margins
_MARGIN = 0.12  # of the page's height
_OUTLINE_SEGMENTS = 1000  # of paths, in text that was turned into drawings; a logo has fewer

Box = tuple[float, float, float, float]


class _Need(Enum):
    """What OCR has to do for a page."""

    NOTHING = auto()
    FIGURES = auto()  # large pictures beside its text, which may be photographs or pasted receipts
    SCAN = auto()
    ALL = auto()  # its fonts do not say which letters they draw


class _Page(NamedTuple):
    text: str
    need: _Need
    is_blank: bool


def read_pdf(data: bytes, name: str, ocr: Ocr, most_pages: int | None = None) -> str:
    with _PDFIUM, reading(name, "a PDF"), closing(_open(data, name)) as pdf:
        pages = dict(enumerate(_pages(pdf, name, most_pages or MAX_PAGES), 1))
        texts = {number: page.text for number, page in pages.items()}
        for number in _for_ocr(pages, name, ocr):
            keeps_text = pages[number].need is not _Need.ALL
            is_scan = pages[number].need is not _Need.FIGURES
            with closing(pdf[number - 1]) as page:
                picture = _render(page, name, with_text=not keeps_text)
            seen = ocr.read(picture, f"page {number} of {name}", must_be_legible=is_scan)
            texts[number] = f"{texts[number] * keeps_text}\n{seen}".strip()
    if not any(texts.values()):
        raise RequestError(f"{name} has no text")
    return "\n\f".join(texts.values())


def _open(data: bytes, name: str) -> Any:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pdfium.FPDF_ERR_PASSWORD:
            raise has_password(name) from None
        raise
    if pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL:  # whose one page asks for Adobe's reader
        pdf.close()
        raise RequestError(f"{name} is a dynamic XFA form, which has no pages of its own; print it to PDF")
    return pdf


def _pages(pdf: Any, name: str, most: int) -> Iterator[_Page]:
    if len(pdf) > most:
        raise RequestError(f"{name} has {len(pdf):,} pages, and the limit is {most:,}")
    # Not init_forms(), which warns of XFA in forms that have ordinary fields as well.
    options = pdfium.FPDF_FORMFILLINFO(version=2)
    form, size = pdfium.FPDFDOC_InitFormFillEnvironment(pdf, options), 0
    try:
        for index in range(len(pdf)):
            with closing(pdf[index]) as page, closing(page.get_textpage()) as text:
                if text.count_chars() > MAX_PAGE_CHARACTERS:
                    raise RequestError(
                        f"{name} has a page of over {MAX_PAGE_CHARACTERS:,} characters, the limit"
                    )
                check_size(size := size + text.count_chars(), name)
                yield _page(page, lines_of(page, text), form)
    finally:
        pdfium.FPDFDOC_ExitFormFillEnvironment(form)


def _page(page: Any, lines: list[Line], form: Any) -> _Page:
    turns = Counter(line.first.turns for line in lines).most_common(1)[0][0] if lines else 0
    need = _need(page, lines)
    text = drawn_text(lines, list(entries_of(page, form, turns)))
    return _Page(text, need, is_blank=not pdfium.FPDFPage_CountObjects(page))


def _for_ocr(pages: dict[int, _Page], name: str, ocr: Ocr) -> list[int]:
    scans = [number for number, page in pages.items() if page.need in (_Need.SCAN, _Need.ALL)]
    figures = [number for number, page in pages.items() if page.need is _Need.FIGURES]
    if not any(page.text for page in pages.values()):  # then even a small picture is no logo
        scans = [number for number, page in pages.items() if not page.is_blank]
    if scans and not ocr.is_installed():
        raise RequestError(f"{name} needs OCR for {name_pages(scans)}: {INSTALL}")
    check_scanned_pages(len(scans), name)
    if figures and not ocr.is_installed():
        log.warning("%s: any text in the pictures on %s is left out; %s", name, name_pages(figures), INSTALL)
        return scans
    return scans + figures


def _need(page: Any, lines: list[Line]) -> _Need:
    if _is_garbled("".join(line.text for line in lines)):
        return _Need.ALL
    bounds = page.get_bbox()
    if not (area := _overlap(bounds, bounds)):
        return _Need.NOTHING
    pictures = [_box(picture) for picture in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE])]
    covered = sum(_overlap(picture, bounds) for picture in pictures) / area
    body = sum(len(line.text) for line in lines if not _is_in_margin(line, bounds))
    if body < _STAMP_CHARACTERS:
        if covered >= (_MOST if body else _LARGE if lines else _LOGO):
            return _Need.NOTHING if _has_text_layer(page) else _Need.SCAN
        paths = page.get_objects([pdfium.FPDF_PAGEOBJ_PATH])
        if sum(map(pdfium.FPDFPath_CountSegments, paths)) >= _OUTLINE_SEGMENTS:
            return _Need.FIGURES if lines else _Need.SCAN
    # A picture with text on it is a letterhead, or a scan that has been read before.
    large = [picture for picture in pictures if _overlap(picture, bounds) >= _FIGURE * area][:20]
    bare = [picture for picture in large if not any(_is_on(line, picture) for line in lines)]
    return _Need.FIGURES if bare else _Need.NOTHING


def _is_garbled(text: str) -> bool:
    """The numbers of glyphs, read as if they were characters, are often control codes."""
    kinds = Counter(map(unicodedata.category, text.replace("\t", "").replace(LINE_END_HYPHEN, "")))
    return kinds["Cc"] + kinds["Co"] + kinds["Cn"] + text.count("\ufffd") > max(5, len(text) / 10)


def _has_text_layer(page: Any) -> bool:
    """Scanners that do their own OCR put invisible text over the picture."""
    modes = map(pdfium.FPDFTextObj_GetTextRenderMode, page.get_objects([pdfium.FPDF_PAGEOBJ_TEXT]))
    return pdfium.FPDF_TEXTRENDERMODE_INVISIBLE in modes


def _is_in_margin(line: Line, bounds: Box) -> bool:
    _, top, _, bottom = upright(bounds, line.first.turns)
    return min(line.first.y - top, bottom - line.first.y) < _MARGIN * (bottom - top)


def _is_on(line: Line, picture: Box) -> bool:
    left, top, right, bottom = upright(picture, line.first.turns)
    return left < (line.left + line.right) / 2 < right and top < line.first.y < bottom


def _box(item: Any) -> Box:
    box: Box = item.get_bounds()
    while item := item.container:
        box = item.get_matrix().on_rect(*box)
    return box


def _overlap(a: Box, b: Box) -> float:
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


def _render(page: Any, name: str, *, with_text: bool) -> Any:
    for item in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_TEXT]):
        if item.type == pdfium.FPDF_PAGEOBJ_IMAGE:
            check_pixels(item.get_px_size(), name)
        elif not with_text:
            pdfium.FPDFPageObj_SetIsActive(item, False)
    width, height = page.get_size()
    scale = math.sqrt(PAGE_PIXELS / (width * height))
    with closing(page.render(scale, draw_annots=False)) as bitmap:
        return bitmap.to_pil().convert("RGB")  # a copy, which outlives PDFium's
