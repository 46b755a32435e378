"""What a row offers for a grounded field: the spellings that the model may write, and what each means."""

import datetime
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from byheart.tables.table import Formatted, cell_text
from byheart.tasks.fields import Field
from byheart.tasks.grounding.amounts import find_amounts
from byheart.tasks.grounding.currencies import names_a_currency, signs_in
from byheart.tasks.grounding.dates import DateOrder, find_dates
from byheart.tasks.grounding.spans import normalised

Value = str | float  # as the column holds it

CELL_BREAK = "\n|\n"

_EMAIL = re.compile(r"(?<![\w.%+-])\w[\w.%+'-]{0,63}@(?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,63}")


class TypedCell(NamedTuple):
    """A number or a date that its file holds as one, and that is therefore never read from text."""

    column: str
    shown: str
    value: Value  # a date is in ISO form


class Candidate(NamedTuple):
    written: str  # as the row has it
    readings: tuple[Value | None, ...]  # the likeliest first; None if it may be no such value
    bare: str = ""  # an amount without its currency


class Occurrence(NamedTuple):
    start: int
    candidate: Candidate

    @property
    def end(self) -> int:
        return self.start + len(self.candidate.written)

    @property
    def value(self) -> Value:
        return next(value for value in self.candidate.readings if value is not None)


class Candidates(NamedTuple):
    spellings: dict[str, Candidate]
    text: str  # the row's, with its typed cells after it
    occurrences: list[Occurrence]  # in that text, and in its order
    unread: str | None = None  # what looks like such a value, and cannot be read as one


def separate(cells: Mapping[str, Any]) -> tuple[str, list[TypedCell]]:
    """A row's text, and its typed cells."""
    texts, typed = [], []
    for column, cell in _leaves(cells):
        if (value := _typed_value(cell)) is None:
            texts.append((column, cell_text(cell).replace("\r\n", "\n").strip()))
        elif not cell_text(cell).endswith("%"):
            typed.append(TypedCell(column, cell_text(cell), value))
    return joined(texts), typed


def joined(cells: Iterable[tuple[str, str]]) -> str:
    """With their columns' names, which may say "total", and parted so that no value runs across two."""
    return CELL_BREAK.join(f"{re.sub('_+', ' ', column)}: {text}" for column, text in cells if text)


def find_candidates(field: Field, text: str, typed: list[TypedCell], order: DateOrder | None) -> Candidates:
    if field.type == "date":
        return _dates(field, text, typed, order)
    if field.type == "money":
        return _amounts(field, text, typed)
    found = [Occurrence(match.start(), Candidate(match[0], (match[0],))) for match in _EMAIL.finditer(text)]
    return _candidates(_with_cells(text, typed)[0], found)


def _dates(field: Field, text: str, typed: list[TypedCell], order: DateOrder | None) -> Candidates:
    found = [
        Occurrence(
            date.start,
            Candidate(date.written, tuple(day.isoformat() if day else None for day in date.readings)),
        )
        for date in find_dates(text, order, f"{field.name.replace('_', ' ')} {field.description}")
    ]
    whole, cells = _with_cells(text, typed)
    found += [
        Occurrence(start, Candidate(cell.shown, (cell.value,)))
        for start, cell in cells
        if isinstance(cell.value, str)
    ]
    unread = next((each.written for _, each in found if each.readings == (None,)), None)
    return _candidates(whole, [each for each in found if any(each.candidate.readings)], unread)


def _amounts(field: Field, text: str, typed: list[TypedCell]) -> Candidates:
    words = re.findall(r"[^\W\d_]{3,}", field.name)
    found = [
        Occurrence(amount.start, Candidate(amount.written, tuple(map(_float, amount.readings)), amount.bare))
        for amount in find_amounts(text, words)
    ]
    if not (found or typed) and (alone := re.fullmatch(r"[^\n:]*: (-?\d[\d., ]*)", text)):  # the whole row
        return _amounts(field, f"total: {alone[1]}\n", typed)
    whole, cells = _with_cells(text, typed)
    found += [
        Occurrence(start, Candidate(cell.shown, (cell.value,), cell.shown))
        for start, cell in cells
        if not isinstance(cell.value, str)
        # A whole number may be an id or a count, unless its column or its format says otherwise.
        and (
            cell.value % 1
            or (len(typed) == 1 and not text)
            or find_amounts(joined([(cell.column, cell.shown)]), words)
        )
    ]
    # A model that may not begin with a currency would take its next best guess.
    signs = Counter(signs_in(text)).most_common(2)
    openings = ["", *(sign + gap for sign in ("$", *dict(signs)) for gap in ("", " "))]
    respelt = _by_spelling((opening + each.bare, each) for opening in openings for _, each in found)
    offered = _candidates(whole, found, None if found else names_a_currency(normalised(text)))
    return offered._replace(spellings=respelt | offered.spellings)


def _with_cells(text: str, typed: list[TypedCell]) -> tuple[str, list[tuple[int, TypedCell]]]:
    """A text that has the typed cells too, and where each starts in it."""
    parts, starts, end = [text], [], len(text)
    for cell in typed:
        parts.append(CELL_BREAK + joined([(cell.column, cell.shown)]))
        end += len(parts[-1])
        starts.append((end - len(cell.shown), cell))
    return "".join(parts), starts


def _candidates(text: str, found: list[Occurrence], unread: str | None = None) -> Candidates:
    spellings = _by_spelling((each.written, each) for _, each in found)
    occurrences = [Occurrence(start, spellings[each.written]) for start, each in found]
    return Candidates(spellings, text, sorted(occurrences, key=lambda each: each.start), unread)


def _by_spelling(pairs: Iterable[tuple[str, Candidate]]) -> dict[str, Candidate]:
    """The model's answer does not tell equal spellings apart. Those that are beyond doubt speak for all."""
    alike = defaultdict[str, list[Candidate]](list)
    for spelling, candidate in pairs:
        alike[spelling].append(candidate)
    merged = {}
    for spelling, candidates in alike.items():
        chosen = [each for each in candidates if len(each.readings) == 1] or candidates
        readings = dict.fromkeys(value for each in chosen for value in each.readings)
        merged[spelling] = chosen[0]._replace(readings=tuple(readings))
    return merged


def _leaves(cells: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A cell of JSON may hold objects and lists."""
    pending = list(cells.items())[::-1]
    while pending:
        column, cell = pending.pop()
        if isinstance(cell, dict):
            pending += [(f"{column} {name}", member) for name, member in cell.items()][::-1]
        elif isinstance(cell, list | tuple):
            pending += [(column, item) for item in cell][::-1]
        else:
            yield column, cell


def _typed_value(cell: object) -> Value | None:
    match cell:
        case Formatted():
            return _typed_value(cell.value)
        case datetime.date():
            return cell.isoformat()[:10]
        case int() | float() | Decimal() if not isinstance(cell, bool):
            return number if math.isfinite(number := float(Decimal(cell))) else None
    return None


def _float(value: Decimal | None) -> float | None:
    return None if value is None else float(value) + 0.0  # which makes -0.0 plain zero
