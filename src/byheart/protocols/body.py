"""A request's body, and the fields that the generating routes share, under each name that clients use."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import from_json

from byheart.chat.forms import FORM_OPTIONS
from byheart.chat.options import ChatOptions, Options
from byheart.chat.validation import validate
from byheart.config.groups import MAX_CANDIDATES
from byheart.errors import RequestError

Body = Mapping[str, Any]
Json = dict[str, Any]
M = TypeVar("M", bound=BaseModel)

_PARSER_DEPTH = 200  # the parser's own limit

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


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CommonFields(BaseModel):
    n: int | None = Field(default=None, ge=1, le=MAX_CANDIDATES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @property
    def include_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)


def parse_body(raw: bytes | bytearray) -> Json:
    try:
        body = from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise RequestError(f"the body's JSON nests deeper than the limit of {_PARSER_DEPTH}") from None
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise RequestError("the body must be a JSON object")
    return body


def read_as(fields: type[M], value: object, *, name: str = "") -> M:
    """An error names the field at fault. `name` is the value's own, where it is only a part of the body."""
    return validate(TypeAdapter(fields), value, name=name)


def encode_json(reply: Json) -> bytes:
    return json.dumps(reply, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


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
