"""The lines of a PDF's page, from the places of its characters."""

import ctypes
import math
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pypdfium2.raw as pdfium

from byheart.tables.documents.layout import LINE_END_HYPHEN, Line, Phrase
from byheart.tables.documents.marks import raised, struck

_PHRASE_GAP = 0.9  # of the font's size; a justified line's spaces are narrower, and a gutter is not
_MARK_LENGTH = 5  # a longer word that stands higher is on a line that slopes
_MAX_PATHS = 2_000  # that are looked at; a page with more is a map or a chart
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def upright(box: tuple[float, float, float, float], turns: int) -> tuple[float, float, float, float]:
    """From PDF's left, bottom, right and top, to left, top, right and bottom as the text is read."""
    left, bottom, right, top = box
    for _ in range(turns):
        left, bottom, right, top = bottom, -right, top, -left
    return left, -top, right, -bottom


def lines_of(page: Any, text_page: Any) -> list[Line]:
    """In the order that they are drawn. Text outside the page's bounds is left out."""
    lines: list[Line] = []
    is_raised = False
    for word, is_spaced in _Words(text_page.raw, page.get_bbox(), _rules(page)):
        last = lines[-1].phrases[-1] if lines else None
        if last is None or not _is_level(last, word):
            lines.append(Line([word]))
            continue
        size = max(last.size, word.size)
        gap = max(word.left - last.right, last.left - word.right)
        if gap > _PHRASE_GAP * size:
            lines[-1].phrases.append(word)
            continue
        # PDFium starts a line wherever the baseline moves, so there the gap has to tell.
        was_raised, is_raised = is_raised, gap < size / 2 and _is_raised(word, last)
        space = " " if (gap > 0.15 * size if is_raised or was_raised else is_spaced) else ""
        last.text += space + (raised(word.text) if is_raised else word.text)
        last.left, last.right = min(last.left, word.left), max(last.right, word.right)
        if not is_raised and word.size >= 0.9 * size:  # which follows the slope of a scan's text layer
            last.y, last.size = word.y, word.size
    return lines


def _rules(page: Any) -> list[tuple[float, float, float]]:
    """The left, right and height of each thin, level line."""
    paths = islice(page.get_objects([pdfium.FPDF_PAGEOBJ_PATH], max_depth=1), _MAX_PATHS)
    rules = []
    for path in paths:
        left, bottom, right, top = path.get_bounds()
        if top - bottom < min(3, (right - left) / 2):
            rules.append((left, right, (bottom + top) / 2))
    return rules


def _is_raised(word: Phrase, last: Phrase) -> bool:
    rise = (last.y - word.y) / last.size
    return len(word.text) <= _MARK_LENGTH and rise > (0.15 if word.size < 0.9 * last.size else 0.25)


def _is_level(last: Phrase, word: Phrase) -> bool:
    return last.turns == word.turns and abs(last.y - word.y) < 0.6 * max(last.size, word.size)


class _Words:
    """Characters on one baseline with no space between them, and whether a space came before."""

    def __init__(
        self, page: Any, bounds: tuple[float, float, float, float], rules: list[tuple[float, float, float]]
    ) -> None:
        self._page, self._bounds, self._rules = page, bounds, rules
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._matrix, self._box = pdfium.FS_MATRIX(), pdfium.FS_RECTF()

    def __iter__(self) -> Iterator[tuple[Phrase, bool]]:
        count = pdfium.FPDFText_CountChars(self._page)
        characters = [chr(min(pdfium.FPDFText_GetUnicode(self._page, at), 0x10FFFF)) for at in range(count)]
        opening, closing = struck("\0").split("\0")
        for first, last in set(self._struck(characters)):
            characters[first] = opening + characters[first]
            characters[last] += closing
        start = 0
        while start < count:
            if characters[start].isspace():
                start += 1
                continue
            angle, size = self._font(start)
            x, y = self._origin(start)
            sine, cosine, end = math.sin(angle), math.cos(angle), start + 1
            while end < count and not characters[end].isspace() and characters[end - 1] != LINE_END_HYPHEN:
                next_x, next_y = self._origin(end)
                if abs((next_y - y) * cosine - (next_x - x) * sine) > 0.12 * size:
                    break
                end += 1
            if word := self._word("".join(characters[start:end]), start, end - 1, angle, size):
                yield word, characters[start - 1].isspace()
            start = end

    def _struck(self, characters: list[str]) -> Iterator[tuple[int, int]]:
        """The first and last under each rule that starts and ends with them, as a table's rule does not."""
        for left, right, y in self._rules:
            first, last = (
                pdfium.FPDFText_GetCharIndexAtPos(self._page, x, y, 10, 1) for x in (left + 2, right - 2)
            )
            if not 0 <= first <= last < first + right - left:
                continue
            while first < last and characters[first].isspace():
                first += 1
            while first < last and characters[last].isspace():
                last -= 1
            (start, baseline), (end, _) = self._origin(first), self._origin(last)
            if left - 2 < start <= end < right - 2 and 0.15 < (y - baseline) / self._font(first)[1] < 0.5:
                yield first, last

    def _word(self, text: str, first: int, last: int, angle: float, size: float) -> Phrase | None:
        lefts, bottoms, rights, tops = zip(self._char_box(first), self._char_box(last), strict=True)
        box, bounds = (min(lefts), min(bottoms), max(rights), max(tops)), self._bounds
        if box[2] < bounds[0] or box[3] < bounds[1] or box[0] > bounds[2] or box[1] > bounds[3]:
            return None
        turns = round(angle / (math.pi / 2)) % 4
        left, _, right, _ = upright(box, turns)
        x, y = self._origin(first)
        # A character past U+FFFF may come in two halves.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        return Phrase(text.translate(_LIGATURES), left, right, upright((x, y, x, y), turns)[1], size, turns)

    def _font(self, index: int) -> tuple[float, float]:
        """The angle of a character's baseline, and its size on the page."""
        matrix = self._matrix
        pdfium.FPDFText_GetMatrix(self._page, index, matrix)
        size = pdfium.FPDFText_GetFontSize(self._page, index)
        angle = math.atan2(matrix.b * size, matrix.a * size)
        size = abs(size) * math.hypot(matrix.c, matrix.d)
        if not size >= 2:  # a Type 3 font has a scale of its own
            left, bottom, right, top = self._char_box(index)
            size = max(2, 1.5 * max(right - left, top - bottom))
        return angle if math.isfinite(angle) else 0, size

    def _origin(self, index: int) -> tuple[float, float]:
        pdfium.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        return self._x.value, self._y.value

    def _char_box(self, index: int) -> tuple[float, float, float, float]:
        pdfium.FPDFText_GetLooseCharBox(self._page, index, self._box)
        return self._box.left, self._box.bottom, self._box.right, self._box.top
