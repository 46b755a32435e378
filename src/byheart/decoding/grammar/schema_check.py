"""Holds a JSON text, as it is written, to the parts of its schema that its grammar cannot say.

Strings, numbers and the items of a set are judged at once, while the model can still write others.
Everything else is validated at the end.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from byheart.decoding.grammar.json_cursor import Closed, Cursor, JsonFrame, Kind, json_type_of
from byheart.decoding.grammar.schema import target
from byheart.decoding.grammar.schema_validation import Validator

Schema = dict[str, Any]

_SCALAR_RULES = ("not", "if", "oneOf")
_OPEN_STRING = re.compile(r'"((?:[^\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)(.*)', re.DOTALL)
_ESCAPED = {json.dumps(character)[1:-1]: character for character in ['"', "\\", *map(chr, range(32))]}
_HALF_A_CHARACTER = "".join(map(chr, range(0xDC80, 0xDD00)))  # as `surrogateescape` decodes its bytes


class SchemaCheck:
    def __init__(self, validator: Validator) -> None:
        self.validator = validator
        self._root = validator.schema.root

    def after(self, cursor: Cursor, data: bytes) -> Cursor | None:
        """None if no valid document starts so."""
        cursor, closed = cursor.after(data)
        if not all(map(self._may_close, closed)):
            return None
        if (text := _open_scalar(cursor)).startswith(b'"') and self._has_rule(cursor.frames, "string"):
            return cursor if any(self._may_start(cursor.frames, start) for start in _readings(text)) else None
        return cursor

    def is_under_rule(self, cursor: Cursor) -> bool:
        """Whether the open string or number may be refused when it ends."""
        return bool(text := _open_scalar(cursor)) and self._has_rule(cursor.frames, json_type_of(text))

    def is_repeating(self, cursor: Cursor) -> bool:
        """Whether an item of a set is due, or is so far the same as an earlier one."""
        for depth, frame in enumerate(cursor.frames):
            if frame.kind == "array" and frame.values and self._is_set(cursor.frames[:depth]):
                start = cursor.open_value(depth + 1)
                is_due = start or cursor.text.rstrip().endswith(b",")
                if is_due and any(item.startswith(start) for item in frame.values):
                    return True
        return False

    def _may_close(self, closed: Closed) -> bool:
        frames, text = closed
        if frames and frames[-1].awaits_name:
            return json.loads(text) not in frames[-1].names or self._permits(
                frames[:-1], "object", lambda schema: "minProperties" not in schema
            )
        kind = json_type_of(text)
        if frames and frames[-1].kind == "array" and self._is_set(frames[:-1]):
            items = frames[-1].values
            # Only a string has but one spelling.
            if text in items or (kind != "string" and _same(text) in map(_same, items)):
                return False
        if kind in ("object", "array") or not self._has_rule(frames, kind):
            return True
        value = json.loads(text)
        return self._permits(frames, kind, lambda schema: self.validator.is_valid(value, schema))

    def _may_start(self, frames: tuple[JsonFrame, ...], start: str) -> bool:
        whole_characters = start.rstrip(_HALF_A_CHARACTER)

        def fits(schema: Schema) -> bool:
            reader, pattern = self.validator.text_rules(schema)
            if reader and not reader.accepts(start.encode(errors="surrogateescape"), whole=False):
                return False
            return not pattern or pattern.may_match_after(whole_characters, self.validator.seconds_left())

        return self._permits(frames, "string", fits)

    def _is_set(self, frames: tuple[JsonFrame, ...]) -> bool:
        return not self._permits(frames, "array", lambda schema: not schema.get("uniqueItems"))

    def _has_rule(self, frames: tuple[JsonFrame, ...], kind: Kind) -> bool:
        def is_plain(schema: Schema) -> bool:
            reader, pattern = self.validator.text_rules(schema)
            has_text_rule = reader or (pattern and not pattern.is_in_grammar)
            return schema.keys().isdisjoint(_SCALAR_RULES) and not (kind == "string" and has_text_rule)

        return not self._permits(frames, kind, is_plain)

    def _permits(self, frames: tuple[JsonFrame, ...], kind: Kind, test: Callable[[Schema], bool]) -> bool:
        """Whether the choices on the way to this place leave one in which all its schemas pass the test."""
        known: dict[tuple[int, int], bool] = {}

        def holds(schema: Any, depth: int) -> bool:
            if not isinstance(schema, dict):
                return schema is not False
            if (key := (id(schema), depth)) not in known:
                known[key] = True  # a schema that refers to itself adds nothing
                known[key] = holds_itself(schema, depth) and holds_through_others(schema, depth)
            return known[key]

        def holds_itself(schema: Schema, depth: int) -> bool:
            if depth == len(frames):
                return _admits(schema, kind) and test(schema)
            frame = frames[depth]
            return _agrees(schema, frame) and all(
                holds(inner, depth + 1) for inner in self._inner_schemas(schema, frame)
            )

        def holds_through_others(schema: Schema, depth: int) -> bool:
            required = [*schema.get("allOf", ()), target(self._root, schema.get("$ref"))]
            return all(holds(other, depth) for other in required) and all(
                any(holds(choice, depth) for choice in schema[word])
                for word in ("anyOf", "oneOf")
                if word in schema
            )

        self.validator.seconds_left()
        return holds(self._root, 0)

    def _inner_schemas(self, schema: Schema, frame: JsonFrame) -> list[Any]:
        """Those for the value that is open in the frame."""
        if frame.kind == "array":
            first, rest = schema.get("prefixItems", ()), schema.get("items")
            if isinstance(rest, list):  # as before the draft of 2020
                first, rest = rest, schema.get("additionalItems")
            return [first[len(frame.values)] if len(frame.values) < len(first) else rest]
        name, by_pattern = frame.names[-1], schema.get("patternProperties", {})
        found = [inner for pattern, inner in by_pattern.items() if self.validator.matches(pattern, name)]
        if name in schema.get("properties", ()):
            found.append(schema["properties"][name])
        return found or [schema.get("additionalProperties")]


def _open_scalar(cursor: Cursor) -> bytes:
    is_name = cursor.frames and cursor.frames[-1].awaits_name
    return b"" if is_name else cursor.open_value(len(cursor.frames))


def _readings(text: bytes) -> list[str]:
    """What an open string holds so far. If it ends inside an escape, each way to end that gives a reading."""
    parts = _OPEN_STRING.fullmatch(text.decode(errors="surrogateescape"))
    assert parts is not None
    start, begun = json.loads(f'"{parts[1]}"'), parts[2].lower()
    if not begun:
        return [start]
    return [start + character for escape, character in _ESCAPED.items() if escape.startswith(begun)]


def _admits(schema: Schema, kind: Kind) -> bool:
    types = schema.get("type", kind)
    names = [types] if isinstance(types, str) else types
    return kind in names or (kind == "number" and "integer" in names)


def _agrees(schema: Schema, frame: JsonFrame) -> bool:
    """Whether the schema can be the frame's, going by its type and by the tags that tell choices apart."""
    listed = schema.get("properties", {})
    for name, text in zip(frame.names, frame.values, strict=False):
        if isinstance(member := listed.get(name), dict) and json_type_of(text) == "string":
            choices = [member["const"]] if "const" in member else member.get("enum")
            if choices is not None and json.loads(text) not in choices:
                return False
    return _admits(schema, frame.kind)


def _same(text: bytes) -> str:
    """One spelling for equal values, such as 1 and 1.0."""
    return json.dumps(json.loads(text, parse_float=_number), sort_keys=True)


def _number(spelling: str) -> float:
    return int(value) if (value := float(spelling)).is_integer() else value
