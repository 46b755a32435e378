"""An answer's options and its form, under each name that clients use."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel, Field
from pydantic_core import from_json

from byheart.chat.forms import FORM_OPTIONS, Form
from byheart.chat.options import ChatOptions, Options
from byheart.config.groups import MAX_CANDIDATES
from byheart.decoding.grammar.compiler import GrammarKind
from byheart.errors import RequestError
from byheart.protocols.body import Body
from byheart.protocols.unread_fields import unsupported

# Other APIs' names for options, and their ways to leave one open.
_ALIASES = {
    "max_tokens": (
        "n_predict",
        "max_completion_tokens",
        "max_output_tokens",
        "max_new_tokens",
        "num_predict",
    ),
    "repeat_penalty": ("repetition_penalty",),
    "seed": ("random_seed",),
    "stop": ("stop_sequences",),
}
_OPEN_VALUES = {"max_tokens": ((-1, -2), None), "top_k": ((-1,), 0)}
_FORM_FIELDS: dict[str, GrammarKind] = {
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


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CommonFields(BaseModel):
    n: int | None = Field(default=None, ge=1, le=MAX_CANDIDATES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


def options_in(body: Body, fields: CommonFields | None = None) -> dict[str, object]:
    """All but the answer's form, which has many more spellings here."""
    options = {name: body[name] for name in Options.__optional_keys__ - {*FORM_OPTIONS} if name in body}
    for name, aliases in _ALIASES.items():
        options[name] = next((body[each] for each in (name, *aliases) if body.get(each) is not None), None)
    options |= {name: ours for name, (theirs, ours) in _OPEN_VALUES.items() if options.get(name) in theirs}
    if fields is not None and fields.n not in (None, 1):
        # OpenAI's clients may send both. With the two equal, they ask for every candidate there too.
        if options.get("best_of") not in (None, 1, fields.n):
            raise RequestError("n returns every candidate, so best_of must be left out", param="best_of")
        options["best_of"] = 1
    return options


def chat_fields_in(body: Body) -> list[str]:
    """Those of the fields in `unread_fields` that every route for chats reads."""
    # vLLM's clients turn the one off to continue a message.
    return ["tools", "tool_choice", *["add_generation_prompt"] * bool(body.get("continue_final_message"))]


def chat_options_in(body: Body) -> dict[str, object]:
    """Those that only a chat has."""
    options = {name: body.get(name) for name in ChatOptions.__optional_keys__ - Options.__optional_keys__}
    if options["reasoning_effort"] is None:
        match body:
            case {"reasoning": {"effort": effort}} | {"think": str(effort)}:
                options["reasoning_effort"] = effort
            case {"think": bool(thinks)} | {"reasoning": {"enabled": bool(thinks)}}:  # Ollama's, OpenRouter's
                options["reasoning_effort"] = "medium" if thinks else "none"
            case {"enable_thinking": bool(thinks)}:  # Qwen's
                return with_thinking(options, thinks)
            case {"thinking": {"type": kind}}:  # Anthropic's, DeepSeek's
                return with_thinking(options, kind != "disabled")
    return options


def with_thinking(options: Mapping[str, object], thinks: bool) -> dict[str, object]:
    """Unless the template's own switch is given."""
    given = options.get("chat_template_kwargs") or {}
    variables = {"enable_thinking": thinks, **given} if isinstance(given, dict) else given
    return {**options, "chat_template_kwargs": variables}


def forms_in(body: Body) -> list[Form]:
    return [
        *_response_format(body.get("response_format")),
        *(_form(kind, body[field], field) for field, kind in _FORM_FIELDS.items() if _asks(body.get(field))),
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
