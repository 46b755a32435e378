"""The many kinds of tool in OpenAI's Responses API, as the functions of a chat."""

import logging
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

ToolKind = Literal["function", "custom", "tool_search"]


class ToolOrigin(NamedTuple):
    """A function, as the client knows it."""

    kind: ToolKind
    name: str
    namespace: str | None
    param: str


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
        self.origins: dict[str, ToolOrigin] = {}  # by the name that the model sees
        self._functions: dict[str, Function] = {}
        self._left_out: set[str] = set()

    def add(self, tools: list[dict[str, Any]], param: str, *, may_repeat: bool = False) -> list[str]:
        """Names the functions that these are. An item of the input `may_repeat` an earlier tool."""
        names = []
        for index, tool in enumerate(tools):
            for origin, function in self._read(tool, f"{param}[{index}]"):
                if function.name in self._functions and not may_repeat:
                    raise RequestError(
                        f"{origin.param}: {function.name} is defined twice", param=origin.param
                    )
                self.origins[function.name], self._functions[function.name] = origin, function
                names.append(function.name)
            if len(self._functions) > MAX_TOOLS:
                raise RequestError(f"{param}: a request may have {MAX_TOOLS} tools at most", param=param)
        return names

    def chat_options(self, choice: object) -> dict[str, object]:
        options = {
            "tools": [{"function": function.model_dump()} for function in self._functions.values()],
            "tool_choice": self._choice(choice),
        }
        if self._left_out:
            log.warning("left out built-in tools that byheart lacks: %.200r", sorted(self._left_out))
        return options

    def blamed(self, error: RequestError) -> RequestError:
        """The error, with the place at which the client has the tool."""
        for index, origin in enumerate(self.origins.values()):
            if error.param == (ours := f"tools[{index}]"):
                return RequestError(
                    str(error).replace(ours, origin.param, 1), param=origin.param, code=error.code
                )
        return error

    def _read(self, tool: dict[str, Any], param: str) -> list[tuple[ToolOrigin, Function]]:
        match tool:
            case {"type": "namespace"}:
                space = read_as(_Namespace, tool, name=param)
                return [
                    # Said once, as every token of a prompt costs time.
                    _inside(
                        space.name,
                        None if index else space.description,
                        *_callable(inner, f"{param}.tools[{index}]"),
                    )
                    for index, inner in enumerate(space.tools)
                ]
            case {"type": "tool_search", "execution": "client"}:
                function = read_as(Function, tool | {"name": SEARCH}, name=param)
                return [(ToolOrigin("tool_search", SEARCH, None, param), function)]
            case {"type": str(kind)} if kind not in ("function", "custom") and "name" not in tool:
                self._left_out.add(kind)
                return []
        return [_callable(tool, param)]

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
                return [name for name, origin in self.origins.items() if origin.namespace == space]
            case {"name": str(name), "namespace": str(space)}:
                return [qualified(name, space)]
            case {"name": str(name)}:
                alike = [ours for ours, origin in self.origins.items() if origin.name == name]
                return [alike[0] if len(alike) == 1 else name]
            case {"type": "tool_search"} if SEARCH in self.origins:
                return [SEARCH]
            case {"type": str(kind)} if kind not in ("function", "custom"):
                return []
        return [None]


def _callable(tool: dict[str, Any], param: str) -> tuple[ToolOrigin, Function]:
    if tool.get("type") == "function":
        function = read_as(Function, tool, name=param)
        return ToolOrigin("function", function.name, None, param), function
    if tool.get("type") != "custom":
        raise unsupported(param, f"{param}: a tool of type {str(tool.get('type'))[:40]!r}")
    custom = read_as(_Custom, tool, name=param)
    text: dict[str, Any] = {"type": "string", "description": "The tool's whole input, as plain text"}
    if custom.format and custom.format.type == "grammar":
        text[TEXT_FORM] = ["grammar" if custom.format.syntax == "lark" else "regex", custom.format.definition]
    parameters = {"type": "object", "properties": {INPUT: text}, "required": [INPUT]}
    function = Function(name=custom.name, description=custom.description, parameters=parameters, strict=True)
    return ToolOrigin("custom", custom.name, None, param), function


def _inside(
    space: str, about: str | None, origin: ToolOrigin, function: Function
) -> tuple[ToolOrigin, Function]:
    description = "\n\n".join(filter(None, [about and f"{space}: {about}", function.description]))
    changes = {"name": qualified(function.name, space), "description": description}
    return origin._replace(namespace=space), function.model_copy(update=changes)
