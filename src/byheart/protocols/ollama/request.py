"""A request to /api/chat or /api/generate, in the terms that the other routes use."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, field_validator

from byheart.chat.messages import MAX_CALLS_IN_MESSAGE, MAX_MESSAGES, Message
from byheart.media.parts import MediaPart
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.options import chat_options_in, options_in
from byheart.protocols.unread_fields import refuse_fields, unsupported

# For errors, what Ollama calls the fields that have another name here.
OLLAMAS_NAMES = {
    "grammar": "format",
    "json_schema": "format",
    "max_tokens": "num_predict",
}
_NO_TIME = re.compile(r"[+-]?0[0.a-zµ]*")  # as a number, or as Go writes a duration

Images = Annotated[list[str] | None, Field(fail_fast=True)]


class CommonFields(BaseModel):
    stream: bool | None = None
    format: object = None
    options: dict[str, Any] | None = None
    think: object = None
    logprobs: bool | None = None
    top_logprobs: NonNegativeInt | None = None

    @field_validator("format")
    @classmethod
    def _check_format(cls, format: object) -> object:
        if format not in (None, "", "json") and not isinstance(format, dict):
            raise ValueError('it must be "json" or a JSON schema')
        return format

    @field_validator("think")
    @classmethod
    def _check_think(cls, think: object) -> object:
        if not isinstance(think, bool | None) and think not in ("low", "medium", "high", "max"):
            raise ValueError('it must be true, false, "low", "medium", "high" or "max"')
        return think

    def form(self) -> Json:
        """`format`, as the field of another route."""
        if isinstance(self.format, dict):
            return {"json_schema": self.format}
        return {"json_object": True} if self.format else {}

    def answer_options(self, body: Body) -> dict[str, object]:
        """Those that say how Ollama is to run a model, such as `num_ctx`, are the server's to decide."""
        given = {name: value for name, value in (self.options or {}).items() if value is not None}
        refuse_fields(given, {"typical_p": (1,)})
        if isinstance(limit := given.get("num_predict"), int) and limit < 0:
            del given["num_predict"]
        if given.get("repeat_last_n") == 0:
            given["repeat_penalty"] = 1
        elif given.get("repeat_last_n", 64) != 64 and given.get("repeat_penalty", 1) != 1:
            raise unsupported("repeat_last_n", "with a repeat_penalty, a repeat_last_n other than 0 or 64")
        wanted = (self.top_logprobs or 0) if self.logprobs else None
        return options_in({**body, **given}) | {"top_logprobs": wanted}

    def chat_options(self, body: Body) -> dict[str, object]:
        return self.answer_options(body) | chat_options_in(body) | {"tools": _tools(body.get("tools"))}


def asks_nothing(body: Body) -> bool:
    """Clients send such a request to have a model loaded or unloaded."""
    return all(body.get(field) in (None, "", []) for field in ("messages", "prompt", "suffix", "images"))


def asks_to_unload(body: Body) -> bool:
    return _NO_TIME.fullmatch(str(body.get("keep_alive"))) is not None


class _Call(BaseModel):
    id: str | None = None
    function: dict[str, Any]


class _Message(BaseModel):
    role: str
    content: object = None
    thinking: str | None = None
    images: Images = None
    tool_calls: list[_Call] | None = Field(None, max_length=MAX_CALLS_IN_MESSAGE, fail_fast=True)
    tool_name: str | None = None
    tool_call_id: str | None = None


class _Messages(BaseModel):
    messages: list[_Message] = Field(max_length=MAX_MESSAGES, fail_fast=True)


def messages_in(body: Body) -> list[Message]:
    """In OpenAI's form, where each result has its call's id. Most of Ollama's clients send no ids."""
    messages: list[Message] = []
    unanswered: dict[str, _Call] = {}
    for index, given in enumerate(read_as(_Messages, body).messages):
        message: Message = {
            "role": given.role.lower(),
            "content": with_images(given.content, given.images, f"messages[{index}].images"),
            "reasoning_content": given.thinking,
        }
        if given.tool_calls:
            unanswered = {f"{index}.{number}": call for number, call in enumerate(given.tool_calls)}
            message["tool_calls"] = [
                {"id": id, "function": _without_nulls(call.function)} for id, call in unanswered.items()
            ]
        elif message["role"] == "tool":
            message["tool_call_id"] = _take_call(given, unanswered)
        messages.append(message)
    return messages


def with_images(text: object, images: list[str] | None, field: str) -> object:
    """The images come first, as Ollama puts them. Each is base64, and never an address or a path."""
    if not images:
        return text
    parts: list[object] = [
        MediaPart(
            "image", data if data.startswith("data:") else f"data:;base64,{data}", None, f"{field}[{n}]"
        )
        for n, data in enumerate(images)
    ]
    return [*parts, {"type": "text", "text": text}] if text else parts


def _take_call(result: _Message, unanswered: dict[str, _Call]) -> str | None:
    """The call with the result's id, or else the first with its tool's name, or else the first."""
    ids = [id for id, call in unanswered.items() if call.id and call.id == result.tool_call_id]
    ids += [
        id for id, call in unanswered.items() if result.tool_name in (None, "", call.function.get("name"))
    ]
    if not ids:
        return None
    del unanswered[ids[0]]
    return ids[0]


def _tools(tools: object) -> object:
    """What is malformed is left for `parse_tools` to refuse."""
    return list(map(_tool, tools)) if isinstance(tools, list) else tools


def _tool(tool: object) -> object:
    match tool:
        case {"function": {"parameters": dict(parameters)} as function}:
            schema = _without_nulls(parameters)  # Go's clients write null for what is unset
            if isinstance(properties := schema.get("properties"), dict):
                schema["properties"] = {name: _property(each) for name, each in properties.items()}
            return {"function": {**function, "parameters": schema}}
    return tool


def _property(schema: object) -> object:
    """The Python client writes a union as "integer, string", in an order that changes from run to run."""
    match schema:
        case {"type": str(types), **rest} if "," in types:
            return {"type": sorted(each.strip() for each in types.split(",")), **rest}
    return schema


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
