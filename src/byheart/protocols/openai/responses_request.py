"""Reads a request to OpenAI's Responses API as a chat."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from byheart.chat.forms import Form
from byheart.chat.messages import MAX_MESSAGES, Content, Message, Text, located
from byheart.chat.requests import Chat
from byheart.chat.tools import MAX_TOOLS
from byheart.chat.validation import renaming
from byheart.errors import RequestError
from byheart.protocols.body import Body, read_as
from byheart.protocols.exchange import TenantModel
from byheart.protocols.openai.responses_tools import INPUT, SEARCH, Tools, qualified
from byheart.protocols.options import chat_fields_in, chat_options_in, forms_in, options_in
from byheart.protocols.unread_fields import refuse_fields, refuse_unread, unsupported

# Most of these refer to something that OpenAI stores.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "background": (False,),
    "conversation": (),
    "previous_response_id": (),
    "prompt": (),
    "truncation": ("disabled",),
}


_ToolList = Annotated[list[dict[str, Any]], Field(max_length=MAX_TOOLS, fail_fast=True)]


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    source: dict[str, Any] | None = Field(default=None, alias="schema")


class _TextConfig(BaseModel):
    format: _Format | None = None


class _Reasoning(BaseModel):
    effort: object = None


class ResponseFields(BaseModel):
    input: object
    instructions: str | None = None
    max_output_tokens: NonNegativeInt | None = None
    tools: _ToolList | None = None
    tool_choice: object = None
    text: _TextConfig | None = None
    reasoning: _Reasoning | None = None
    metadata: dict[str, str] | None = None
    include: Annotated[list[str], Field(fail_fast=True)] | None = None
    top_logprobs: NonNegativeInt | None = None
    stream: bool | None = None


class _MessageItem(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class _ReasoningItem(BaseModel):
    content: Text = ""


class _CallItem(BaseModel):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str


class _CustomCallItem(_CallItem):
    arguments: str = Field(alias="input")


class _SearchCallItem(BaseModel):
    call_id: str | None = None
    arguments: dict[str, Any] | str


class _ToolsItem(BaseModel):
    call_id: str | None = None
    tools: _ToolList


class _UpdateItem(BaseModel):
    reasoning: _Reasoning


class _OutputItem(BaseModel):
    call_id: str
    output: Content


class ResponseRequest:
    """A request's input and tools, which items of the input can add to."""

    def __init__(self, body: Body) -> None:
        refuse_fields(body, _UNSUPPORTED)
        refuse_unread(body, reads=[*ResponseFields.model_fields, *chat_fields_in(body)])
        self.fields = fields = read_as(ResponseFields, body)
        self.tools = Tools()
        self.tools.add(fields.tools or [], "tools")
        self._body = body
        self._options = chat_options_in(body)
        self._messages: list[Message] = []
        if fields.instructions:
            self._messages.append({"role": "system", "content": fields.instructions})
        items = [{"role": "user", "content": fields.input}] if isinstance(fields.input, str) else fields.input
        if not isinstance(items, list) or not 0 < len(items) <= MAX_MESSAGES:
            raise RequestError(
                f"input must be a string or a list of 1 to {MAX_MESSAGES:,} items", param="input"
            )
        for index, item in enumerate(items):
            self._add_item(item, f"input[{index}]")
        self._options |= self.tools.chat_options(fields.tool_choice)

    def chat(self, model: TenantModel) -> Chat:
        fields = self.fields
        options = options_in(self._body) | self._options
        wants_logprobs = fields.top_logprobs or "message.output_text.logprobs" in (fields.include or ())
        options["top_logprobs"] = (fields.top_logprobs or 0) if wants_logprobs else None
        if fields.max_output_tokens is not None:
            options["max_tokens"] = fields.max_output_tokens
        forms = [*_forms(fields), *forms_in(self._body)]
        with renaming(self._field_names()):
            return replace(model.requests, joins_turns=True).chat(self._messages, options, forms)

    def count_tokens(self, model: TenantModel) -> int:
        with renaming(self._field_names()):
            return replace(model.requests, joins_turns=True).count_chat(self._messages, self._options)

    def _field_names(self) -> dict[str, str]:
        """This API's name for each field of the chat."""
        tools = {f"tools[{index}]": tool.param for index, tool in enumerate(self.tools.by_name.values())}
        return {"messages": "input", "reasoning_effort": "reasoning.effort", **tools}

    def _add_item(self, item: Any, param: str) -> None:
        match item.get("type", "message") if isinstance(item, dict) else "message":
            case "message":
                self._add_message(read_as(_MessageItem, item, name=param), f"{param}.content")
            case "reasoning":
                turn, text = self._assistants_turn(), read_as(_ReasoningItem, item, name=param).content
                turn["reasoning_content"] = "\n".join(filter(None, [turn.get("reasoning_content"), text]))
            case "function_call":
                call = read_as(_CallItem, item, name=param)
                self._add_call(call.call_id, qualified(call.name, call.namespace), call.arguments)
            case "custom_tool_call":
                call = read_as(_CustomCallItem, item, name=param)
                self._add_call(call.call_id, qualified(call.name, call.namespace), {INPUT: call.arguments})
            case "tool_search_call":
                search = read_as(_SearchCallItem, item, name=param)
                self._add_call(search.call_id, SEARCH, search.arguments)
            case "function_call_output" | "custom_tool_call_output":
                output = read_as(_OutputItem, item, name=param)
                self._add_result(output.call_id, located(output.output, f"{param}.output"))
            case "tool_search_output" | "additional_tools" as kind:
                found = read_as(_ToolsItem, item, name=param)
                names = self.tools.add(found.tools, f"{param}.tools", may_repeat=True)
                if kind == "tool_search_output":
                    self._add_result(found.call_id, f"Tools found: {', '.join(names) or 'none'}")
            case "configuration_update" if item.keys().isdisjoint(("text", "tools")):
                effort = read_as(_UpdateItem, item, name=param).reasoning.effort
                self._options["reasoning_effort"] = effort or self._options["reasoning_effort"]
            case "web_search_call":  # from a turn that another server answered; it holds no results
                pass
            case kind:
                raise unsupported(param, f"{param}: an item of type {str(kind)[:40]!r}")

    def _add_message(self, message: _MessageItem, param: str) -> None:
        messages = self._messages
        if message.role != "user" and not isinstance(message.content, str):
            raise unsupported(param, f"{param}: an image, video or file from the {message.role}")
        if message.role == "assistant":
            self._assistants_turn()["content"].append({"type": "text", "text": message.content})
        elif message.role != "user" and [turn["role"] for turn in messages[:2]] == ["system"]:
            messages[0]["content"] += f"\n\n{message.content}"  # many templates take only one
        else:
            messages.append({"role": message.role, "content": located(message.content, param)})

    def _add_call(self, call_id: str | None, name: str, arguments: object) -> None:
        function = {"name": name, "arguments": arguments}
        self._assistants_turn()["tool_calls"].append({"id": call_id, "function": function})

    def _add_result(self, call_id: str | None, content: object) -> None:
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def _assistants_turn(self) -> Message:
        """Reasoning, text and calls are items of their own here, and one message in a chat."""
        if not self._messages or self._messages[-1]["role"] != "assistant":
            self._messages.append({"role": "assistant", "content": [], "tool_calls": []})
        return self._messages[-1]


def _forms(fields: ResponseFields) -> list[Form]:
    format = (fields.text and fields.text.format) or _Format()
    if format.type == "json_schema":
        return [Form("json_schema", format.source, "text.format.schema")]
    return [Form("json_object", None, "text.format")] if format.type == "json_object" else []
