"""Widens a JSON schema to one that a grammar can say. `schema_check` enforces what is lost."""

from typing import Any

from byheart.decoding.grammar.patterns import widened
from byheart.decoding.grammar.schema import subschemas, target

# A word of our own for a string: [kind, source] of a regex or a grammar that its text must follow.
TEXT_FORM = "x-byheart-form"

# llguidance passes over these if it is told to be lenient.
_BEYOND_GRAMMARS = frozenset(
    {
        *("not", "if", "then", "else", "dependencies", "dependentRequired", "dependentSchemas"),
        *("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
        *("propertyNames", "unevaluatedProperties", "$dynamicRef", TEXT_FORM),
    }
)
_KNOWN_FORMATS = frozenset(
    {"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid"}
)
_HEX = "[0-9a-f]"
# For pydantic's own formats, and for names, which llguidance holds to no format.
_FORMAT_PATTERNS = {
    "base64": "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$",
    "date": r"^\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])$",
    "fraction": r"^-?\d+(?:/[1-9]\d*)?$",
    **{
        f"uuid{version}": f"^{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-[89ab]{_HEX}{{3}}-{_HEX}{{12}}$"
        for version in (1, 3, 4, 5, 6, 7, 8)
    },
    "uuid": f"^{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$",
}


def widen_schema(root: dict[str, Any]) -> set[str]:
    """Changes it in place, and names the keywords that its grammar may not enforce.

    A schema that llguidance takes as it is stays as it is.
    """
    lost: set[str] = set()
    for _, schema in list(subschemas(root)):
        _spell_format(schema)
        _spell_names(root, schema)
        if schema.get("not") in ({}, True):  # zod's way to write a missing value
            del schema["not"]
            _require(schema, False)
        if isinstance(pattern := schema.get("pattern"), str) and (wider := widened(pattern)):
            del schema["pattern"]
            _require(schema, *({"pattern": each} for each in wider))
            lost.add("pattern")
        lost |= schema.keys() & {*_BEYOND_GRAMMARS, "oneOf"}
        lost |= _counts_beyond_grammars(schema)
    return lost


def _spell_format(schema: dict[str, Any]) -> None:
    """The standard makes a format that is not known an annotation."""
    name, types = schema.get("format"), schema.get("type", "string")
    is_text = "string" in (types if isinstance(types, list) else [types])
    if not is_text or not isinstance(name, str) or name in _KNOWN_FORMATS:
        return
    del schema["format"]
    if name in _FORMAT_PATTERNS:
        schema.setdefault("pattern", _FORMAT_PATTERNS[name])
    elif name == "ipvanyaddress":
        _require(schema, {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]})


def _spell_names(root: dict[str, Any], schema: dict[str, Any]) -> None:
    """`propertyNames` as the properties that it leaves, which is how a dict's or a record's keys come."""
    names = schema.get("propertyNames")
    if isinstance(names, dict) and "$ref" in names:
        names = target(root, names["$ref"])
    if not isinstance(names, dict):
        return
    if schema["propertyNames"] in ({}, {"type": "string"}):
        del schema["propertyNames"]
        return
    listed, values = schema.get("properties", {}), schema.get("additionalProperties", True)
    if "patternProperties" in schema or not isinstance(listed, dict):
        return
    if isinstance(choices := [names["const"]] if "const" in names else names.get("enum"), list):
        properties = {name: listed.get(name, values) for name in choices if isinstance(name, str)}
        schema.update(properties=properties, additionalProperties=False)
    elif not listed and (pattern := _pattern_of(names)):
        schema.update(patternProperties={pattern: values}, additionalProperties=False)


def _pattern_of(names: dict[str, Any]) -> str | None:
    if isinstance(pattern := names.get("pattern"), str):
        return (widened(pattern) or [pattern])[0]
    if "minLength" in names or "maxLength" in names:
        return f"^(?s:.{{{names.get('minLength', 0)},{names.get('maxLength', '')}}})$"
    return _FORMAT_PATTERNS.get(str(names.get("format")))


def _counts_beyond_grammars(schema: dict[str, Any]) -> set[str]:
    counts = schema.keys() & {"minProperties", "maxProperties"}
    listed, required, least = schema.get("properties"), schema.get("required"), schema.get("minProperties")
    needed = set(map(str, required)) if isinstance(required, list) else set()
    has_optional = isinstance(listed, dict) and listed.keys() - needed
    # A grammar cannot stop an answer from using one name twice, which counts once.
    return counts if has_optional or (isinstance(least, int) and least > len(needed) + 1) else set()


def _require(schema: dict[str, Any], *others: object) -> None:
    if isinstance(schema.setdefault("allOf", []), list):
        schema["allOf"] += others
