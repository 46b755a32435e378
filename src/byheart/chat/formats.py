"""How each family of models marks its tool calls and its reasoning.

A format is only fixed texts. The grammar, the reader and the history all follow from them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from byheart.models.tokenizers import Tokenizer

# The parts of those texts that a vocabulary may have as control tokens.
MARKER = re.compile(r"(<[^<>\s]+>|\[/?[A-Z_]+\])")


@dataclass(frozen=True, kw_only=True)
class CallFormat:
    """opener lead NAME middle ARGUMENTS (between NAME middle ARGUMENTS)* end"""

    openers: tuple[str, ...]  # the first is the proper one, and models also write the others
    lead: str
    middle: str = '", "arguments": '
    between: str | None = '}, {"name": "'  # None: one call a turn
    end: str
    gap: str = ""  # between a text and the opener
    is_bare: bool = False  # the opener is plain JSON, so it opens a call only at the answer's start

    def write(self, calls: Iterable[tuple[str, str]]) -> str:
        """From each call's name and arguments."""
        written = (self.between or "").join(name + self.middle + arguments for name, arguments in calls)
        return self.openers[0] + self.lead + written + self.end


HERMES = CallFormat(  # and Qwen and Granite 4
    openers=("<tool_call>",),
    lead='\n{"name": "',
    between='}\n</tool_call>\n<tool_call>\n{"name": "',
    end="}\n</tool_call>",
    gap="\n",
)
LLAMA = CallFormat(
    openers=('{"name": "', '<|python_tag|>{"name": "', '{"type": "function", "name": "'),
    lead="",
    middle='", "parameters": ',
    between=None,
    end="}",
    is_bare=True,
)
MISTRAL_NEMO = CallFormat(openers=("[TOOL_CALLS]",), lead='[{"name": "', end="}]")
MISTRAL_7B = replace(MISTRAL_NEMO, lead=' [{"name": "')
MINISTRAL = CallFormat(openers=("[TOOL_CALLS]",), lead="", middle="[ARGS]", between="[TOOL_CALLS]", end="")
GRANITE = CallFormat(openers=("<|tool_call|>", "<tool_call>"), lead='[{"name": "', end="}]")
NATIVE_FORMATS = (HERMES, MISTRAL_NEMO, MISTRAL_7B, MINISTRAL, GRANITE, LLAMA)

# For templates that know no tools. SmolLM2 was trained on this one, though its template does not say so.
GENERIC = CallFormat(openers=("<tool_call>",), lead='[{"name": "', end="}]</tool_call>")


@dataclass(frozen=True)
class ThoughtFormat:
    """opener REASONING closer gap"""

    opener: str
    closer: str
    gap: str


THINK = ThoughtFormat("<think>", "</think>", "\n\n")
THOUGHT_FORMATS = (
    THINK,
    ThoughtFormat("[THINK]", "[/THINK]", ""),  # Mistral
    ThoughtFormat("<|channel>thought", "<channel|>", ""),  # Gemma 4
    ThoughtFormat("<seed:think>", "</seed:think>", ""),
    ThoughtFormat("<mm:think>", "</mm:think>", ""),  # MiniMax
    ThoughtFormat("<|START_THINKING|>", "<|END_THINKING|>", ""),  # Cohere
    ThoughtFormat("<|inner_prefix|>", "<|inner_suffix|>", ""),  # Apertus
)
# What comes between reasoning and its answer. gpt-oss and Apriel mark only where the answer starts.
REASONING_ENDS = (
    *(format.closer for format in THOUGHT_FORMATS),
    *("<|channel|>final<|message|>", "[BEGIN FINAL RESPONSE]"),
)


@dataclass(frozen=True, kw_only=True)
class Syntax:
    """What one answer can hold beside its text. Its grammar and its reader agree through this."""

    thought: ThoughtFormat | None = None
    starts_in_thought: bool = False  # the prompt has the opener
    calls: CallFormat | None = None
    calls_follow_text: bool = False  # otherwise an answer is text or calls, as its start decides

    def control_tokens(self, tokenizer: Tokenizer) -> dict[str, int]:
        """Those of its markers that are control tokens, and so are missing from the engine's text."""
        texts = [self.thought.opener, self.thought.closer] if self.thought else []
        if self.calls:
            texts += [*self.calls.openers, self.calls.middle, self.calls.end]
        return control_tokens(texts, tokenizer)


def control_tokens(texts: Iterable[str], tokenizer: Tokenizer) -> dict[str, int]:
    """The markers in these texts that the vocabulary has as control tokens."""
    return {
        marker: token
        for marker in MARKER.findall(" ".join(texts))
        for token in tokenizer.encode_verbatim(marker)
        if not tokenizer.token_bytes(token) and tokenizer.token_label(token) == marker.encode()
    }
