"""Validates values against a caller's JSON schema, within a time limit and without the network."""

import json
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from referencing import Registry

from byheart.decoding.grammar.patterns import Pattern, compiled_size
from byheart.decoding.grammar.schema import subschemas, unusable_schema
from byheart.decoding.grammar.schema_widening import TEXT_FORM
from byheart.decoding.grammar.text_forms import TextReader, compile_text_form

MAX_PATTERN_SIZE = 20_000  # characters of one schema's patterns, with their repeats written out

_Errors = Iterator[ValidationError]


class CompiledSchema:
    """Immutable, so requests and threads share it."""

    def __init__(self, text: str) -> None:
        self.root: dict[str, Any] = json.loads(text)
        schemas = [schema for _, schema in subschemas(self.root, in_conditions=True)]
        patterns, self.forms = set(), {}
        for schema in schemas:
            schema.pop("$schema", None)  # jsonschema would go back to its own validator for that draft
            for word in ("exclusiveMinimum", "exclusiveMaximum"):
                if isinstance(schema.get(word), bool) and schema.pop(word):  # as draft 4 has them
                    bound = word.removeprefix("exclusive").lower()
                    schema |= {word: schema[bound]} if bound in schema else {}
            if isinstance(schema.get("pattern"), str):
                patterns.add(schema["pattern"])
            if isinstance(schema.get("patternProperties"), dict):
                patterns.update(schema["patternProperties"])
            if TEXT_FORM in schema:
                self.forms[id(schema)] = compile_text_form(schema[TEXT_FORM])
        # jsonschema would match those patterns itself, with no limit on the time.
        if {"unevaluatedProperties", "patternProperties"} <= {word for schema in schemas for word in schema}:
            raise unusable_schema("unevaluatedProperties cannot be combined with patternProperties")
        if sum(map(compiled_size, patterns)) > MAX_PATTERN_SIZE:
            raise unusable_schema(f"its patterns have over {MAX_PATTERN_SIZE:,} characters, counting repeats")
        self.patterns = {pattern: Pattern(pattern) for pattern in patterns}


class Validator:
    """For one answer. Past `deadline`, on the thread's CPU clock, it raises TimeoutError."""

    def __init__(self, schema: CompiledSchema) -> None:
        self.schema = schema
        self.deadline = 0.0
        self._readers = {key: TextReader(form) for key, form in schema.forms.items()}
        keywords = {
            **Draft202012Validator.VALIDATORS,
            **{word: Draft7Validator.VALIDATORS[word] for word in ("additionalItems", "dependencies")},
            "items": _items,
            "multipleOf": _multiple_of,
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            TEXT_FORM: self._text_form,
        }
        timed = extend(Draft202012Validator, {word: self._timed(check) for word, check in keywords.items()})
        self._validator = timed(schema.root, registry=Registry())  # an empty one fetches nothing

    def seconds_left(self) -> float:
        if (seconds := self.deadline - time.thread_time()) <= 0:
            raise TimeoutError
        return seconds

    def text_rules(self, subschema: dict[str, Any]) -> tuple[TextReader | None, Pattern | None]:
        return self._readers.get(id(subschema)), self.schema.patterns.get(subschema.get("pattern", ""))

    def is_valid(self, value: Any, subschema: dict[str, Any]) -> bool:
        return bool(self._validator.evolve(schema=subschema).is_valid(value))

    def fault(self, value: Any) -> str | None:
        error = best_match(self._validator.iter_errors(value))
        return None if error is None else f"{error.validator} fails at {error.json_path[:200]}"

    def _timed(self, check: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            self.seconds_left()
            return check(*arguments)

        return timed

    def matches(self, pattern: str, text: str) -> bool:
        return self.schema.patterns[pattern].matches(text, self.seconds_left())

    def _pattern(self, validator: Any, pattern: str, value: Any, schema: Any) -> _Errors:
        if isinstance(value, str) and not self.matches(pattern, value):
            yield ValidationError("it does not match")

    def _pattern_properties(self, validator: Any, patterns: Any, value: Any, schema: Any) -> _Errors:
        for name in value if isinstance(value, dict) else ():
            for pattern, subschema in patterns.items():
                if self.matches(pattern, name):
                    yield from validator.descend(value[name], subschema, path=name)

    def _additional_properties(self, validator: Any, subschema: Any, value: Any, schema: Any) -> _Errors:
        listed, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
        for name in value if isinstance(value, dict) else ():
            if name not in listed and not any(self.matches(pattern, name) for pattern in patterns):
                yield from validator.descend(value[name], subschema, path=name)

    def _text_form(self, validator: Any, form: Any, value: Any, schema: Any) -> _Errors:
        if isinstance(value, str) and not self._readers[id(schema)].accepts(value.encode(), whole=True):
            yield ValidationError("it does not follow the grammar")


def _items(validator: Any, items: Any, value: Any, schema: Any) -> Any:
    draft = Draft7Validator if isinstance(items, list) else Draft202012Validator
    return draft.VALIDATORS["items"](validator, items, value, schema)


def _multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> _Errors:
    """In decimal, as the grammar has it. In floats, 0.07 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("it is no multiple")
