"""`--fields name:type,...`, a short way to write a schema."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from byheart.errors import RequestError

TYPES: dict[str, dict[str, Any]] = {
    "string": {"type": "string"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "list": {"type": "array", "items": {"type": "string"}},
}
# The model copies these from the row. It is told what they are, unless the user describes them.
GROUNDED = {
    "date": "a date, as the text writes it",
    "money": "an amount of money, as the text writes it",
    "email": "an email address",
    "quote": "words copied from the text",
}
RECORDS = "records"  # the type that is written list(name:type,...)
PICKED = ("date", "money", "email")  # the grounded types whose candidates can be listed
TYPES |= {name: {"type": "string", "description": words} for name, words in GROUNDED.items()}
_OTHER_NAMES = {"": "string", "str": "string", "text": "string", "int": "integer", "float": "number"}
_OTHER_NAMES |= {"bool": "boolean", "array": "list"}

_BRACKETS = ("()", "[]", "{}")
_FOREIGN_TYPE = re.compile(
    r"(?:list|array|set|enum|one|any) of |\w+<.*>$|.*\[\]$|(['\"]).*\1$", re.IGNORECASE
)
_BRACKETED = r'\((?:"[^"]*"|\([^()]*\)|[^()])*+\)'
_ITEM = re.compile(rf'(?:"[^"]*"|{_BRACKETED}|[^,\n])+')  # a comma inside quotes or brackets ends nothing
_LIST_OF = re.compile(r"([^:]*):\s*(?:list|array)\s*(?=\()", re.IGNORECASE)


class Field(NamedTuple):
    name: str
    type: str  # a key of TYPES, or choices such as low|high, or RECORDS
    required: bool = False
    description: str = ""
    members: tuple["Field", ...] = ()  # of each record

    @property
    def is_grounded(self) -> bool:
        return self.type in GROUNDED or any(member.is_grounded for member in self.members)

    def schema(self) -> dict[str, Any]:
        described = {"description": self.description} if self.description else {}
        if self.members:  # without records it is empty, and never null
            record = schema_of(self.members) | {"additionalProperties": False}
            return {"type": "array", "items": record} | described
        schema = dict(TYPES.get(self.type) or {"enum": split_list(self.type, "|")})
        if not self.required and "enum" in schema:
            schema["enum"] = [*schema["enum"], None]
        elif not self.required:
            schema["type"] = [schema["type"], "null"]
        return schema | described


def parse_fields(fields: str | Sequence[str]) -> list[Field]:
    """Each is `name`, `name:type`, `name:type!` if it is required, or any of these and `:description`."""
    items = _ITEM.findall(fields) if isinstance(fields, str) else fields
    parsed = [_parse(item.strip()) for item in items if item.strip()]
    if not parsed:
        raise RequestError("fields is empty; write them as name:type,name:type", param="fields")
    names = [field.name for field in parsed]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise RequestError(f"fields has {twice!r} twice", param="fields")
    return parsed


def schema_of(fields: Sequence[Field]) -> dict[str, Any]:
    """Every key is written, so that the model has only to choose between a value and null."""
    properties = {field.name: field.schema() for field in fields}
    return {"type": "object", "properties": properties, "required": list(properties)}


def split_list(text: str, separator: str = ",") -> list[str]:
    return [item.strip() for item in text.split(separator) if item.strip()]


def _parse(item: str) -> Field:
    if opening := _LIST_OF.match(item):
        return _parse_records(opening[1], item[opening.end() :])
    name, kind, description = (part.strip() for part in [*item.split(":", 2), "", ""][:3])
    required = name.endswith("!") or kind.endswith("!")
    name, kind = name.removesuffix("!").rstrip(), kind.removesuffix("!").rstrip()
    if description.partition(":")[0].strip().lower() == "required":
        required, description = True, description.partition(":")[2].strip()
    if "|" not in kind:
        kind = _OTHER_NAMES.get(kind.lower(), kind.lower())
    if not name or not (kind in TYPES or _are_choices(kind)):
        raise RequestError(
            f"fields has {item!r}, which is not name:type; the types are {', '.join(TYPES)}, "
            "choices such as low|high, and records such as list(name:quote,amount:money). "
            "A field may be null unless ! follows its type, and other types need a schema",
            param="fields",
        )
    return Field(name, kind, required, re.sub(r'^"(.*)"$', r"\1", description))


def _parse_records(name: str, rest: str) -> Field:
    """`rest` starts with the members' bracket."""
    found = re.fullmatch(rf"({_BRACKETED})\s*!?\s*(:.*)?", rest, re.DOTALL)
    inside = found[1][1:-1].strip() if found else ""
    if not found or not inside or _is_a_type(inside):
        raise RequestError(
            f"fields has {f'{name}:list{rest}'!r}; write a list of records as list(name:type,name:type), "
            "and a list of texts as list",
            param="fields",
        )
    members = () if re.search(r":\s*(?:list|array)\s*\(", inside, re.IGNORECASE) else parse_fields(inside)
    if not members:
        raise RequestError(f"a record of {name} cannot hold a list of records; use a schema", param="fields")
    return _parse(f"{name}:list{found[2] or ''}")._replace(type=RECORDS, members=tuple(members))


def _is_a_type(text: str) -> bool:
    """As in list(string) and list(a|b), whose writer means no record with one member of that name."""
    return text.lower() in TYPES | _OTHER_NAMES or ("|" in text and ":" not in text)


def _are_choices(kind: str) -> bool:
    """Not a type of some language, such as list[a|b] or str|None, whose pieces would pass for choices."""
    choices = split_list(kind, "|")
    is_whole = all(choice.count(pair[0]) == choice.count(pair[1]) for choice in choices for pair in _BRACKETS)
    types = {_OTHER_NAMES.get(choice.lower(), choice.lower()) for choice in choices} - {"null", "none"}
    is_optional = len(choices) == 2 and len(types) == 1 and types <= TYPES.keys() - {"email", "quote"}
    return len(choices) > 1 and is_whole and not is_optional and not _FOREIGN_TYPE.match(kind)
