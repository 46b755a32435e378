"""How each family of models marks its tool calls and its reasoning.

A new tool-call format is a file here with a `CallFormat`, and an entry in `NATIVE_FORMATS`.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from byheart.chat.formats import gemma, granite, harmony, hermes, lfm, llama, mistral, qwen_xml
from byheart.chat.formats.base import CallFormat
from byheart.chat.formats.lark import MARKER
from byheart.chat.formats.reasoning import ReasoningFormat
from byheart.models.tokenizers import Tokenizer

# A template has the first of these in which it writes a sample call.
NATIVE_FORMATS: tuple[CallFormat, ...] = (
    hermes.HERMES,
    mistral.MISTRAL_NEMO,
    mistral.MISTRAL_7B,
    mistral.MINISTRAL,
    granite.GRANITE,
    llama.LLAMA,
    qwen_xml.QWEN_XML,
    gemma.GEMMA,
    lfm.LFM,
    harmony.HARMONY,
)


@dataclass(frozen=True, kw_only=True)
class Syntax:
    """What one answer can hold beside its text. Its grammar and its parser both follow from this."""

    thought: ReasoningFormat | None = None
    starts_in_thought: bool = False  # the prompt has the opener
    text_opener: str = ""  # comes before the answer's text, and is not in the prompt
    calls: CallFormat | None = None
    calls_follow_text: bool = False  # otherwise an answer is text or calls, as its start decides

    def control_tokens(self, tokenizer: Tokenizer) -> dict[str, int]:
        texts = [self.thought.opener, self.thought.closer, self.thought.gap] if self.thought else []
        texts.append(self.text_opener)
        return control_tokens([*texts, *(self.calls.fixed_texts if self.calls else ())], tokenizer)


PLAIN_TEXT = Syntax()


def control_tokens(texts: Iterable[str], tokenizer: Tokenizer) -> dict[str, int]:
    """The markers in these texts that the vocabulary has as control tokens."""
    return {
        marker: token
        for marker in MARKER.findall(" ".join(texts))
        for token in tokenizer.encode_verbatim(marker)
        if not tokenizer.token_bytes(token) and tokenizer.token_label(token) == marker.encode()
    }
