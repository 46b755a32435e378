"""The JSON of requests and replies."""

import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json

from byheart.chat.validation import validate
from byheart.errors import RequestError

Body = Mapping[str, Any]
Json = dict[str, Any]
M = TypeVar("M", bound=BaseModel)

_PARSER_DEPTH = 200  # the parser's own limit


def parse_body(raw: bytes | bytearray) -> Json:
    try:
        body = from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise RequestError(f"the body's JSON nests deeper than the limit of {_PARSER_DEPTH}") from None
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise RequestError("the body must be a JSON object")
    return body


def read_as(fields: type[M], value: object, *, name: str = "") -> M:
    """An error names the field at fault. `name` is the value's own, where it is only a part of the body."""
    return validate(TypeAdapter(fields), value, name=name)


def encode_json(reply: Json) -> bytes:
    return json.dumps(reply, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def list_page(objects: Iterable[Json], limit: int) -> Json:
    found = list(itertools.islice(objects, limit + 1))
    data = found[:limit]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
        "has_more": len(found) > limit,
    }
