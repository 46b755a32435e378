"""What a JSON schema says of its fields: their columns, and the words that show them to the model."""

import json
from collections.abc import Mapping
from typing import Any

from byheart.errors import RequestError
from byheart.tables.table import Kind

_KINDS: dict[str, Kind] = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}
_PLAIN = {"type", "enum", "description", "title", "default"}
_SHAPING = {"type", "properties", "items", "enum", "const", "pattern", "anyOf", "oneOf", "allOf", "$ref"}


def unwrapped(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Takes it out of OpenAI's wrappers, and allows no keys that would get no column."""
    for wrapper in ("json_schema", "schema"):
        if isinstance(schema.get(wrapper), dict):
            schema = schema[wrapper]
    if schema and _SHAPING.isdisjoint(schema):  # such as a sample of the answer, which would limit nothing
        raise RequestError(
            'the schema has no "type" or "properties"; write {"properties": {"NAME": {"type": "string"}}}, '
            "or give fields instead",
            param="schema",
        )
    return {"type": "object", "additionalProperties": False, **schema} if properties(schema) else dict(schema)


def properties(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Empty for a schema whose whole answer goes in one column."""
    found = schema.get("properties")
    return found if isinstance(found, dict) and schema.get("type", "object") == "object" else {}


def kind_of(member: object) -> Kind:
    types = [name for name in _types(member) if name != "null"] if isinstance(member, dict) else []
    return _KINDS.get(types[0]) if len(types) == 1 else None


def means_null(member: object, value: object) -> bool:
    """Small models often open a quote first, and only then find that they have nothing to write."""
    is_free = isinstance(member, dict) and "enum" not in member and may_be_null(member)
    return is_free and isinstance(value, str) and value.strip().lower() in ("", "null", "n/a")


def describe(schema: Mapping[str, Any]) -> str:
    """A grammar only forbids: a model that is not told the fields fills them blindly."""
    if not (members := properties(schema)):
        return f"Reply with JSON that follows this schema: {_json(schema)}"
    lines = [str(schema["description"])] if schema.get("description") else []
    nulls = ", with null for what the text does not give" * any(map(may_be_null, members.values()))
    lines += [f"Reply with a JSON object that has these fields{nulls}:"]
    lines += [_line(name, member if isinstance(member, dict) else {}) for name, member in members.items()]
    lines += [f"{word}: {_json(schema[word])}" for word in ("$defs", "definitions") if word in schema]
    return "\n".join(lines)


def in_words(records: Mapping[str, Any]) -> dict[str, Any]:
    """The schema of a list of objects, for `describe` to show with a line for each of their members."""
    lines = [f"  {_line(name, member)}" for name, member in records["items"]["properties"].items()]
    what = records.get("description") or "one object for each that the text lists, or [] if it lists none"
    return {"type": "array", "description": "\n".join([f"{what}. Each object has these fields:", *lines])}


def _line(name: str, member: dict[str, Any]) -> str:
    if isinstance(member.get("enum"), list):
        what = f"one of {', '.join(map(_json, member['enum']))}"
    else:
        what = " or ".join(_types(member)) or "any value"
    if rest := {word: value for word, value in member.items() if word not in _PLAIN}:
        what = f"{what}, {_json(rest)}" if "type" in member else _json(rest)
    return f"- {name} ({what})" + (f": {member['description']}" if member.get("description") else "")


def _types(member: dict[str, Any]) -> list[str]:
    types = member.get("type", [])
    return list(map(str, types)) if isinstance(types, list) else [str(types)]


def may_be_null(member: object) -> bool:
    if not isinstance(member, dict):
        return False
    choices, options = (
        found if isinstance(found := member.get(word), list) else [] for word in ("enum", "anyOf")
    )
    return "null" in _types(member) or None in choices or any(map(may_be_null, options))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
