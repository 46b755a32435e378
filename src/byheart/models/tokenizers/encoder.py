"""An encoder's tokenizer: a text, or a pair of texts, between the model's markers."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from byheart.models.tokenizers.pipeline import require_unicode, shared_pipeline

DEFAULT_PROMPT = ""  # the name of the prefix for a text of no stated kind
# What models, and the clients of other servers, call the two sides of a search.
_SYNONYMS = (("query", "search_query"), ("document", "passage", "corpus", "search_document"))


class EncoderDescription(TypedDict):
    """A text is `opening A closing`, and a pair is `opening A separator B closing`."""

    pipeline: str  # a tokenizer.json that neither pads nor truncates
    opening: list[int]
    separator: list[int]
    closing: list[int]
    has_segments: bool  # whether the model is told which tokens are B's
    prompts: NotRequired[dict[str, str]]  # prefixes that tell it what a text is for, by name


class EncoderInput(NamedTuple):
    tokens: Sequence[int]
    second: int  # where the second segment starts; at the end if there is none


class EncoderTokenizer:
    """Never changes once built, so any number of threads may share it."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        described = cast(EncoderDescription, description)
        self._opening, self._closing = described["opening"], described["closing"]
        self._separator, self._has_segments = described["separator"], described["has_segments"]
        self.prompts = described.get("prompts", {})
        self._pipeline = shared_pipeline(described["pipeline"])
        self._pipeline.encode_special_tokens = True  # a "[SEP]" that someone typed is text

    def prefix(self, name: str) -> str | None:
        """What goes before a text of this kind. None if the model knows no such kind."""
        if name in self.prompts:
            return self.prompts[name]
        synonyms = next((names for names in _SYNONYMS if name in names), ())
        if name != DEFAULT_PROMPT and not synonyms:
            return None
        return next((self.prompts[each] for each in (*synonyms, DEFAULT_PROMPT) if each in self.prompts), "")

    def split(self, text: str) -> list[int]:
        """A text's tokens, without markers."""
        require_unicode(text)
        # Only the batch calls release the GIL.
        (encoding,) = self._pipeline.encode_batch_fast([text], add_special_tokens=False)
        return encoding.ids

    def single(self, tokens: list[int], cut_to: int | None = None) -> EncoderInput:
        if cut_to is not None:
            tokens = tokens[: max(0, cut_to - len(self._opening + self._closing))]
        return self._join(self._opening + tokens + self._closing, [])

    def pair(self, first: list[int], second: list[int], cut_to: int | None = None) -> EncoderInput:
        """A cut takes from the longer text's end, as in transformers."""
        if cut_to is not None:
            room = max(0, cut_to - len(self._opening + self._separator + self._closing))
            half = (room + (len(first) > len(second))) // 2
            first = first[: max(half, room - len(second))]
            second = second[: room - len(first)]
        return self._join(self._opening + first + self._separator, second + self._closing)

    def _join(self, first: list[int], second: list[int]) -> EncoderInput:
        tokens = array("i", first + second)  # a request may hold millions, and a list takes 40 bytes each
        return EncoderInput(tokens, len(first) if self._has_segments else len(tokens))
