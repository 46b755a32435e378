"""Cuts a document into passages, and says where each one is."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

_LONGEST = 900  # characters: a paragraph, and nearly always within an embedder's 256 tokens
_OPENING = 60  # characters of a passage that a citation quotes

_START = re.compile(r"\S")
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n|\f")
# Where a paragraph that is too long is cut, the best first: after a sentence, a line or a word.
_LESSER_ENDS = (
    re.compile(r"""[.!?]["')\]\u201d\u2019]*\s|[\u3002\uff01\uff1f]"""),
    re.compile(r"\n"),
    re.compile(r"\s"),
)


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    paged: bool = False  # form feeds part its pages, which are cited in place of lines


@dataclass(frozen=True)
class Passage:
    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def place(self) -> tuple[Literal["page", "line"], int, int]:
        """The unit, and the first and the last of those, counted from 1."""
        mark = "\f" if self.document.paged else "\n"
        first = self.document.text.count(mark, 0, self.start) + 1
        return "page" if self.document.paged else "line", first, first + self.text.count(mark)

    @property
    def citation(self) -> str:
        """Its first words are quoted too, as they can be searched for where lines cannot be counted."""
        unit, first, last = self.place
        place = f"{unit} {first}" if first == last else f"{unit}s {first}-{last}"
        # A document's control characters must not reach a terminal.
        words = "".join(char if char.isprintable() else " " for char in self.text).split()
        opening, *rest = textwrap.wrap(" ".join(words), _OPENING) or [""]
        return f'{self.document.name}, {place}: "{opening}{" ..." if rest else ""}"'


@dataclass(frozen=True)
class Citation:
    """A passage that the model read."""

    document: int  # its place among those that were given
    name: str
    unit: Literal["page", "line"]
    first: int
    last: int
    start: int  # in the characters of the document's text
    end: int
    text: str


def cite(passage: Passage, document: int) -> Citation:
    return Citation(document, passage.document.name, *passage.place, passage.start, passage.end, passage.text)


def split(document: Document, fits: Callable[[str], bool]) -> Iterator[Passage]:
    """Passages hold every word once. They end with paragraphs, so an edit moves only those near it."""
    text, end = document.text, 0
    while found := _START.search(text, end):
        start, size = found.start(), _LONGEST
        while not fits(passage := _cut(text[start : start + size + 1], size)) and size > 1:
            size = size * 2 // 3
        end = start + len(passage)
        yield Passage(document, start, end)


def _cut(text: str, size: int) -> str:
    """The first passage of a text, in at most `size` characters."""
    shortest = size // 4  # so a heading or a list's item stays with what follows it
    if paragraph := _PARAGRAPH_END.search(text, shortest):
        return text[: paragraph.start()].rstrip()
    if len(text) > size:
        for pattern in _LESSER_ENDS:
            if ends := [match.end() for match in pattern.finditer(text, shortest, size)]:
                return text[: ends[-1]].rstrip()
    return text[:size].rstrip()


def join(passages: Sequence[Passage], documents: Sequence[Document]) -> str:
    """What a model reads: the passages in their documents' order, and named if there are several."""
    ordered = sorted(passages, key=lambda passage: (documents.index(passage.document), passage.start))
    parts = []
    for document, group in groupby(ordered, key=lambda passage: passage.document):
        heading = f"From {document.name}:\n" if len(documents) > 1 else ""
        parts.append(heading + "\n\n".join(passage.text for passage in group))
    return "\n\n".join(parts)
