"""What a chat template knows of roles, tools and reasoning, found by showing it a sample conversation."""

from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

from byheart.chat.formats import NATIVE_FORMATS
from byheart.chat.formats.base import CallFormat
from byheart.chat.formats.generic import GENERIC
from byheart.chat.formats.keyword_calls import KeywordCallFormat
from byheart.chat.formats.reasoning import REASONING_ENDS, REASONING_FORMATS, THINK, ReasoningFormat
from byheart.chat.template import ChatTemplate
from byheart.chat.tools import Function
from byheart.errors import RequestError
from byheart.store.protocol import digest

NO_EFFORT = ("none", "minimal")
_EFFORTS = (*NO_EFFORT, "low", "medium", "high", "xhigh", "max")

_TOOL = Function(
    name="probe",
    description="PROBE-TOOL",
    parameters={"type": "object", "properties": {"a": {"type": "string", "description": "a"}}},
)
_SYSTEM = {"role": "system", "content": "PROBE-SYSTEM"}
_QUESTION = {"role": "user", "content": "Hi"}
_ANSWER = {"role": "assistant", "content": "PROBE-ANSWER"}
_CALL = {
    "id": "call00000",
    "type": "function",
    "function": {"name": "probe", "arguments": {"a": "PROBE-CALL"}},
}
_ROUND: list[dict[str, Any]] = [
    _QUESTION,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "PROBE-RESULT", "tool_call_id": "call00000", "name": "probe"},
]


@dataclass(frozen=True)
class Capabilities:
    thought: ReasoningFormat | None
    has_system_role: bool
    takes_later_system: bool  # or at least has a name for the role
    system_comes_last: bool  # the template puts it in the user's last turn
    calls: CallFormat = GENERIC
    # What the template does not write, `history` writes into the messages.
    writes_tools: bool = False
    writes_calls: bool = False
    writes_results: bool = False
    writes_text_with_calls: bool = True
    says_thinking: bool = False  # for `reasoning_content`

    @classmethod
    def of(cls, template: ChatTemplate) -> "Capabilities":
        if template not in _KNOWN:
            _KNOWN[template] = cls._probe(template)
        return _KNOWN[template]

    @classmethod
    def _probe(cls, template: ChatTemplate) -> Self:
        two_questions = _try(template, [_SYSTEM, _QUESTION, _ANSWER, _QUESTION])
        first = _try(template, [_SYSTEM, _QUESTION])
        later = _try(template, [_QUESTION, _ANSWER, _SYSTEM, _QUESTION])
        generic = cls(
            thought=next((format for format in REASONING_FORMATS if format.end in template.source), None),
            has_system_role="PROBE-SYSTEM" in first,
            takes_later_system="system" in first.lower().replace("probe-system", "")
            or "PROBE-SYSTEM" in later,
            system_comes_last="PROBE-SYSTEM" in two_questions.partition("PROBE-ANSWER")[2],
        )
        prompt = _try(template, _ROUND)
        if "PROBE-TOOL" not in prompt:
            return generic
        writes_calls = "PROBE-CALL" in prompt
        with_text = _try(template, [_QUESTION, {**_ANSWER, "tool_calls": [_CALL]}, _ROUND[-1]])
        before_call = with_text.partition("PROBE-CALL")[0]  # Gemma 4's puts it after the results
        thinking = _try(template, [_QUESTION, {**_ROUND[1], "thinking": "PROBE-THOUGHT"}, _ROUND[-1]])
        for format in NATIVE_FORMATS:
            if writes_calls:
                matches = format.appears_in(prompt, ("probe", '{"a": "PROBE-CALL"}'))
            else:
                matches = format.is_named_in(prompt)
            if matches:
                return replace(
                    generic,
                    thought=generic.thought and (format.thought or generic.thought),
                    calls=format,
                    writes_tools=True,
                    writes_calls=writes_calls,
                    writes_results="PROBE-RESULT" in prompt,
                    writes_text_with_calls=not writes_calls or "PROBE-ANSWER" in before_call,
                    says_thinking="PROBE-THOUGHT" in thinking,
                )
        return generic

    def generic(self) -> Self:
        """As if the template knew no tools."""
        return type(self)(self.thought, self.has_system_role, self.takes_later_system, self.system_comes_last)


_KNOWN: WeakKeyDictionary[ChatTemplate, Capabilities] = WeakKeyDictionary()


def revised(identity: bytes, template: ChatTemplate) -> bytes:
    """Gives a new identity to just those models whose answers a fix has changed.

    Journals and the memo reuse an answer under its model's identity. Raising the decoding version would
    make every stored batch start again.
    """
    revisions = []
    prompt, source = _try(template, [_SYSTEM, _QUESTION]), template.source
    if prompt and "PROBE-SYSTEM" not in prompt:  # it takes one without complaint, and does not print it
        revisions.append("the system message is kept")
    if THINK.closer not in source and any(end in source for end in REASONING_ENDS):
        revisions.append("reasoning is told from the answer")
    caps = Capabilities.of(template)
    if isinstance(caps.calls, KeywordCallFormat) or (caps.thought and caps.thought.text_opener):
        revisions.append("calls are in the model's own format")
    return digest(identity, *revisions) if revisions else identity


def nearest_effort(effort: str, template: ChatTemplate) -> str:
    """Models know few of the levels: gpt-oss has no "none", and Qwen3.8's template refuses "high"."""
    if "reasoning_effort" not in template.source:
        return effort
    thought, wanted = Capabilities.of(template).thought, _EFFORTS.index(effort)
    known = thought.efforts if thought and thought.efforts else _EFFORTS
    for level in sorted(known, key=lambda level: abs(_EFFORTS.index(level) - wanted - 0.1)):  # a tie goes up
        if _try(template, [_QUESTION], reasoning_effort=level, enable_thinking=effort not in NO_EFFORT):
            return level
    return effort


def _try(template: ChatTemplate, messages: list[Any], **variables: Any) -> str:
    try:
        return template.render(messages, [_TOOL.definition], variables)
    except RequestError:
        return ""
