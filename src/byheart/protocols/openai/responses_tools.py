"""The many kinds of tool in OpenAI's Responses API, as the functions of a chat."""

import logging
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from byheart.chat.tools import MAX_TOOLS, Function, ToolName
from byheart.decoding.grammar.schema_widening import TEXT_FORM
from byheart.errors import RequestError
from byheart.protocols.body import read_as
from byheart.protocols.unread_fields import unsupported

log = logging.getLogger(__name__)

INPUT = "input"  # a custom tool is a function with this one parameter
SEARCH = "tool_search"


class Tool(NamedTuple):
    function: Function  # as the model sees it; the rest is as the client knows it
    kind: Literal["function", "custom", "tool_search"]
    name: str
    param: str
    namespace: str | None = None


class _Format(BaseModel):
    type: Literal["text", "grammar"] = "text"
    syntax: Literal["lark", "regex"] = "lark"
    definition: str | None = None


class _Custom(BaseModel):
    name: ToolName
    description: str | None = None
    format: _Format | None = None


class _Namespace(BaseModel):
    name: ToolName
    description: str | None = None
    tools: list[dict[str, Any]] = Field(max_length=MAX_TOOLS, fail_fast=True)


def qualified(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace else name


class Tools:
    def __init__(self) -> None:
        self.by_name: dict[str, Tool] = {}  # the name that the model sees
        self._left_out: set[str] = set()

    def add(self, tools: list[dict[str, Any]], param: str, *, may_repeat: bool = False) -> list[str]:
        """Names the functions that these are. An item of the input `may_repeat` an earlier tool."""
        names = []
        for index, given in enumerate(tools):
            for tool in self._read(given, f"{param}[{index}]"):
                name = tool.function.name
                if name in self.by_name and not may_repeat:
                    raise RequestError(f"{tool.param}: {name} is defined twice", param=tool.param)
                self.by_name[name] = tool
                names.append(name)
            if len(self.by_name) > MAX_TOOLS:
                raise RequestError(f"{param}: a request may have {MAX_TOOLS} tools at most", param=param)
        return names

    def chat_options(self, choice: object) -> dict[str, object]:
        options = {
            "tools": [{"function": tool.function.model_dump()} for tool in self.by_name.values()],
            "tool_choice": self._choice(choice),
        }
        if self._left_out:
            log.warning("left out built-in tools that byheart lacks: %.200r", sorted(self._left_out))
        return options

    def _read(self, given: dict[str, Any], param: str) -> Iterator[Tool]:
        match given:
            case {"type": "namespace"}:
                yield from _tools_in(read_as(_Namespace, given, name=param), param)
            case {"type": "tool_search", "execution": "client"}:
                function = read_as(Function, given | {"name": SEARCH}, name=param)
                yield Tool(function, "tool_search", SEARCH, param)
            case {"type": str(kind)} if kind not in ("function", "custom") and "name" not in given:
                self._left_out.add(kind)
            case _:
                yield _callable(given, param)

    def _choice(self, choice: object) -> object:
        """The same as in a chat, but one level flatter."""
        match choice:
            case {"type": "allowed_tools", "mode": mode, "tools": list(tools)}:
                named = [{"function": {"name": name}} for tool in tools for name in self._names(tool)]
                return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": named}}
            case {"type": str(kind)} if kind != "allowed_tools":
                if not (names := self._names(choice)):
                    raise unsupported("tool_choice", f"tool_choice: the built-in tool {kind[:40]!r}")
                return {"type": "function", "function": {"name": names[0]}}
        return choice

    def _names(self, chosen: object) -> list[object]:
        """None for a built-in tool. What names no tool at all is passed on, for the chat to refuse."""
        match chosen:
            case {"type": "namespace", "name": space}:
                return [name for name, tool in self.by_name.items() if tool.namespace == space]
            case {"name": str(name), "namespace": str(space)}:
                return [qualified(name, space)]
            case {"name": str(name)}:
                alike = [ours for ours, tool in self.by_name.items() if tool.name == name]
                return [alike[0] if len(alike) == 1 else name]
            case {"type": "tool_search"} if SEARCH in self.by_name:
                return [SEARCH]
            case {"type": str(kind)} if kind not in ("function", "custom"):
                return []
        return [None]


def _callable(tool: dict[str, Any], param: str) -> Tool:
    if tool.get("type") == "function":
        function = read_as(Function, tool, name=param)
        return Tool(function, "function", function.name, param)
    if tool.get("type") != "custom":
        raise unsupported(param, f"{param}: a tool of type {str(tool.get('type'))[:40]!r}")
    custom = read_as(_Custom, tool, name=param)
    text: dict[str, Any] = {"type": "string", "description": "The tool's whole input, as plain text"}
    if custom.format and custom.format.type == "grammar":
        text[TEXT_FORM] = ["grammar" if custom.format.syntax == "lark" else "regex", custom.format.definition]
    parameters = {"type": "object", "properties": {INPUT: text}, "required": [INPUT]}
    function = Function(name=custom.name, description=custom.description, parameters=parameters, strict=True)
    return Tool(function, "custom", custom.name, param)


def _tools_in(space: _Namespace, param: str) -> Iterator[Tool]:
    about = space.description and f"{space.name}: {space.description}"
    for index, given in enumerate(space.tools):
        tool = _callable(given, f"{param}.tools[{index}]")
        tool.function.name = qualified(tool.name, space.name)
        tool.function.description = "\n\n".join(filter(None, [about, tool.function.description]))
        about = None  # said once, as every token of a prompt costs time
        yield tool._replace(namespace=space.name)
