"""Grounded fields in a JSON schema, where a property is marked as in {"x-grounded": "money"}."""

from typing import Any

from byheart.decoding.grammar.schema import subschemas
from byheart.errors import RequestError
from byheart.tasks import schemas
from byheart.tasks.fields import GROUNDED, RECORDS, Field, schema_of

MARK = "x-grounded"

_OTHER = "other"  # the type of a member for which --fields has no name
_TYPES = {"text": "string", "integer": "integer", "number": "number", "boolean": "boolean"}


class _Member(Field):
    """A member of a record that is not grounded, and keeps all that its schema asks of it."""

    declared: dict[str, Any]

    def schema(self) -> dict[str, Any]:
        return self.declared


def take_marks(schema: dict[str, Any]) -> tuple[dict[str, Any], list[Field]]:
    """The grounded fields, and the schema with them as --fields would have written them."""
    members = schemas.properties(schema)
    found = (_grounded(name, member) or _records(name, member) for name, member in members.items())
    if fields := list(filter(None, found)):
        if any("$ref" in part for _, part in subschemas(schema)):
            raise RequestError(
                "a schema with grounded fields cannot use $ref, and so cannot contain itself", param="schema"
            )
        properties = members | schema_of(fields)["properties"]
        schema = schema | {"properties": properties, "required": list(properties)}
    for path, part in subschemas(schema):
        if MARK in part:
            raise RequestError(
                f"{path} cannot be grounded: only the schema's own properties can be, "
                "and those of the objects in its lists",
                param="schema",
            )
    return schema, fields


def record_members(member: object) -> dict[str, Any]:
    """The properties of a list's objects. Empty for anything else."""
    items = member.get("items") if isinstance(member, dict) else None
    return schemas.properties(items) if isinstance(items, dict) else {}


def _grounded(name: str, member: object) -> Field | None:
    if not isinstance(member, dict) or MARK not in member:
        return None
    if member[MARK] not in tuple(GROUNDED):
        raise RequestError(f"the {MARK} of {name} must be one of {', '.join(GROUNDED)}", param="schema")
    return Field(name, member[MARK], not schemas.may_be_null(member), str(member.get("description", "")))


def _records(name: str, member: Any) -> Field | None:
    given = {key: each if isinstance(each, dict) else {} for key, each in record_members(member).items()}
    members = tuple(_grounded(key, each) or _as_declared(key, each) for key, each in given.items())
    field = Field(name, RECORDS, False, str(member.get("description", "")), members) if members else None
    return field if field and field.is_grounded else None


def _as_declared(name: str, member: dict[str, Any]) -> Field:
    kind = None if "enum" in member else schemas.kind_of(member)
    field = _Member(name, _TYPES.get(kind or "", _OTHER), not schemas.may_be_null(member))
    field.declared = member
    return field
