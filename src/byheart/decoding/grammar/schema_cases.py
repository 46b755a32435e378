"""Reads a JSON schema as plain alternatives, for grammars of values that are not written as JSON."""

import json
from typing import Any, get_args

from byheart.decoding.grammar.json_cursor import Kind, json_type_of
from byheart.decoding.grammar.schema import prepare_schema, target, unusable_schema
from byheart.decoding.grammar.schema_widening import widen_schema

Case = dict[str, Any]  # a schema of one type, with only the keywords below, or an enum

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": _BOUNDS,
    "integer": _BOUNDS,
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "object": ("properties", "required", "additionalProperties"),
}
_UNSAID = ("minProperties", "maxProperties", "patternProperties", "additionalItems")
_MOST_PAIRS = 50_000  # of cases that are combined, in one schema


class SchemaCases:
    """The cases allow all that the schema does. Unless `is_exact`, they allow more."""

    def __init__(self, schema: object) -> None:
        self.root = prepare_schema(json.dumps(schema))
        self.is_exact = not widen_schema(self.root)
        self._known: dict[str, list[Case]] = {}
        self._pairs = 0

    def of(self, schema: Any) -> list[Case]:
        """`schema` is `root` or a part of it."""
        if (key := json.dumps(schema)) not in self._known:
            self._known[key] = [] if schema is False else self._expand({} if schema is True else schema)
        return self._known[key]

    def _expand(self, schema: dict[str, Any]) -> list[Case]:
        types = schema.get("type", get_args(Kind))
        own = [self._own_case(schema, kind) for kind in ([types] if isinstance(types, str) else types)]
        cases = [case for case in own if case.get("enum") != []]
        choices = [[part] for part in schema.get("allOf", ())]
        choices += [schema[word] for word in ("anyOf", "oneOf") if word in schema]
        if "$ref" in schema and (referred := target(self.root, schema["$ref"])) is not None:
            choices.append([referred])
        elif "$ref" in schema:
            self.is_exact = False
        for options in choices:
            others = [case for option in options for case in self.of(option)]
            self._pairs += len(cases) * len(others)
            if self._pairs > _MOST_PAIRS:
                raise unusable_schema("anyOf, allOf and $ref multiply into too many cases")
            cases = [both for case in cases for other in others if (both := self._both(case, other))]
        return cases

    def _own_case(self, schema: dict[str, Any], kind: str) -> Case:
        case = {"type": kind} | {word: schema[word] for word in _KEYWORDS.get(kind, ()) if word in schema}
        if "const" in schema or "enum" in schema:
            values = [schema["const"]] if "const" in schema else schema["enum"]
            case["enum"] = [value for value in values if has_type(value, kind)]
        if isinstance(case.get("items"), list):  # a tuple, as older drafts have it
            case["prefixItems"], case["items"] = case["items"], schema.get("additionalItems", True)
        if kind == "object" and schema.get("patternProperties"):
            values = [*schema["patternProperties"].values(), schema.get("additionalProperties", True)]
            case["additionalProperties"] = {"anyOf": values}
        self.is_exact &= schema.keys().isdisjoint(_UNSAID) and not ("const" in schema and "enum" in schema)
        return case

    def _both(self, case: Case, other: Case) -> Case | None:
        types = {case["type"], other["type"]}
        if len(types) > 1 and types != {"integer", "number"}:
            return None
        both = other | case | {"type": min(types)}
        for word in (word for word in case if word in other and word != "type"):
            ours, theirs = case[word], other[word]
            if word == "enum":
                both[word] = [value for value in ours if value in theirs]
            elif word == "required":
                both[word] = [*ours, *theirs]
            elif word == "properties":
                shared = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
                both[word] = ours | theirs | shared
            else:
                self.is_exact &= ours == theirs
        # Each of these keywords speaks only of what its own schema does not list.
        for rest, listed in (("additionalProperties", "properties"), ("items", "prefixItems")):
            self.is_exact &= not ((rest in case and listed in other) or (rest in other and listed in case))
        if "enum" in both:
            both["enum"] = [value for value in both["enum"] if has_type(value, both["type"])]
        return None if both.get("enum") == [] else both


def has_type(value: object, kind: str) -> bool:
    actual = json_type_of(json.dumps(value).encode())
    if kind == "integer" and actual == "number":
        return not isinstance(value, float) or value.is_integer()
    return actual == kind
