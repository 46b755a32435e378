"""Schemas that ask for more than a grammar can say."""

import enum
import json
import random
import uuid
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

from byheart.decoding.grammar import checked as grammar_checked
from byheart.errors import RequestError
from tests.decoding.test_grammar import allowed, bytewise, chain, record, smol  # noqa: F401 (fixtures)

DECIMAL = {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}
EMAIL = {"type": "string", "maxLength": 30, "pattern": r"^(?!\.)(?!.*\.\.)[ab.]{0,8}a@[ab]{1,3}\.com$"}
COLOURS = {"type": "array", "items": {"enum": ["red", "rose", "blue"]}, "uniqueItems": True}
SHORT = {"type": "string", "maxLength": 2}


def tagged(tag, value):
    return record(tag={"const": tag}, value=value)


STEERED = {
    "decimal": record(price={"anyOf": [{"type": "null"}, DECIMAL]}, note=SHORT),
    "decimal alone": DECIMAL,
    "email": {"type": "array", "items": EMAIL, "maxItems": 2},
    "password": {"type": "string", "maxLength": 4, "pattern": r"^(?=.*[A-Z])(?=.*\d).{3,}$"},
    "all but one word": record(user={"type": "string", "pattern": "^(?!ab$)[ab]{2}$"}),
    "back-reference": {"type": "string", "pattern": r"^(a|b)-\1$"},
    "set of choices": record(colours=COLOURS | {"minItems": 3}, more=COLOURS),
    "set of numbers": COLOURS | {"items": {"type": "integer", "minimum": 1, "maximum": 11}, "minItems": 9},
    "set of pairs": COLOURS | {"items": record(a={"type": "boolean"}, b={"enum": [1, None]}), "minItems": 4},
    "set of sets": COLOURS | {"items": COLOURS | {"maxItems": 1}},
    "tagged choices": {"anyOf": [tagged("a", DECIMAL), tagged("b", {"const": ""})]},
    "recursive": record(price=DECIMAL, next={"anyOf": [{"type": "null"}, {"$ref": "#"}]})
    | {"$schema": "https://json-schema.org/draft/2020-12/schema"},
    "not": record(n={"type": "integer", "minimum": 0, "maximum": 2, "not": {"const": 0}}),
    "not, alone": {"type": "integer", "minimum": 0, "maximum": 12, "not": {"enum": [0, 1]}},
    "overlapping oneOf": record(n={"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}),
    "names": {"type": "object", "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": COLOURS},
    "any names": {"type": "object", "propertyNames": {"type": "string"}, "maxProperties": 0},
    "two names": {
        "type": "object",
        "propertyNames": {"pattern": "^[ab]{1,9}$"},
        "additionalProperties": {"const": 1},
        "minProperties": 3,
    },
    "nothing": {"type": "array", "maxItems": 2, "items": {"anyOf": [{"not": {}}, SHORT]}},
}


def walk(model, grammar, seed, most=400):
    """A random answer, drawn as the engine draws it."""
    rng, constraint, tokens = random.Random(seed), grammar.start(), []
    closers = [model.tokenizer.encode_exactly(text)[0] for text in '"]}']
    while len(tokens) < most:
        forced = constraint.forced()
        assert all(map(constraint.advance, forced))
        tokens += forced
        while not constraint.complete:
            options, closer = allowed(constraint), rng.choice(closers)
            token = closer if rng.random() < 0.6 and closer in options else int(rng.choice(options))
            if token in model.tokenizer.end_tokens:
                return model.text(tokens)
            if constraint.advance(token):
                tokens.append(token)
                break
        else:
            return model.text(tokens)
    return None


@pytest.mark.parametrize("name", STEERED)
def test_every_walk_ends_in_a_valid_answer(bytewise, smol, name):  # noqa: F811
    for model, walks in ((bytewise, 12), (smol, 2)):
        grammar = model.compile("json_schema", STEERED[name])
        answers = [text for seed in range(walks) if (text := walk(model, grammar, seed))]
        assert len(answers) > walks / 2
        for text in answers:
            jsonschema.Draft202012Validator(STEERED[name]).validate(json.loads(text))


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (STEERED["tagged choices"], '{"tag": "b", "value": ""}'),
        ({"anyOf": [DECIMAL, SHORT]}, '"+"'),
        ({"anyOf": [COLOURS, {"type": "array", "maxItems": 2}]}, '["red", "red"]'),
        ({"type": "string", "pattern": r"^(?!admin$)\w+$"}, '"administrator"'),
        ({"type": "string", "pattern": r"^(?!x)\"é\n$"}, r'"\"é\n"'),
        (COLOURS | {"items": {"multipleOf": 0.01}}, '[0.07, true, 1, "1", [1]]'),
        (COLOURS | {"items": [{"type": "number", "minimum": 0, "exclusiveMinimum": True}]}, "[0.5, 0]"),
    ],
)
def test_no_valid_answer_is_refused(bytewise, schema, text):  # noqa: F811
    assert bytewise.accepts(bytewise.compile("json_schema", schema), text)


