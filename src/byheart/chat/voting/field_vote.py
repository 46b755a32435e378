"""A vote on JSON answers, field by field. Nested objects have fields too; an array is one value."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

_JSON = re.compile(r"(\s*(?:```(?:json)?\s*)?)([{\[].*[}\]])(\s*(?:```\s*)?)", re.DOTALL)
_MAX_DEPTH = 64


@dataclass(frozen=True)
class _Number:
    """Equal by value, and written as it was: a float would turn 1.50 into 1.5, and 1 equals True."""

    value: Decimal
    spelling: str = field(compare=False)


class JsonAnswer(NamedTuple):
    before: str  # space, or a code fence
    value: Any
    after: str
    fields: frozenset[Hashable]  # (path, value) of each


class FieldVote(NamedTuple):
    closest: int  # the answer that agrees with most of the winning fields
    merged: str | None  # the winning fields as a text, unless the closest answer has them all
    support: int  # the votes for the field that won by the fewest


def parse_json_answer(text: str) -> JsonAnswer | None:
    """None unless the text is one object or array, bare or in a code fence."""
    if not (parts := _JSON.fullmatch(text)):
        return None
    try:
        value = json.loads(parts[2], parse_int=_number, parse_float=_number)
        return JsonAnswer(parts[1], value, parts[3], _fields(value))
    except (ValueError, ArithmeticError, RecursionError):
        return None


def vote_on_fields(answers: Sequence[JsonAnswer]) -> FieldVote:
    # A tied field goes to the answer that agrees most with the rest, and then to the first. So a
    # free-text reason, on which no two agree, comes from an answer that reached the winning result.
    votes = Counter(entry for answer in answers for entry in answer.fields)
    ranked = sorted(answers, key=lambda answer: -sum(votes[entry] - 1 for entry in answer.fields))
    value, support = _merge([answer.value for answer in ranked])
    winners = _fields(value)
    closest = min(range(len(answers)), key=lambda index: len(answers[index].fields ^ winners))
    before, _, after, fields = answers[closest]
    return FieldVote(closest, None if fields == winners else before + _write(value) + after, support)


def _merge(values: list[Any]) -> tuple[Any, int]:
    """The winning value, and the votes for its weakest part. Ties go to the first."""
    objects = [value for value in values if isinstance(value, dict)]
    kinds = [dict if isinstance(value, dict) else _comparable(value, 0) for value in values]
    ((kind, support),) = Counter(kinds).most_common(1)
    if kind is not dict:
        return values[kinds.index(kind)], support
    merged = {}
    for name in _names_in_order(objects):
        present = [each[name] for each in objects if name in each]
        absent = len(objects) - len(present)
        if len(present) > absent or (len(present) == absent and name in objects[0]):
            merged[name], votes = _merge(present)
        else:
            votes = absent
        support = min(support, votes)
    return merged, support


def _names_in_order(objects: list[dict[str, Any]]) -> list[str]:
    """A name that only some have goes after its predecessor there, because a schema fixes the order."""
    following: dict[str | None, str | None] = {None: None}  # a linked list that starts and ends at None
    for each in objects:
        previous = None
        for name in each:
            if name not in following:
                following[name], following[previous] = following[previous], name
            previous = name
    names, next_name = [], following[None]
    while next_name is not None:
        names.append(next_name)
        next_name = following[next_name]
    return names


def _fields(value: Any, path: tuple[str, ...] = ()) -> frozenset[Hashable]:
    if isinstance(value, dict) and value and len(path) < _MAX_DEPTH:
        return frozenset().union(*(_fields(member, (*path, name)) for name, member in value.items()))
    return frozenset([(path, _comparable(value, len(path)))])


def _comparable(value: Any, depth: int) -> Hashable:
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply to vote on")
    if isinstance(value, dict):
        return frozenset((name, _comparable(member, depth + 1)) for name, member in value.items())
    return tuple(_comparable(item, depth + 1) for item in value) if isinstance(value, list) else value


def _number(spelling: str) -> _Number:
    return _Number(Decimal(spelling), spelling)


def _write(value: Any) -> str:
    """With the spacing that a schema's grammar demands."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_write(name)}: {_write(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_write, value)) + "]"
    return value.spelling if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
