"""How models mark their reasoning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReasoningFormat:
    """opener REASONING closer gap"""

    opener: str
    closer: str
    gap: str


THINK = ReasoningFormat("<think>", "</think>", "\n\n")
REASONING_FORMATS = (
    THINK,
    ReasoningFormat("[THINK]", "[/THINK]", ""),  # Mistral
    ReasoningFormat("<|channel>thought", "<channel|>", ""),  # Gemma 4
    ReasoningFormat("<seed:think>", "</seed:think>", ""),
    ReasoningFormat("<mm:think>", "</mm:think>", ""),  # MiniMax
    ReasoningFormat("<|START_THINKING|>", "<|END_THINKING|>", ""),  # Cohere
    ReasoningFormat("<|inner_prefix|>", "<|inner_suffix|>", ""),  # Apertus
)
# What comes between reasoning and its answer. gpt-oss and Apriel mark only where the answer starts.
REASONING_ENDS = (
    *(format.closer for format in REASONING_FORMATS),
    *("<|channel|>final<|message|>", "[BEGIN FINAL RESPONSE]"),
)
