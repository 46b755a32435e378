"""Every way in which clients spell the form that an answer must take."""

from collections.abc import Iterator

from pydantic_core import from_json

from byheart.chat.forms import Form
from byheart.decoding.grammar.compiler import GrammarKind
from byheart.errors import RequestError
from byheart.protocols.body import Body
from byheart.protocols.unread_fields import unsupported

_FIELDS: dict[str, GrammarKind] = {
    # llama-server's
    "json_schema": "json_schema",
    "grammar": "grammar",
    # vLLM's, before `structured_outputs`
    "guided_json": "json_schema",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
    # The Python API's
    "json_object": "json_object",
    "regex": "regex",
    "choice": "choice",
}
_STRUCTURED_OUTPUTS: dict[str, GrammarKind] = {
    "json": "json_schema",
    "json_object": "json_object",
    "regex": "regex",
    "choice": "choice",
    "grammar": "grammar",
}


def forms_in(body: Body) -> list[Form]:
    return [
        *_response_format(body.get("response_format")),
        *(_form(kind, body[field], field) for field, kind in _FIELDS.items() if _asks(body.get(field))),
        *_structured_outputs(body.get("structured_outputs")),
    ]


def _response_format(format: object) -> Iterator[Form]:
    match format:
        case {"type": "json_schema", "json_schema": {"schema": schema}} if schema is not None:
            yield _form("json_schema", schema, "response_format.json_schema.schema")
        case {"type": "json_schema", "schema": schema} if schema is not None:
            yield _form("json_schema", schema, "response_format.schema")
        case {"type": "json_schema"}:
            param = "response_format.json_schema.schema"
            raise RequestError(f"{param} is missing", param=param)
        case {"type": "json_object", "schema": schema} if schema not in (None, {}):
            yield _form("json_schema", schema, "response_format.schema")
        case {"type": "json_object"}:
            yield Form("json_object", None, "response_format")
        case {"type": "text"}:
            pass
        case _ if format not in (None, {}):
            raise RequestError(
                'response_format must be an object whose type is "text", "json_object" or "json_schema"',
                param="response_format",
            )


def _structured_outputs(outputs: object) -> Iterator[Form]:
    if not isinstance(outputs, dict | None):
        raise RequestError("structured_outputs must be an object", param="structured_outputs")
    for key, source in (outputs or {}).items():
        if not _asks(source):
            continue
        if key not in _STRUCTURED_OUTPUTS:
            raise unsupported("structured_outputs", f"the key {key[:40]!r} of structured_outputs")
        yield _form(_STRUCTURED_OUTPUTS[key], source, f"structured_outputs.{key}")


def _asks(source: object) -> bool:
    """Clients send these for a field that the user left alone. An empty schema does ask, for any JSON."""
    return source is not None and source is not False and source != ""


def _form(kind: GrammarKind, source: object, param: str) -> Form:
    if kind == "json_object":
        if source is not True:
            raise RequestError(f"{param} must be true or false", param=param)
        source = None
    elif kind == "json_schema" and isinstance(source, str):  # vLLM takes a schema as a text too
        try:
            source = from_json(source, allow_inf_nan=False)
        except ValueError as error:
            raise RequestError(f"{param} is not valid JSON: {error}", param=param) from None
    return Form(kind, source, param)
