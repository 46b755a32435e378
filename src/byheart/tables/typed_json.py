"""A row as JSON that gives back each cell with its type, since a date is no text to a task or a workbook."""

import base64
import datetime
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from byheart.tables.table import Formatted, Row, cell_text

# A cell that JSON has no type for is written {"KIND": content}. So is an object, which could pass for one.
_DECODERS: dict[str, Callable[[Any], object]] = {
    "formatted": lambda pair: Formatted(*pair),
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "duration": lambda parts: datetime.timedelta(*parts),
    "decimal": Decimal,
    "bytes": base64.b64decode,
    "object": lambda members: {name: _decoded(member) for name, member in members.items()},
}


def encode_row(row: Row) -> str:
    return json.dumps({name: _encoded(cell) for name, cell in row.items()}, separators=(",", ":"))


def decode_row(text: str) -> Row:
    return {name: _decoded(cell) for name, cell in json.loads(text).items()}


def _encoded(cell: object) -> object:
    match cell:
        case Formatted():
            return {"formatted": [str(cell), cell.value]}
        case None | str() | int() | float():
            return cell
        case datetime.datetime():
            return {"datetime": cell.isoformat()}
        case datetime.date():
            return {"date": cell.isoformat()}
        case datetime.time():
            return {"time": cell.isoformat()}
        case datetime.timedelta():
            return {"duration": [cell.days, cell.seconds, cell.microseconds]}
        case Decimal():
            return {"decimal": str(cell)}
        case bytes():
            return {"bytes": base64.b64encode(cell).decode()}
        case dict():
            return {"object": {name: _encoded(member) for name, member in cell.items()}}
        case list() | tuple():
            return list(map(_encoded, cell))
    return cell_text(cell)


def _decoded(cell: object) -> object:
    if isinstance(cell, dict):
        ((kind, content),) = cell.items()
        return _DECODERS[kind](content)
    return list(map(_decoded, cell)) if isinstance(cell, list) else cell
