"""From the cells of a CSV file or a sheet to a table: finds the header, and names the columns."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from byheart.errors import RequestError
from byheart.tables.spool import Spool
from byheart.tables.table import Row, Table, Unreadable, cell_text, fold

log = logging.getLogger(__name__)

SAMPLE_RECORDS = 50  # the header is among the first this many that are not empty


class GridRow(NamedTuple):
    line: int
    cells: Sequence[Any]
    merged: Sequence[range] = ()  # columns that share the cell of the first

    @property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell_text(cell).strip()]

    @property
    def names(self) -> list[str]:
        return [" ".join(cell_text(cell).replace("\ufeff", "").split()) for cell in self.cells]

    def repeats(self, header: "GridRow") -> bool:
        """Exports that were joined into one file have a header each."""
        return self.cells[1:] == header.cells[1:] and len(header.filled) > 1 and self.names == header.names

    def count_of(self, wanted: Iterable[str]) -> int:
        return len(set(map(fold, self.names)).intersection(map(fold, wanted)))


def sample_of(records: Iterable[GridRow]) -> list[GridRow]:
    return list(islice((record for record in records if record.filled), SAMPLE_RECORDS))


def find_header(sample: Sequence[GridRow], wanted: Sequence[str]) -> int:
    """The record that names most of the wanted columns or, failing that, the first too wide for a title."""
    widths = [len(record.filled) for record in sample]
    counts = [record.count_of(wanted) for record in sample]
    if any(counts):
        return max(range(len(sample)), key=lambda index: (counts[index], widths[index] > 1))
    usual = max(Counter(widths).items(), key=lambda entry: entry[::-1])[0]
    for index, (record, below) in enumerate(pairwise(sample)):
        stands_apart = below.line > record.line + 1
        has_index = record.filled == list(range(1, usual))  # pandas leaves that column without a name
        if widths[index] >= usual or ((widths[index] > usual / 2 or has_index) and not stands_apart):
            return index
    return len(sample) - 1


def tabulate(name: str, records: Iterable[GridRow], wanted: Sequence[str], width: int = 0) -> Table:
    """A cell within `width` is in a column, even if it is past the header's last."""
    records = iter(records)
    if not (sample := sample_of(records)):
        raise RequestError(f"{name} is empty")
    start = find_header(sample, wanted)
    start -= start > 0 and _is_subheader(sample[start - 1], sample[start])
    header, *first = sample[start:]
    # What is as wide as the header may be the real one, above a row that only spells a wanted name.
    is_doubtful = any(len(record.filled) >= len(header.filled) for record in sample[:start])
    if start and (is_doubtful or not header.count_of(wanted)):
        log.warning("%s: line %d is taken as the header, and what is above it as a title", name, header.line)
    while first and _is_subheader(header, first[0]):
        header = _joined(header, first.pop(0))
    if first and _divides(header, first[0]) and all(isinstance(cell, str) for cell in first[0].cells):
        log.warning("%s: line %d is taken as data, though it may be part of the header", name, first[0].line)
    names, used = header.names + [""] * (width - len(header.cells)), set(header.filled)
    body = Spool[GridRow]()
    for record in chain(first, records):
        if (filled := record.filled) and not record.repeats(header):
            body.append(record)
            used.update(index for index in filled if index < len(names))
    columns = name_columns(name, names, sorted(used), wanted)
    return Table(name, list(columns.values()), Spool(_rows(body, columns)))


def _divides(upper: GridRow, lower: GridRow) -> bool:
    """The lower has cells of its own under one that is merged across columns."""
    filled = lower.filled
    return lower.line == upper.line + 1 and any(
        span not in lower.merged and any(index in span[1:] for index in filled) for span in upper.merged
    )


def _is_subheader(upper: GridRow, lower: GridRow) -> bool:
    """Beside the cell that it divides, a name is merged down through both."""
    pairs = zip(upper.names, lower.names, strict=False)
    return _divides(upper, lower) and any(above and above == below for above, below in pairs)


def _joined(upper: GridRow, lower: GridRow) -> GridRow:
    """A name that stands more than once, such as Net, has its group's before it: Q1 Net."""
    groups, names = dict(enumerate(upper.names)), dict(enumerate(lower.names))
    width, counts = max(len(groups), len(names)), Counter(names.values())
    for span in upper.merged:
        groups |= dict.fromkeys(span[:width], groups[span.start])
    pairs = ((groups.get(index, ""), names.get(index, "")) for index in range(width))
    cells = [name if counts[name] == 1 and name else f"{group} {name}" for group, name in pairs]
    return GridRow(lower.line, cells, lower.merged)


def name_columns(table: str, names: list[str], used: list[int], wanted: Sequence[str]) -> dict[int, str]:
    """By their places. One whose name is missing or repeated is named after its place."""
    columns: dict[int, str] = {}
    taken, seen = set(names), set()
    for index in used:
        name = names[index]
        if name in seen and fold(name) in map(fold, wanted):
            raise RequestError(f"{table} has two columns named {name!r}; rename one")
        if not name or name in seen:
            name = f"{name or 'column'}_{index + 1}"
            while name in taken:
                name += "_"
        seen.add(name)
        columns[index] = name
    return columns


def _rows(body: Iterable[GridRow], columns: dict[int, str]) -> Iterator[Row]:
    indexes = list(columns)
    for record in body:
        cells = record.cells
        row = {name: cells[index] if index < len(cells) else "" for index, name in columns.items()}
        for span in record.merged:  # only now, as a title that was spread would pass for the header
            covered = indexes[bisect_left(indexes, span.start) : bisect_left(indexes, span.stop)]
            row |= {columns[index]: cells[span.start] for index in covered}
        if len(cells) > len(columns) and record.filled[-1] not in columns:
            reason = (
                f"line {record.line} has more cells than the header; a cell with a separator needs quotes"
            )
            row = Unreadable(row, reason)
        yield row
