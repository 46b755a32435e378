"""What a chat template knows of tools and reasoning, found by showing it a sample conversation."""

from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

from byheart.chat.formats import GENERIC, NATIVE_FORMATS, THOUGHT_FORMATS, CallFormat, ThoughtFormat
from byheart.chat.template import ChatTemplate
from byheart.chat.tools import Function
from byheart.errors import RequestError

_TOOL = Function(
    name="probe",
    description="PROBE-TOOL",
    parameters={"type": "object", "properties": {"a": {"type": "string", "description": "a"}}},
)
_QUESTION = {"role": "user", "content": "Hi"}
_CALL = {
    "id": "call00000",
    "type": "function",
    "function": {"name": "probe", "arguments": {"a": "PROBE-CALL"}},
}
_ROUND = [
    _QUESTION,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "PROBE-RESULT", "tool_call_id": "call00000", "name": "probe"},
]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    thought: ThoughtFormat | None
    has_system_role: bool
    calls: CallFormat = GENERIC
    # What the template does not write, `history` writes into the messages.
    writes_tools: bool = False
    writes_calls: bool = False
    writes_results: bool = False

    @classmethod
    def of(cls, template: ChatTemplate) -> "Dialect":
        if template not in _KNOWN:
            _KNOWN[template] = cls._probe(template)
        return _KNOWN[template]

    @classmethod
    def _probe(cls, template: ChatTemplate) -> Self:
        system = {"role": "system", "content": "PROBE-SYSTEM"}
        generic = cls(
            thought=next((format for format in THOUGHT_FORMATS if format.closer in template.source), None),
            has_system_role="PROBE-SYSTEM" in _try(template, [system, _QUESTION]),
        )
        prompt = _try(template, _ROUND)
        if "PROBE-TOOL" not in prompt:
            return generic
        writes_calls = "PROBE-CALL" in prompt
        for format in NATIVE_FORMATS:
            # Without its end, where Mistral's templates put the call's id.
            sample = format.write([("probe", '{"a": "PROBE-CALL"}')]).removesuffix(format.end)
            if (sample if writes_calls else format.openers[0]) in prompt and (
                writes_calls or not format.is_bare
            ):
                return replace(
                    generic,
                    calls=format,
                    writes_tools=True,
                    writes_calls=writes_calls,
                    writes_results="PROBE-RESULT" in prompt,
                )
        return generic

    def generic(self) -> Self:
        return type(self)(thought=self.thought, has_system_role=self.has_system_role)


_KNOWN: WeakKeyDictionary[ChatTemplate, Dialect] = WeakKeyDictionary()


def _try(template: ChatTemplate, messages: list[Any]) -> str:
    try:
        return template.render(messages, [_TOOL.definition])
    except RequestError:
        return ""
