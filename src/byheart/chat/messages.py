"""Messages in OpenAI's form, checked and reduced to what a prompt needs."""

import json
from itertools import groupby
from typing import Annotated, Any, Literal, Self, TypeGuard

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    field_validator,
    model_validator,
)

from byheart.chat.validation import validate
from byheart.media.file_parts import FilePart, document_part
from byheart.media.parts import MediaPart, media_part

MAX_MESSAGES = 10_000
MAX_CALLS_IN_MESSAGE = 128

Message = dict[str, Any]


def join_parts(content: object) -> object:
    """A list of text parts as one text. Anything else is left for the caller to check."""
    return "\n".join(map(_text_of, content)) if isinstance(content, list) else content


def _text_of(part: object) -> str:
    match part:
        case {"type": "text" | "input_text" | "output_text" | "reasoning_text", "text": str(text)}:
            return text
        case {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": str(kind)} if not kind.endswith("text"):
            raise ValueError(f"a part of type {kind[:40]!r} is not supported here")
    raise ValueError('a part must be {"type": "text", "text": "..."}')


# A string, a list of text parts, or null.
Text = Annotated[str, BeforeValidator(lambda content: "" if content is None else join_parts(content))]


def _as_content(content: object) -> str | list[Message]:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise ValueError("it must be a string or a list of parts")
    parts: list[Message] = []
    known = (media_part(part) or document_part(part) or part for part in content)
    for is_attached, run in groupby(known, key=_is_attached):
        alike: list[Any] = list(run)
        parts += alike if is_attached else [{"type": "text", "text": join_parts(alike)}]
    return parts if any(map(_is_attached, parts)) else "".join(part["text"] for part in parts)


def _is_attached(part: object) -> TypeGuard[MediaPart | FilePart]:
    return isinstance(part, MediaPart | FilePart)


# The same, but with images, videos or files it stays a list, in which no two texts are neighbours.
Content = Annotated[Any, PlainValidator(_as_content)]


def located(content: str | list[Message], param: str) -> str | list[Message]:
    """Tells its images, videos and files which field they came in."""
    if isinstance(content, str):
        return content
    return [part.at(param) if _is_attached(part) else part for part in content]


class _Function(BaseModel):
    name: str
    arguments: str = "{}"

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_json(cls, arguments: object) -> object:
        try:
            return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments
        except (TypeError, RecursionError) as error:
            raise ValueError(f"it is not JSON: {error}") from None


class _ToolCall(BaseModel):
    id: str | None = None
    type: Literal["function"] = "function"
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    function_call: object = None
    audio: None = None
    images: Annotated[list[object], Field(max_length=0)] | None = None  # Ollama's, where we take parts
    content: Content
    reasoning_content: Text = Field("", validation_alias=AliasChoices("reasoning_content", "reasoning"))
    tool_calls: list[_ToolCall] | None = Field(None, max_length=MAX_CALLS_IN_MESSAGE, fail_fast=True)
    tool_call_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _let_assistant_omit_content(cls, message: object) -> object:
        if isinstance(message, dict) and message.get("role") == "assistant" and not message.get("content"):
            return {**message, "content": message.get("refusal") or message.get("content", "")}
        return message

    @field_validator("function_call")
    @classmethod
    def _refuse_legacy_call(cls, call: object) -> None:
        if call:
            raise ValueError("it is not supported; use tool_calls")

    @model_validator(mode="after")
    def _check_caller(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only the assistant's messages can have tool_calls")
        if isinstance(self.content, list) and self.role not in ("user", "tool"):
            raise ValueError("only the user's messages and tools' results can have images, videos or files")
        return self

    def plain(self, param: str) -> Message:
        # "developer" is OpenAI's newer name for "system", which is the one that templates know.
        role = "system" if self.role == "developer" else self.role
        extras = self.model_dump(include={"reasoning_content", "tool_calls", "tool_call_id"})
        held = {key: value for key, value in extras.items() if value}
        return {"role": role, "content": located(self.content, f"{param}.content"), **held}


_MESSAGES = TypeAdapter[list[_Message]](
    Annotated[list[_Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
)


def parse_messages(messages: object) -> list[Message]:
    """Each has a role and a `Content`. Its other keys are there only if they hold something."""
    checked = validate(_MESSAGES, messages, name="messages")
    return [message.plain(f"messages[{index}]") for index, message in enumerate(checked)]


def split_prefill(messages: list[Message]) -> tuple[list[Message], Message | None]:
    """A last message from the assistant is the start of its answer, unless it ends in calls."""
    *earlier, last = messages
    is_prefill = earlier and last["role"] == "assistant" and "tool_calls" not in last
    return (earlier, last) if is_prefill else (messages, None)
