"""Renders a conversation so that none of its texts is lost, whatever its template knows of roles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from byheart.chat.capabilities import Capabilities
from byheart.chat.formats.reasoning import ReasoningFormat
from byheart.chat.history import adapt_history
from byheart.chat.layouts import layouts
from byheart.chat.messages import Message
from byheart.chat.template import ChatTemplate
from byheart.errors import RequestError
from byheart.models.tokenizers.quoting import random_mark

Variables = Mapping[str, Any]  # the template's own

_STAND_IN, _PLACE = random_mark(), random_mark()
_NUMBER = r"(\d{8})"


class Prompt(NamedTuple):
    text: str  # in which the callers' strings are quoted
    thought: ReasoningFormat | None = None  # None: the model does not reason, or is past it
    in_thought: bool = False
    in_text: bool = False  # a prefill has begun the answer's text
    text_opener: str = ""  # what the model has yet to write before its text


@dataclass(frozen=True)
class Renderer:
    template: ChatTemplate
    caps: Capabilities
    joins_turns: bool  # whether the user's messages in a row are one turn, where a template demands that

    def prompt(
        self, messages: list[Message], tools: list[Message], variables: Variables, prefill: Message | None
    ) -> Prompt:
        """`prefill` is the start of the answer, which the model is to continue."""
        content, reasoning = (prefill or {}).get("content", ""), (prefill or {}).get("reasoning_content", "")
        thought = self.caps.thought
        if thought and (content or reasoning):
            variables = {**variables, "enable_thinking": bool(reasoning)}
        text = self._render_whole(messages, tools, variables)
        text_opener = thought.text_opener if thought else ""
        is_off = variables.get("enable_thinking") is False
        if thought and not text.rstrip().endswith(thought.closer):
            in_thought = text.rstrip().endswith(thought.opener)
            if reasoning:
                text += ("" if in_thought else thought.opener + thought.padding) + self.template.quote(
                    reasoning
                )
                in_thought = True
            # Some templates open a thought whatever they are told.
            if in_thought and (content or is_off):
                text += thought.padding + thought.closer + thought.gap
            elif not content and not (text_opener and is_off):
                return Prompt(text, thought, in_thought, text_opener=text_opener)
        if self.caps.calls.is_message and tools and not content:  # a call may come in place of the text
            return Prompt(text, text_opener=text_opener)
        return Prompt(text + text_opener + self.template.quote(content), in_text=bool(content))

    def _render_whole(self, messages: list[Message], tools: list[Message], variables: Variables) -> str:
        """In the first layout that the template takes whole."""
        if variables.get("documents") and "documents" not in self.template.source:
            param = "chat_template_kwargs.documents"
            raise RequestError(f"{param}: the model's chat template has no place for them", param=param)
        stand_ins = _StandIns(messages, tools)
        tried: list[list[Message]] = []
        stand_in_layouts = self._layouts(stand_ins.messages, stand_ins.tools)
        for turns, stand_in_turns in zip(self._layouts(messages, tools), stand_in_layouts, strict=True):
            if turns in tried:
                continue
            tried.append(turns)
            try:
                text = self._render(turns, tools, variables)
                stand_ins.require_all(self._render(stand_in_turns, stand_ins.tools, variables))
                return text
            except RequestError as error:
                fault = error
        raise fault

    def _layouts(self, messages: list[Message], tools: list[Message]) -> Iterator[list[Message]]:
        turns = adapt_history(messages, tools, self.caps, self.template.quote)
        return layouts(turns, self.caps, joins_turns=self.joins_turns)

    def _render(self, turns: list[Message], tools: list[Message], variables: Variables) -> str:
        """Where the template drops or moves the text before a turn's calls, it is put back in its place."""
        caps, shown = self.caps, tools if self.caps.writes_tools else ()
        if caps.writes_text_with_calls:
            return caps.calls.as_written(self.template.render(turns, shown, variables))
        marked = [_with_place_marked(turn, index) for index, turn in enumerate(turns)]
        opening = caps.calls.openers[0] + caps.calls.lead
        text = re.sub(
            re.escape(opening) + _PLACE + _NUMBER,
            lambda place: self.template.quote(turns[int(place[1])]["content"]) + caps.calls.gap + opening,
            caps.calls.as_written(self.template.render(marked, shown, variables)),
        )
        return re.sub(_PLACE + _NUMBER, "", text)  # a result may repeat its call's name


def _with_place_marked(turn: Message, index: int) -> Message:
    if not (turn["content"] and turn.get("tool_calls")):
        return turn
    first, *others = turn["tool_calls"]
    function = {**first["function"], "name": f"{_PLACE}{index:08}{first['function']['name']}"}
    return {**turn, "content": "", "tool_calls": [{**first, "function": function}, *others]}


class _StandIns:
    """The same conversation with a stand-in for each text, which shows whether a template prints it.

    The texts themselves would not: a template may trim or escape them, and a short one is found anywhere.
    """

    def __init__(self, messages: Sequence[Message], tools: Sequence[Message]) -> None:
        self._texts: list[tuple[str, str]] = []  # what each is, and its field
        self.messages = list(map(self._message, messages))
        self.tools = [self._tool(tool) for tool in tools]

    def require_all(self, rendered: str) -> None:
        found = set(map(int, re.findall(_STAND_IN + _NUMBER, rendered)))
        for number, (what, param) in enumerate(self._texts):
            if number not in found:
                raise RequestError(f"The model's chat template leaves out {what}", param=param)

    def _message(self, message: Message) -> Message:
        copy = dict(message)
        if message["content"]:
            copy["content"] = self._stand_in(f"a message with the role {message['role']}", "messages")
        if "tool_calls" in message:
            copy["tool_calls"] = list(map(self._call, message["tool_calls"]))
        return copy

    def _call(self, call: Message) -> Message:
        arguments = f'{{"a": "{self._stand_in("a call of a tool", "messages")}"}}'
        return {**call, "function": {**call["function"], "arguments": arguments}}

    def _tool(self, tool: Message) -> Message:
        description = self._stand_in(f"the tool {tool['function']['name']}", "tools")
        return {**tool, "function": {**tool["function"], "description": description}}

    def _stand_in(self, what: str, param: str) -> str:
        self._texts.append((what, param))
        return f"{_STAND_IN}{len(self._texts) - 1:08}"
