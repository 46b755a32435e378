"""A regex or a grammar for the text inside a JSON string, whose escapes hide it from the answer's grammar."""

from llguidance import LLMatcher, LLTokenizer

from byheart.decoding.grammar.matcher import compile_matcher
from byheart.decoding.grammar.schema import unusable_schema
from byheart.decoding.grammar.schema_widening import TEXT_FORM
from byheart.decoding.grammar.sources import define


def compile_text_form(form: object) -> LLMatcher:
    match form:
        case ["regex" | "grammar" as kind, source]:
            return compile_matcher(LLTokenizer("byte"), define(kind, source).text)
    raise unusable_schema(f"{TEXT_FORM} is not supported")


class TextReader:
    """Each text that it is asked about is nearly the last one, so it reads only from where they part."""

    def __init__(self, form: LLMatcher) -> None:
        self._matcher = form.deep_copy()
        self._read = b""

    def accepts(self, text: bytes, *, whole: bool) -> bool:
        """Whether the text follows the form or, unless it is `whole`, starts one that does."""
        common, step = min(len(self._read), len(text)), 1
        while not text.startswith(self._read[:common]):
            common, step = max(0, common - step), 2 * step
        self._matcher.rollback(len(self._read) - common)
        self._read = text[: common + self._matcher.try_consume_tokens(list(text[common:]))]
        return len(self._read) == len(text) and (not whole or self._matcher.is_accepting())
