"""Reads a request to Anthropic's Messages API as a chat."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, field_validator

from byheart.chat.forms import Form
from byheart.chat.messages import MAX_MESSAGES, Content, Message, Text, located
from byheart.chat.requests import Chat, RequestBuilder
from byheart.chat.tools import MAX_TOOLS, ToolName
from byheart.chat.validation import renaming, validate
from byheart.errors import RequestError
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import TenantModel
from byheart.protocols.options import (
    chat_fields_in,
    chat_options_in,
    forms_in,
    options_in,
    with_thinking,
)
from byheart.protocols.unread_fields import refuse_fields, refuse_unread, unsupported

_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "compaction": (),
    "container": (),
    "mcp_servers": ([],),
    "thread": (),
}

# Claude Code starts its system prompt with this, and changes it from one request to the next.
_BILLING_HEADER = re.compile(r"\Ax-anthropic-billing-header:.*\n*")


class _Turn(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: object


class _Tool(BaseModel):
    name: ToolName
    description: str | None = None
    input_schema: dict[str, Any]
    strict: bool | None = None


class _ToolChoice(BaseModel):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _Thinking(BaseModel):
    type: str


class _Format(BaseModel):
    type: Literal["json_schema"]
    source: dict[str, Any] = Field(alias="schema")


class _OutputConfig(BaseModel):
    format: _Format | None = None


class _Fields(BaseModel):
    messages: Annotated[list[_Turn], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    system: Text = ""
    tools: Annotated[list[dict[str, Any]], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    tool_choice: _ToolChoice | None = None
    thinking: _Thinking | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None  # the older name of `output_config.format`


class _ToolResult(BaseModel):
    tool_use_id: str
    content: Content = ""
    is_error: bool | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _references_as_text(cls, content: object) -> object:
        """A search for tools answers with these. The model is shown every tool from the start."""

        def as_text(block: object) -> object:
            match block:
                case {"type": "tool_reference", "tool_name": str(name)}:
                    return _announcement(name)
            return block

        return list(map(as_text, content)) if isinstance(content, list) else content


class _ToolUse(BaseModel):
    id: str
    name: str
    input: dict[str, Any]


_CONTENT = TypeAdapter[Any](Content)


def read_chat(model: TenantModel, body: Body) -> Chat:
    fields = _read_fields(body)
    options = options_in(body) | _chat_options(body, fields)
    formats = {
        "output_config.format.schema": fields.output_config and fields.output_config.format,
        "output_format.schema": fields.output_format,
    }
    forms = [Form("json_schema", format.source, param) for param, format in formats.items() if format]
    with renaming({"stop": "stop_sequences"}):
        return _builder(model).chat(_messages(fields), options, [*forms, *forms_in(body)])


def count_tokens(model: TenantModel, body: Body) -> Json:
    fields = _read_fields(body)
    return {"input_tokens": _builder(model).count_chat(_messages(fields), _chat_options(body, fields))}


def _builder(model: TenantModel) -> RequestBuilder:
    return replace(model.requests, joins_turns=True)


def _read_fields(body: Body) -> _Fields:
    refuse_fields(body, _UNSUPPORTED)
    refuse_unread(body, reads=[*_Fields.model_fields, *chat_fields_in(body)])
    return read_as(_Fields, body)


def _chat_options(body: Body, fields: _Fields) -> dict[str, object]:
    choice = fields.tool_choice or _ToolChoice()
    named = {"type": "function", "function": {"name": choice.name}}
    options = chat_options_in(body)
    # Off unless it is asked for, as at Anthropic: clients take the first block for the text.
    return (options if options["reasoning_effort"] else with_thinking(options, False)) | {
        "tools": _tools(fields),
        "tool_choice": {"any": "required", "tool": named}.get(choice.type, choice.type),
        "parallel_tool_calls": not choice.disable_parallel_tool_use and options["parallel_tool_calls"],
    }


def _tools(fields: _Fields) -> list[dict[str, Any]]:
    """Those that are declared, with the changes that messages make to them."""
    tools = [_tool(tool, f"tools[{index}]") for index, tool in enumerate(fields.tools or ())]
    removed: set[str] = set()
    for index, turn in enumerate(fields.messages):
        for param, block in _blocks(turn, f"messages[{index}].content"):
            match block:
                case {"type": "tool_addition", "tool": {"definition": dict(definition)}}:
                    added = _tool(definition, f"{param}.tool.definition")
                    removed.discard(name := added["function"]["name"])
                    others = [tool for tool in tools if tool["function"]["name"] != name]
                    tools = [*others, added][: MAX_TOOLS + 1]
                case {"type": "tool_addition", "tool": {"name": str(name)}}:
                    removed.discard(name)
                case {"type": "tool_removal", "tool": {"name": str(name)}}:
                    removed.add(name)
    return [tool for tool in tools if tool["function"]["name"] not in removed]


def _tool(given: dict[str, Any], param: str) -> dict[str, Any]:
    if given.get("type") not in (None, "custom"):
        raise unsupported(param, f"{param}: the built-in tool {str(given['type'])[:40]!r}")
    tool = read_as(_Tool, given, name=param)
    return {"function": {**tool.model_dump(exclude={"input_schema"}), "parameters": tool.input_schema}}


def _messages(fields: _Fields) -> list[Message]:
    system = _BILLING_HEADER.sub("", fields.system)
    messages: list[Message] = [{"role": "system", "content": system}] if system else []
    # Anthropic joins neighbours of one role into one turn.
    for role, turns in groupby(enumerate(fields.messages), key=lambda numbered: numbered[1].role):
        blocks = [block for index, turn in turns for block in _blocks(turn, f"messages[{index}].content")]
        messages += _turn(role, blocks)
    return messages


def _blocks(turn: _Turn, param: str) -> list[tuple[str, object]]:
    if isinstance(turn.content, str):
        return [(param, {"type": "text", "text": turn.content})]
    if not isinstance(turn.content, list) or len(turn.content) > MAX_MESSAGES:
        raise RequestError(f"{param} must be a string or at most {MAX_MESSAGES:,} blocks", param=param)
    return [(f"{param}[{index}]", block) for index, block in enumerate(turn.content)]


def _turn(role: str, blocks: Sequence[tuple[str, object]]) -> Iterator[Message]:
    """The tools' results, which are messages of their own in a chat, and then the rest."""
    parts: list[object] = []
    thoughts, calls, has_results = [], [], False
    for param, block in blocks:
        match role, block:
            case _, {"type": "text", "text": str()}:
                parts.append(block)
            case _, {
                "type": "tool_addition",
                "tool": {"name": str(name)} | {"definition": {"name": str(name)}},
            }:
                parts.append(_announcement(name))
            case _, {"type": "tool_removal", "tool": {"name": str(name)}}:
                parts.append({"type": "text", "text": f"The tool {name} is no longer available."})
            case "user", {"type": "image" | "document"}:
                parts += located(validate(_CONTENT, [block], name=param), param)
            case "assistant", {"type": "thinking", "thinking": str(thought)}:
                thoughts.append(thought)
            case "assistant", {"type": "redacted_thinking"}:
                pass
            case "assistant", {"type": "tool_use"}:
                use = read_as(_ToolUse, block, name=param)
                calls.append({"id": use.id, "function": {"name": use.name, "arguments": use.input}})
            case "user", {"type": "tool_result"}:
                result, has_results = read_as(_ToolResult, block, name=param), True
                content = located(result.content, f"{param}.content")
                content = _as_error(content) if result.is_error else content
                yield {"role": "tool", "tool_call_id": result.tool_use_id, "content": content}
            case _, {"type": str(kind)} if kind not in ("text", "thinking"):
                raise unsupported(param, f"{param}: a block of type {kind[:40]!r} from the {role}")
            case _:
                raise RequestError(
                    f'{param} must be a block like {{"type": "text", "text": "..."}}', param=param
                )
    if parts or not (has_results or role == "system"):
        yield {"role": role, "content": parts, "reasoning_content": "\n".join(thoughts), "tool_calls": calls}


def _announcement(tool: str) -> Message:
    return {"type": "text", "text": f"The tool {tool} is available."}


def _as_error(content: str | list[Message]) -> str | list[Message]:
    return f"Error: {content}" if isinstance(content, str) else [{"type": "text", "text": "Error:"}, *content]
