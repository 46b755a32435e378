"""Puts the text of a page in reading order: a table by its rows, and columns of prose one after another.

The order that a PDF draws its text in is nearly always right, and keeps addresses that stand side by side
apart. So it is changed only where the page shows it to be wrong. A scan starts from its rows.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean
from typing import Self

from byheart.tables.documents.marks import check_box

LINE_END_HYPHEN = "\x02"  # as PDFium marks it

_WIDE = re.compile("[\u2e80-\ud7ff]")  # Chinese, Japanese and Korean, where two characters make a word
# After a currency's sign, or a sentence in a justified line.
_NO_NEW_CELL = re.compile(r"((?<!\S)[$£¥€₹]|[a-z]{4}[.,;])\t")
_BOXES = (check_box(True), check_box(False))
_PROSE_WORDS = 4  # on an average line
_MAX_BLOCKS = 300  # that are compared with each other; a page with more is a map or a chart


@dataclass
class Phrase:
    """Words with no more than a space between them."""

    text: str
    left: float
    right: float
    y: float  # of the baseline, growing down the page
    size: float
    turns: int = 0  # quarter turns of the page that make it upright, which its place is measured after

    @property
    def is_figure(self) -> bool:
        """Such as an amount, a quantity or a date."""
        digits = sum(map(str.isdigit, self.text))
        return digits > 0 and sum(map(str.isalpha, self.text)) <= max(digits, 3)


@dataclass(eq=False)
class Line:
    phrases: list[Phrase] = field(default_factory=list)

    @property
    def first(self) -> Phrase:
        return self.phrases[0]

    @property
    def left(self) -> float:
        return min(phrase.left for phrase in self.phrases)

    @property
    def right(self) -> float:
        return max(phrase.right for phrase in self.phrases)

    @property
    def text(self) -> str:
        """A tab keeps a quantity from joining the price after it."""
        return _NO_NEW_CELL.sub(r"\1 ", "\t".join(phrase.text for phrase in self.phrases))

    def take(self, phrases: Iterable[Phrase]) -> None:
        self.phrases = sorted([*self.phrases, *phrases], key=lambda phrase: phrase.left)


@dataclass(eq=False)
class _Block:
    lines: list[Line]
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of(cls, lines: list[Line]) -> Self:
        left, right = min(line.left for line in lines), max(line.right for line in lines)
        return cls(lines, left, lines[0].first.y, right, lines[-1].first.y)

    def is_over(self, other: Self) -> bool:
        if self.lines[0].first.turns != other.lines[0].first.turns:
            return False
        return self.bottom < other.top and self.left < other.right and other.left < self.right


def drawn_text(lines: list[Line], entries: Sequence[Phrase] = ()) -> str:
    """`lines` are in the file's order. `entries` were filled in or typed on afterwards."""
    return _text(_with_entries(_top_first(_columns_apart(_rows_together(lines))), entries))


def scanned_text(phrases: Iterable[Phrase]) -> str:
    lines = []
    for row in _rows([Line([phrase]) for phrase in phrases], tolerance=0.45):
        row[0].take(line.first for line in row[1:])
        lines.append(row[0])
    return _text(_columns_apart(lines))


def _text(lines: Iterable[Line]) -> str:
    text = "\n".join(line.text for line in lines)
    return text.replace(f"{LINE_END_HYPHEN}\n", "-").replace(LINE_END_HYPHEN, "-").strip()


def _rows(lines: Iterable[Line], tolerance: float) -> list[list[Line]]:
    """Lines that share a baseline, to within a share of their size."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: (line.first.turns, line.first.y)):
        this, last = line.first, rows[-1][0].first if rows else None
        if last and last.turns == this.turns and this.y - last.y <= tolerance * min(this.size, last.size):
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


def _blocks(lines: Iterable[Line], widest_step: float = math.inf) -> list[list[Line]]:
    """Lines that were drawn one below another. The step is in sizes of the font."""
    blocks: list[list[Line]] = []
    for line in lines:
        last = blocks[-1][-1] if blocks else line
        is_below = 0 < line.first.y - last.first.y < widest_step * line.first.size
        if is_below and line.left < last.right and last.left < line.right:
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return blocks


def _is_prose(lines: Sequence[Line]) -> bool:
    """The lines are long, and sentences run on from one to the next, as they do not in a table's cells."""
    texts = [line.text for line in lines]
    if len(texts) < 2:
        return False
    words = fmean(len(text.split()) + len(_WIDE.findall(text)) / 2 for text in texts)
    run_on = fmean(text[0].isalpha() and not text[0].isupper() for text in texts[1:])
    return words >= _PROSE_WORDS and run_on >= 0.3


def _rows_together(lines: list[Line]) -> list[Line]:
    """Mends tables that were drawn a column at a time, and values that were drawn apart from their labels."""
    figures, prose = set[Line](), set[Line]()
    for block in _blocks(lines):
        if 2 * sum(line.first.is_figure for line in block) >= len(block):
            figures.update(block)
        elif _is_prose(block):
            prose.update(block)
    # The lines of a form or a table stand further apart than those of an address.
    lone = {block[0] for block in _blocks(lines, widest_step=1.7) if len(block) == 1}

    def belong_together(left: Line, right: Line) -> bool:
        is_label = left.text.endswith(":") and ":" not in right.text
        return right in figures or (prose.isdisjoint((left, right)) and (is_label or {left, right} <= lone))

    moved = set[Line]()
    for row in _rows(lines, tolerance=0.3):
        row.sort(key=lambda line: line.left)
        cells = [line for line in row if line not in prose]
        if len(cells) > 1 and not figures.isdisjoint(cells):
            groups = [cells]
        else:
            groups = [[a, b] for a, b in pairwise(row) if belong_together(a, b)]
        for first, *rest in reversed(groups):
            first.take(phrase for line in rest for phrase in line.phrases)
            moved.update(rest)
    return [line for line in lines if line not in moved]