def test_equal_values_in_another_spelling_are_not_unique(bytewise):  # noqa: F811
    grammar = bytewise.compile("json_schema", {"type": "array", "uniqueItems": True})
    assert not bytewise.accepts(grammar, "[1, 1.0]")
    assert not bytewise.accepts(grammar, '[{"a": 1, "b": 2}, {"b": 2, "a": 1}]')


class Colour(enum.Enum):
    RED = "red"
    ROSE = "rose"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize(
    "annotation",
    [
        set[Colour],
        frozenset[bool],
        dict[Colour, bool],
        dict[uuid.UUID, bool],
        dict[Annotated[str, pydantic.Field(min_length=2, max_length=3)], bool],
        bytes,
        Path,
        pydantic.UUID4,
        pydantic.SecretStr,
        pydantic.IPvAnyAddress,
        Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
    ],
    ids=lambda annotation: str(annotation)[-30:],
)
def test_pydantic_takes_the_answers_to_its_own_schemas(bytewise, annotation):  # noqa: F811
    adapter = pydantic.TypeAdapter(annotation)
    grammar = bytewise.compile("json_schema", adapter.json_schema())
    answers = [text for seed in range(6) if (text := walk(bytewise, grammar, seed))]
    assert answers
    for text in answers:
        adapter.validate_json(text)


@pytest.mark.parametrize(
    ("rule", "good", "bad", "named"),
    [
        ({"contains": {"const": 1}}, "[2, 1]", "[2]", "contains"),
        ({"dependentRequired": {"a": ["b"]}}, '{"a": 1, "b": 1}', '{"a": 1}', "dependentRequired"),
        ({"if": {"required": ["a"]}, "then": {"required": ["b"]}}, '{"b": 1}', '{"a": 1}', "required"),
        ({"properties": {"a": {}}, "maxProperties": 1}, '{"a": 1}', '{"a": 1, "b": 1}', "maxProperties"),
    ],
)
def test_any_other_rule_is_checked_at_the_end(bytewise, rule, good, bad, named):  # noqa: F811
    grammar = bytewise.compile("json_schema", rule)
    assert bytewise.accepts(grammar, good)
    with pytest.raises(RequestError, match=f"breaks the JSON schema: {named}") as refusal:
        bytewise.accepts(grammar, bad)
    assert refusal.value.code == "schema_violation"


def test_a_set_that_cannot_be_filled_is_an_error(bytewise):  # noqa: F811
    with pytest.raises(RequestError, match="breaks the JSON schema"):
        walk(bytewise, bytewise.compile("json_schema", COLOURS | {"minItems": 4}), 0)


@pytest.mark.parametrize(
    ("schema", "text", "cause"),
    [
        ({"type": "string", "pattern": r"^(?!(a|a)*b)(a|aa)+\2\1$"}, '"' + "a" * 60 + '"', "too long"),
        (
            chain(30, lambda link, _: {"allOf": [link, link]})
            | {"$ref": "#/$defs/d30", "not": {"$ref": "#/$defs/d0"}},
            "true",
            "too long",
        ),
        ({"not": {"$ref": "file:///missing.json"}}, "[]", "cannot be used.*missing.json"),
        ({"not": 5}, "[]", "cannot be used"),
        ({"uniqueItems": True, "$id": 5}, "", "cannot be used"),
        ({"type": "string", "pattern": "(?!b)((a{999}){999}){999}"}, "", "cannot be used"),
    ],
    ids=["backtracking", "doubling", "remote", "invalid", "invalid id", "unrolling"],
)
def test_a_check_that_cannot_be_done_fails_its_request(bytewise, monkeypatch, schema, text, cause):  # noqa: F811
    monkeypatch.setattr(grammar_checked, "SECONDS", 0.1)
    monkeypatch.setattr(grammar_checked, "SECONDS_PER_TOKEN", 0)
    with pytest.raises(RequestError, match=cause):
        bytewise.accepts(bytewise.compile("json_schema", schema), text)


def test_schemas_that_differ_only_in_what_is_checked_are_told_apart(bytewise):  # noqa: F811
    one, other = (bytewise.compile("json_schema", {"pattern": f"^(?!{start})"}) for start in "ab")
    assert one.key != other.key
    assert (bytewise.accepts(one, '"a"'), bytewise.accepts(other, '"a"')) == (False, True)
