"""How models mark their reasoning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReasoningFormat:
    """opener REASONING closer gap text_opener TEXT"""

    opener: str
    closer: str
    gap: str
    needs_gap: bool = True  # otherwise the model may leave it out
    padding: str = "\n"  # at both ends of the reasoning
    text_opener: str = ""  # also where there is no reasoning
    efforts: tuple[str, ...] = ()  # the only ones that the model knows, if its template takes any

    @property
    def end(self) -> str:
        """The last marker before the answer's text."""
        return self.text_opener or self.closer


THINK = ReasoningFormat("<think>", "</think>", "\n\n")
REASONING_FORMATS = (
    THINK,
    ReasoningFormat("[THINK]", "[/THINK]", ""),  # Mistral
    ReasoningFormat("<|channel>thought", "<channel|>", ""),  # Gemma 4
    ReasoningFormat("<seed:think>", "</seed:think>", ""),
    ReasoningFormat("<mm:think>", "</mm:think>", ""),  # MiniMax
    ReasoningFormat("<|START_THINKING|>", "<|END_THINKING|>", ""),  # Cohere
    ReasoningFormat("<|inner_prefix|>", "<|inner_suffix|>", ""),  # Apertus
    ReasoningFormat(  # Harmony
        "<|channel|>analysis<|message|>",
        "<|end|>",
        "<|start|>assistant",
        padding="",
        text_opener="<|channel|>final<|message|>",
        efforts=("low", "medium", "high"),
    ),
)
# What comes between reasoning and its answer. Apriel marks only where the answer starts.
REASONING_ENDS = (*(format.end for format in REASONING_FORMATS), "[BEGIN FINAL RESPONSE]")
