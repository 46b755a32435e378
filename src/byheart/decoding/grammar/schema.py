"""Prepares a JSON schema for llguidance.

The checks here cover what llguidance would let through: mistakes that it works around in silence, and
rules that it enforces wrongly.
"""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from byheart.errors import RequestError

MAX_OPTIONAL_PROPERTIES = 1_000  # of one object; the time to compile grows with the square
_EXACT = 2**53  # llguidance holds numbers as doubles

# One line, spaced as models most often write JSON. With no choice of whitespace, keys are forced.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

_LOWER_BOUNDS = ("minimum", "exclusiveMinimum")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum")
_RANGES = [
    *((low, high) for low in _LOWER_BOUNDS for high in _UPPER_BOUNDS),
    *((f"min{what}", f"max{what}") for what in ("Length", "Items", "Properties")),
]
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_NAME_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_CONDITIONS = (
    *("not", "if", "then", "else", "contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
)
_NAME_CONDITIONS = ("dependencies", "dependentSchemas")


def prepare_schema(text: str) -> dict[str, Any]:
    """The schema in `text` with its layout, and with its keys in their order, which is the answer's."""
    root = json.loads(text)
    if not isinstance(root, dict):
        raise RequestError("a JSON schema must be an object")
    for path, schema in subschemas(root):
        if fault := next(_faults(schema), None):
            raise unusable_schema(f"{fault} (at {path!r})")
        _simplify(schema)
    root["x-guidance"] = dict(_LAYOUT)
    return root


def subschemas(root: dict[str, Any], *, in_conditions: bool = False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each schema inside `root`, once, with its path. Those in conditions are no part of a grammar."""
    holding = _HOLD_SCHEMAS + _HOLD_CONDITIONS * in_conditions
    naming = _NAME_SCHEMAS + _NAME_CONDITIONS * in_conditions
    pending: list[tuple[str, Any]] = [("#", root)]
    seen = set()
    while pending:
        path, schema = pending.pop()
        if id(schema) in seen:
            continue
        seen.add(id(schema))
        path = path[-200:]
        if isinstance(schema, list):
            pending += [(f"{path}/{index}", item) for index, item in enumerate(schema)]
        elif isinstance(schema, dict):
            yield path, schema
            pending += [(f"{path}/{word}", schema[word]) for word in holding if word in schema]
            for word in naming:
                if isinstance(named := schema.get(word), dict):
                    pending += [(f"{path}/{word}/{name}", member) for name, member in named.items()]
            if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#/"):
                pending.append((reference, target(root, reference)))


def unusable_schema(cause: str) -> RequestError:
    return RequestError(f"the JSON schema cannot be used: {cause}")


def target(root: dict[str, Any], pointer: object) -> Any:
    """None for anything but a pointer to a part of `root`."""
    if not isinstance(pointer, str) or not (pointer + "/").startswith("#/"):
        return None
    part: Any = root
    try:
        for step in unquote(pointer).split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            part = part[int(name) if isinstance(part, list) else name]
    except (LookupError, TypeError, ValueError):
        return None  # llguidance reports it
    return part


def _faults(schema: dict[str, Any]) -> Iterator[str]:
    # A value of the wrong type is left for llguidance to name.
    numbers = {word: value for word, value in schema.items() if type(value) in (int, float)}
    for low, high in _RANGES:
        if low in numbers and high in numbers and numbers[low] > numbers[high]:
            yield f"{low} ({numbers[low]}) is greater than {high} ({numbers[high]})"
    for word in _LOWER_BOUNDS:
        if numbers.get(word, 0) >= _EXACT:
            yield f"{word} must be below 2^53"
    for word in _UPPER_BOUNDS:
        if numbers.get(word, 0) <= -_EXACT:
            yield f"{word} must be above -2^53"
    if numbers.get("multipleOf", 1) <= 0:
        yield "multipleOf must be greater than 0"

    for word in ("enum", "anyOf", "oneOf", "allOf", "type"):
        if schema.get(word) == []:
            yield f"{word} is empty"
    for word in ("enum", "const"):
        if _holds_inexact_number(schema.get(word)):
            yield f"{word} holds a number beyond 2^53, which would be rounded"

    listed, properties = schema.get("required"), schema.get("properties")
    required = set(map(str, listed)) if isinstance(listed, list) else set()
    if isinstance(properties, dict) and len(properties.keys() - required) > MAX_OPTIONAL_PROPERTIES:
        yield f"properties has more than {MAX_OPTIONAL_PROPERTIES:,} that are not required"
    if "x-guidance" in schema:
        yield "x-guidance is not supported"


def _holds_inexact_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_inexact_number, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > _EXACT


def _simplify(schema: dict[str, Any]) -> None:
    """Reword what schema generators write and llguidance refuses. No invalid answer is let in."""
    if schema.get("uniqueItems") is False:
        del schema["uniqueItems"]
    for word in (*_LOWER_BOUNDS, *_UPPER_BOUNDS):  # such as the range of a 64-bit integer
        if type(schema.get(word)) in (int, float):
            schema[word] = max(-_EXACT, min(schema[word], _EXACT))
