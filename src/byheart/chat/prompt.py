"""A conversation as the text of a prompt, and the point of the answer at which that text stops."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from byheart.chat.formats.reasoning import ReasoningFormat
from byheart.chat.messages import Message
from byheart.chat.rendering import Renderer


class Prompt(NamedTuple):
    text: str  # in which the callers' strings are quoted
    thought: ReasoningFormat | None = None  # None: the model does not reason, or is past it
    in_thought: bool = False
    in_text: bool = False  # a prefill has begun the answer's text


def write_prompt(
    renderer: Renderer,
    messages: Sequence[Message],
    tools: Sequence[Message],
    variables: Mapping[str, Any],
    prefill: Message | None,
) -> Prompt:
    """`prefill` is the start of the answer, which the model is to continue."""
    content, reasoning = (prefill or {}).get("content", ""), (prefill or {}).get("reasoning_content", "")
    template, thought = renderer.template, renderer.caps.thought
    if thought and (content or reasoning):
        variables = {**variables, "enable_thinking": bool(reasoning)}
    text = renderer.render(messages, tools, variables)
    if thought and not text.rstrip().endswith(thought.closer):
        in_thought = text.rstrip().endswith(thought.opener)
        if reasoning:
            text += ("" if in_thought else f"{thought.opener}\n") + template.quote(reasoning)
            in_thought = True
        # Some templates open a thought whatever they are told.
        if in_thought and (content or variables.get("enable_thinking") is False):
            text += f"\n{thought.closer}{thought.gap}"
        elif not content:
            return Prompt(text, thought, in_thought)
    return Prompt(text + template.quote(content), in_text=bool(content))
