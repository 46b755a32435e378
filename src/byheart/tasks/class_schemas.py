"""A Pydantic class as a JSON schema, written as --fields writes one so that both get the same answers."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, Field, PydanticUserError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from byheart.decoding.grammar.schema import subschemas, target
from byheart.errors import RequestError
from byheart.tasks import schemas
from byheart.tasks.marked_schemas import MARK, record_members

log = logging.getLogger(__name__)

Quote = Annotated[str, Field(json_schema_extra={MARK: "quote"})]
"""A field that holds words of the row, unchanged."""

_FORMATS = {"date": "date", "email": "email"}  # and their grounded types
_DECIMAL = r"^-?\d{1,30}(\.\d{1,30})?$"  # as a text, since a JSON number would be read as a float
# JSON Schema's own formats require a time zone, and a model that may write one invents it.
_TIME = {"type": "string", "format": "hh:mm:ss", "pattern": r"^\d\d:\d\d:\d\d$"}
_DATETIME = _TIME | {"format": "YYYY-MM-DDThh:mm:ss", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$"}
# No grammar can keep items apart, and a set drops those that repeat.
_LEFT_OUT = ("title", "default", "discriminator", "$defs", "uniqueItems")
_NESTING = {"items", "prefixItems", "additionalProperties", "propertyNames", "anyOf", "oneOf", "allOf"}


class _Generator(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "string", "pattern": _DECIMAL, MARK: "money"}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        needs_zone = schema.get("tz_constraint") not in (None, "naive")
        return super().datetime_schema(schema) if needs_zone else dict(_DATETIME)

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return dict(_TIME)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def schema_of_class(form: type[BaseModel], *, has_text: bool = True) -> dict[str, Any]:
    """Nothing is grounded unless the rows have text to copy from, which images have not."""
    root = _declared(form)
    schema: dict[str, Any] = _tidied(root, root, ())
    if any("$ref" in part for _, part in subschemas(schema)):
        named = root["$defs"].items()
        schema["$defs"] = {name: _tidied(each, root, (f"#/$defs/{name}",)) for name, each in named}
    members = schemas.properties(schema).values()
    within_reach = {id(each) for member in members for each in (member, *record_members(member).values())}
    for path, part in subschemas(schema):
        if not (kind := part.pop(MARK, None) or _FORMATS.get(part.get("format", ""))) or not has_text:
            continue
        if id(part) in within_reach:
            part[MARK] = kind
        else:
            name = path.removeprefix("#").replace("/properties/", ".").replace("/items", "[]")
            log.warning(
                "%s%s lies too deep to be grounded, so the model writes it freely", form.__name__, name
            )
    return schema


def without_gaps(answer: Any, form: type[BaseModel]) -> Any:
    """Less the nulls of the fields that have a default, so that they get it."""
    root = _declared(form)

    def choices(schema: Any) -> Iterator[dict[str, Any]]:
        if isinstance(schema, dict):
            yield schema
            for each in (
                target(root, schema.get("$ref")),
                *schema.get("anyOf", ()),
                *schema.get("oneOf", ()),
            ):
                yield from choices(each)

    def walk(value: Any, given: list[Any]) -> Any:
        shapes = [shape for schema in given for shape in choices(schema)]
        if isinstance(value, list):
            return [walk(each, [shape.get("items") for shape in shapes]) for each in value]
        if not isinstance(value, dict):
            return value
        kept = {}
        for name, each in value.items():
            owners = [shape for shape in shapes if name in schemas.properties(shape)]
            if each is not None or not owners or any(name in shape.get("required", ()) for shape in owners):
                kept[name] = walk(each, [shape["properties"][name] for shape in owners])
        return kept

    return walk(answer, [root])


@lru_cache(maxsize=8)  # each row of a table needs the same
def _declared(form: type[BaseModel]) -> dict[str, Any]:
    try:
        return form.model_json_schema(schema_generator=_Generator)
    except PydanticUserError as error:
        cause = error.message.partition("\n")[0]
        raise RequestError(f"{form.__name__} has no JSON schema: {cause}", param="schema") from None


def _tidied(schema: Any, root: dict[str, Any], inside: tuple[str, ...]) -> Any:
    """With its references written out, except one to a definition that it is `inside`."""
    if isinstance(schema, list):
        return [_tidied(each, root, inside) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if (reference := schema.get("$ref")) and reference not in inside and (found := target(root, reference)):
        own = {word: value for word, value in schema.items() if word != "$ref"}
        return _tidied(found | own, root, (*inside, reference))
    tidy = {word: value for word, value in schema.items() if word not in _LEFT_OUT}
    if "discriminator" in schema and "oneOf" in tidy:  # its tag already keeps the choices apart
        tidy["anyOf"] = tidy.pop("oneOf")
    for word in tidy.keys() & _NESTING:
        tidy[word] = _tidied(tidy[word], root, inside)
    if members := schemas.properties(tidy):
        # The model writes every key, and null for a field that is to have its default.
        members = {name: _tidied(member, root, inside) for name, member in members.items()}
        optional = {name: _or_null(members[name]) for name in members.keys() - tidy.get("required", ())}
        tidy |= {"properties": members | optional, "required": list(members), "additionalProperties": False}
    match tidy:
        case {"anyOf": [dict() as only, {"type": "null"}], **rest} if "type" in only:
            return _or_null(only | rest)
    return tidy


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    if schemas.may_be_null(schema):
        return schema
    if "const" in schema:
        schema = {word: value for word, value in schema.items() if word != "const"} | {
            "enum": [schema["const"]]
        }
    if isinstance(schema.get("type"), str):
        choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
        return schema | {"type": [schema["type"], "null"]} | choices
    described = {word: schema[word] for word in ["description"] if word in schema}
    return {"anyOf": [schema, {"type": "null"}]} | described
