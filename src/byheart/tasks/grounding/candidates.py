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


class Candidates(NamedTuple):
    spellings: dict[str, Candidate]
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
    return "\n|\n".join(f"{re.sub('_+', ' ', column)}: {text}" for column, text in cells if text)


def find_candidates(field: Field, text: str, typed: list[TypedCell], order: DateOrder | None) -> Candidates:
    if field.type == "date":
        return _dates(field, text, typed, order)
    if field.type == "money":
        return _amounts(field, text, typed)
    return Candidates({address: Candidate(address, (address,)) for address in _EMAIL.findall(text)})


def _dates(field: Field, text: str, typed: list[TypedCell], order: DateOrder | None) -> Candidates:
    found = [
        Candidate(date.written, tuple(day.isoformat() if day else None for day in date.readings))
        for date in find_dates(text, order, f"{field.name.replace('_', ' ')} {field.description}")
    ]
    found += [Candidate(cell.shown, (cell.value,)) for cell in typed if isinstance(cell.value, str)]
    unread = next((each.written for each in found if each.readings == (None,)), None)
    return Candidates(_by_spelling((each.written, each) for each in found if any(each.readings)), unread)


def _amounts(field: Field, text: str, typed: list[TypedCell]) -> Candidates:
    words = re.findall(r"[^\W\d_]{3,}", field.name)
    found = [
        Candidate(amount.written, tuple(map(_float, amount.readings)), amount.bare)
        for amount in find_amounts(text, words)
    ]
    if not (found or typed) and (alone := re.fullmatch(r"[^\n:]*: (-?\d[\d., ]*)", text)):  # the whole row
        return _amounts(field, f"total: {alone[1]}\n", typed)
    numbers = [cell for cell in typed if not isinstance(cell.value, str)]
    found += [
        Candidate(cell.shown, (cell.value,), cell.shown)
        for cell in numbers
        # A whole number may be an id or a count, unless its column or its format says otherwise.
        if float(cell.value) % 1
        or (len(typed) == 1 and not text)
        or find_amounts(joined([(cell.column, cell.shown)]), words)
    ]
    # A model that may not begin with a currency would take its next best guess.
    signs = Counter(signs_in(text)).most_common(2)
    openings = ["", *(sign + gap for sign in ("$", *dict(signs)) for gap in ("", " "))]
    respelt = _by_spelling((opening + each.bare, each) for opening in openings for each in found)
    spellings = respelt | _by_spelling((each.written, each) for each in found)
    return Candidates(spellings, None if found else names_a_currency(normalised(text)))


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