def _columns_apart(lines: list[Line]) -> list[Line]:
    """Mends columns of prose that were drawn, or scanned, line by line across the page."""
    done: list[Line] = []
    index = settled = 0
    while index < len(lines):
        for gutter in _gutters(lines[index : index + 2]):
            end = index + _reach(lines, range(index, len(lines)), gutter)
            start = index - _reach(lines, range(index, settled - 1, -1), gutter) + 1
            left, right = _sides(lines[start:end], gutter[0])
            if end > index and _is_prose(left) and _is_prose(right):
                done += [*lines[settled:start], *left, *_columns_apart(right)]
                settled = end
            index = max(index, end - 1)
        index += 1
    return done + lines[settled:]


def _gutters(pair: list[Line]) -> Iterator[list[float]]:
    """The first gap between two runs of words, on a line or between it and one that is nearly level."""
    first = pair[0].first
    level = [phrase for line in pair if abs(line.first.y - first.y) < first.size for phrase in line.phrases]
    wordy = [phrase for phrase in level if len(phrase.text.split()) + len(_WIDE.findall(phrase.text)) > 2]
    for left, right in pairwise(sorted(wordy, key=lambda phrase: phrase.left)):
        if right.left - left.right > left.size / 2:
            yield [left.right, right.left]
            return


def _reach(lines: list[Line], indexes: range, gutter: list[float]) -> int:
    """How many lines in a row leave the gutter free. It narrows to fit them."""
    last = lines[indexes[0]].first
    for count, index in enumerate(indexes):
        line, (start, end) = lines[index], gutter
        for phrase in line.phrases:
            if phrase.left < start:
                start = max(start, phrase.right)
            else:
                end = min(end, phrase.left)
        step = (line.first.y - last.y) * indexes.step
        is_table_row = len(line.phrases) > 1 and line.phrases[-1].is_figure and line.text[-1] not in ".;"
        if end - start < last.size / 2 or not -last.size < step < 3 * last.size or is_table_row:
            return count
        gutter[:], last = (start, end), line.first
    return len(indexes)


def _sides(lines: Iterable[Line], middle: float) -> tuple[list[Line], list[Line]]:
    left, right = [], []
    for line in lines:
        left.append(Line([phrase for phrase in line.phrases if phrase.left < middle]))
        right.append(Line([phrase for phrase in line.phrases if phrase.left >= middle]))
    return [line for line in left if line.phrases], [line for line in right if line.phrases]


def _top_first(lines: list[Line]) -> list[Line]:
    """Mends pages that were drawn from the foot up: a block waits for those that are straight above it."""
    blocks = [_Block.of(block) for block in _blocks(lines, widest_step=3)]
    if len(blocks) > _MAX_BLOCKS:
        return lines
    prose = [block for block in blocks if _is_prose(block.lines)]
    if any(a.right < b.left and a.top < b.bottom and b.top < a.bottom for a in prose for b in prose):
        return lines  # with columns, a page's number above one of them would put the other first
    waiting = {block: {other for other in blocks if other.is_over(block)} for block in blocks}
    done: list[Line] = []
    while waiting:
        block = next(block for block, above in waiting.items() if waiting.keys().isdisjoint(above))
        done += block.lines
        del waiting[block]
    return done


def _with_entries(lines: list[Line], entries: Sequence[Phrase]) -> list[Line]:
    """Each goes into the nearest line that is level with it, or else below the nearest one above it."""
    by_height = sorted(lines, key=lambda line: line.first.y)
    heights = [line.first.y for line in by_height]
    beside, below = defaultdict[Line, list[Phrase]](list), defaultdict[Line | None, list[Line]](list)
    for entry in sorted(entries, key=lambda entry: (entry.y, entry.left)):
        top, bottom = (bisect_left(heights, entry.y + side * 0.6 * entry.size) for side in (-1, 1))
        # A box stands before its label, and any other field after it.
        is_box = entry.text in _BOXES
        level = [line for line in by_height[top:bottom][:50] if is_box or line.left < entry.left]
        if level:
            beside[min(level, key=lambda line: _distance(entry, line, is_box))].append(entry)
        else:
            above = by_height[max(0, top - 50) : top]
            label = min(above, key=lambda line: _distance(entry, line, False), default=None)
            below[label].append(Line([entry]))
    for line, phrases in beside.items():
        line.take(phrases)
        _join_boxes(line)
    return below[None] + [each for line in lines for each in (line, *below[line])]


def _join_boxes(line: Line) -> None:
    """A check box belongs to the nearer of the phrases on either side of it."""
    phrases = line.phrases
    for index in reversed(range(len(phrases))):
        if phrases[index].text in _BOXES and len(phrases) > 1:
            pairs = [at for at in (index, index - 1) if 0 <= at < len(phrases) - 1]
            at = min(pairs, key=lambda at: phrases[at + 1].left - phrases[at].right)
            left, right = phrases[at : at + 2]
            phrases[at : at + 2] = [replace(left, text=f"{left.text} {right.text}", right=right.right)]


def _distance(entry: Phrase, line: Line, is_before: bool) -> float:
    across = max(0, line.left - entry.right, (entry.left - line.right) * (3 if is_before else 1))
    return math.hypot(across, entry.y - line.first.y)
