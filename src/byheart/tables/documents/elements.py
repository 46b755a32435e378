"""lxml's elements, and what rewriting those of Word and of OpenDocument have in common."""

from collections.abc import Iterable
from typing import Any

from byheart.tables.documents.marks import PADDED

Element = Any


def local_name(name: str) -> str:
    return name.rpartition("}")[2]


def attribute(element: Element, wanted: str) -> str:
    """In any namespace, as "Strict" files have their own."""
    return str(next((value for name, value in element.items() if local_name(name) == wanted), ""))


def find_all(root: Element, *names: str) -> list[Element]:
    return list(root.iter(*(f"{{*}}{name}" for name in names)))


def add_margins(body: Element, headers: Iterable[Element], footers: Iterable[Element]) -> None:
    """A letterhead or a footer is often the only place that names the sender. Each is kept once."""
    first, last = (
        {"".join(block.itertext()): block for part in parts for block in part} for parts in (headers, footers)
    )
    body[:0] = first.values()
    body.extend(last.values())


def add_padding(element: Element, start: str) -> None:
    element.set(start, str(PADDED + int(element.get(start, 1))))
