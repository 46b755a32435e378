"""Answers to a schema as dates and exact Decimals, and as a Pydantic class validates them."""

import dataclasses
import datetime
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel, SecretStr, ValidationError
from pydantic.fields import FieldInfo

from byheart.errors import RequestError
from byheart.tables.table import Row, cell_text
from byheart.tasks import schemas
from byheart.tasks.class_schemas import without_gaps
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.fields import Field
from byheart.tasks.grounded import GroundedTask, text_of
from byheart.tasks.grounding.amounts import find_amounts
from byheart.tasks.task import Result

_GROUNDED_TYPES = {"date": datetime.date, "money": Decimal}


class TypedAnswers:
    def __init__(self, plain: FieldsTask, form: type[BaseModel] | None) -> None:
        self._plain, self._form = plain, form
        self._fields = plain.grounded if isinstance(plain, GroundedTask) else ()
        leaves = [leaf for field in self._fields for leaf in field.members or [field]]
        self._amounts = [leaf.name for leaf in leaves if leaf.type == "money"]

    def types(self) -> dict[str, type]:
        """Of the columns whose values JSON has no type for."""
        return {
            each.name: _GROUNDED_TYPES[each.type] for each in self._fields if each.type in _GROUNDED_TYPES
        }

    def read(self, row: Row, result: Result) -> tuple[Result, Row]:
        """The result, which is now a failure if the class refuses it, and the values of its answers."""
        if result.error:
            return result, {}
        values = {name: result.values[name] for name in self._plain.answers() if name in result.values}
        try:
            values = _typed(self._fields, values, self._exact_amounts(row))
            if self._form is None or result.truncated:
                return result, values
            return result, self._validated(self._form, values)
        except RequestError as error:
            return Result(error=str(error)), {}

    def _exact_amounts(self, row: Row) -> dict[float, list[Decimal]]:
        """An answer holds a float, which has lost any digit past the 15th. The row still has them."""
        if not self._amounts:
            return {}
        words = re.findall(r"[^\W\d_]{3,}", " ".join(self._amounts))
        amounts = find_amounts(text_of(self._plain.question(row)), words)
        stored = (row[name] for name in self._plain.template.shown(row))
        exact: dict[float, list[Decimal]] = {}
        for number in dict.fromkeys(
            [*_numbers_in(stored), *(each for one in amounts for each in one.readings)]
        ):
            if number is not None:
                exact.setdefault(float(number), []).append(number)
        return exact

    def _validated(self, form: type[BaseModel], values: Row) -> Row:
        is_whole = not schemas.properties(self._plain.schema)
        given = values.get("answer") if is_whole else values
        try:
            answer = form.model_validate_json(json.dumps(without_gaps(given, form), default=cell_text))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            what = f"{place} {cell_text(fault['input'])[:80]!r}" if place else "the answer"
            cause = fault["msg"].removeprefix("Value error, ")
            raise RequestError(f"{form.__name__} refuses {what}: {cause}") from None
        cells: Row = {"answer": _as_cell(answer)} if is_whole else _as_cell(answer)
        return {name: cells.get(name, values.get(name)) for name in self._plain.answers()}


def _typed(fields: Sequence[Field], values: Row, exact: Mapping[float, list[Decimal]]) -> Row:
    typed = dict(values)
    for field in fields:
        if (value := values.get(field.name)) is None:
            continue
        if field.members:
            typed[field.name] = [_typed(field.members, record, exact) for record in value]
        elif field.type == "date":
            typed[field.name] = datetime.date.fromisoformat(value)
        elif field.type == "money":
            number, *others = exact.get(value) or [Decimal(repr(value))]
            if others:
                raise RequestError(f"{field.name} may be {number:f} or {others[0]:f}, which are too alike")
            typed[field.name] = Decimal(f"{number:f}")
    return typed


def _numbers_in(cells: Iterable[Any]) -> Iterable[Decimal]:
    for cell in cells:
        if isinstance(cell, dict | list | tuple):
            yield from _numbers_in(cell.values() if isinstance(cell, dict) else cell)
        elif type(cell) in (int, Decimal) and Decimal(cell).is_finite():
            yield Decimal(cell)


def _as_cell(value: Any) -> Any:
    """Not `model_dump`, which writes the names and forms meant for output, and leaves some fields out."""
    match value:
        case RootModel():
            return _as_cell(value.root)
        case BaseModel():
            fields = type(value).model_fields.items()
            return {_key(name, field): _of_field(field, getattr(value, name)) for name, field in fields}
        case Enum():
            return value.value
        case SecretStr():
            return value.get_secret_value()
        case dict():
            return {_as_cell(name): _as_cell(each) for name, each in value.items()}
        case list() | tuple():
            return list(map(_as_cell, value))
        case set() | frozenset():
            return sorted(map(_as_cell, value), key=cell_text)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: _as_cell(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def _of_field(field: FieldInfo, value: Any) -> Any:
    """Pydantic leaves a default as it is written, as in `tax: Decimal = 0`."""
    if field.annotation in (Decimal, Decimal | None) and type(value) in (int, float):
        return Decimal(str(value))
    return _as_cell(value)


def _key(name: str, field: FieldInfo) -> str:
    """What the schema calls a field."""
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)
