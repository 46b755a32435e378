"""From a cell in which a user gives a right answer to the value that the output would have."""

import json
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from byheart.decoding.grammar.schema_validation import CompiledSchema, Validator
from byheart.errors import RequestError
from byheart.tables.table import Formatted, cell_text, fold
from byheart.tasks import schemas
from byheart.tasks.extraction import FieldsTask, as_json
from byheart.tasks.fields import Field
from byheart.tasks.grounded import GroundedTask, records_in
from byheart.tasks.grounding.amounts import may_be_thousands, whole_amount
from byheart.tasks.grounding.dates import DateOrder, dates_in_value
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.prompted import PromptTask
from byheart.tasks.stored.retyping import is_retyped

_SECONDS_TO_CHECK = 1.0  # for one value; only a pattern that backtracks without end takes so long


def read_answer(task: PromptTask, name: str, cell: object, order: DateOrder | None = None) -> Any:
    """Raises if the task could not give that answer, or if the cell can be read in more than one way."""
    text = cell_text(cell).strip()
    if isinstance(task, LabelsTask):
        # Whoever types the label 02 into a spreadsheet gets 2.
        meant = [] if text in task.labels else [label for label in task.labels if is_retyped(label, cell)]
        return task.read(meant[0] if len(meant) == 1 else cell)
    if not isinstance(task, FieldsTask):
        return text
    field = _grounded(task).get(name)
    if field and field.members:
        return [
            {
                member.name: _value(member.name, record[member.name], member.schema(), member, {}, order)
                for member in field.members
            }
            for record in records_in(field, cell)
        ]
    return _value(
        name, cell, schemas.properties(task.schema).get(name, task.schema), field, task.schema, order
    )


def _value(
    name: str,
    cell: object,
    member: Any,
    field: Field | None,
    schema: Mapping[str, Any],
    order: DateOrder | None,
) -> Any:
    """`member` is its part of the `schema`."""
    if not (text := cell_text(cell).strip()):
        return None
    kind, type = schemas.kind_of(member), field.type if field and field.is_grounded else None
    value: object
    if type == "date":
        return _date(name, text, order)
    if type == "money" or kind in ("integer", "number"):
        number = _number(name, cell)
        value = int(number) if kind == "integer" and number == int(number) else float(number)
        if type:
            return value
    else:
        choices = member.get("enum") if isinstance(member, dict) else None
        alike = [choice for choice in choices or () if fold(cell_text(choice)) == fold(text)]
        value = alike[0] if len(alike) == 1 else as_json(cell, kind)
    if not type and not _fits(value, member, schema):
        raise RequestError(f"its {name} is {text[:80]!r}, which does not fit {json.dumps(member)[:200]}")
    return value


def is_unchanged(
    task: PromptTask, name: str, original: object, cell: object, order: DateOrder | None
) -> bool:
    """Whether a cell still holds our answer, however a spreadsheet has respelt it."""
    if _spaced(cell) == _spaced(original):
        return True
    if isinstance(original, str) and name not in date_fields(task) and is_retyped(original, cell):
        return True
    return bool(_spaced(cell)) and read_answer(task, name, cell, order) == original


def date_fields(task: PromptTask) -> set[str]:
    return {name for name, field in _grounded(task).items() if field.type == "date"}


def _fits(value: object, member: Any, schema: Mapping[str, Any]) -> bool:
    validator = _validator(json.dumps(schema), threading.get_ident())
    validator.deadline = time.thread_time() + _SECONDS_TO_CHECK
    with suppress(TimeoutError):
        return validator.is_valid(value, member)
    return False


@lru_cache(maxsize=8)  # each row of a table needs the same
def _validator(schema: str, thread: int) -> Validator:
    return Validator(CompiledSchema(schema))


def _grounded(task: PromptTask) -> dict[str, Field]:
    return {field.name: field for field in task.grounded} if isinstance(task, GroundedTask) else {}


def _date(name: str, text: str, order: DateOrder | None) -> str:
    days = [day for date in dates_in_value(text, order) for day in date.readings]
    if not any(days):
        raise RequestError(f"its {name} is {text[:80]!r}, which is no date")
    if len(days) > 1:
        readings = " or ".join(map(str, filter(None, days)))
        raise RequestError(
            f"its {name} {text!r} may be {readings}; write it as YYYY-MM-DD, or give --date-order"
        )
    return str(days[0])


def _number(name: str, cell: object) -> Decimal:
    text = cell_text(cell.value if isinstance(cell, Formatted) else cell).strip()
    if re.fullmatch(r"-?\d{1,30}(\.\d+)?", text) and not (isinstance(cell, str) and may_be_thousands(text)):
        return Decimal(text)
    amount = whole_amount(text)
    numbers = [number for number in amount.readings if number is not None] if amount else []
    if not numbers:
        raise RequestError(f"its {name} is {text[:80]!r}, which is no number")
    if len(numbers) > 1:
        readings = " or ".join(f"{number.normalize():f}" for number in numbers)
        raise RequestError(f"its {name} {text!r} may be {readings}; write the one that you mean")
    return numbers[0]


def _spaced(value: object) -> str:
    return " ".join(cell_text(value).split())
