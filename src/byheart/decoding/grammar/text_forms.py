"""A regex or a grammar for the text inside a JSON string, whose escapes hide it from the answer's grammar."""

from llguidance import LLMatcher, LLTokenizer

from byheart.decoding.grammar.matcher import compile_matcher
from byheart.decoding.grammar.schema_widening import TEXT_FORM
from byheart.decoding.grammar.sources import define
from byheart.errors import RequestError


class TextForm:
    def __init__(self, form: object) -> None:
        match form:
            case ["regex" | "grammar" as kind, source]:
                self._matcher = compile_matcher(LLTokenizer("byte"), define(kind, source).text)
            case _:
                raise RequestError(f"the JSON schema cannot be used: {TEXT_FORM} is not supported")

    def reader(self) -> "TextReader":
        return TextReader(self._matcher.deep_copy())


class TextReader:
    """Each text that it is asked about is nearly the last one, so it reads only from where they part."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher
        self._read = b""

    def accepts(self, text: bytes, *, whole: bool) -> bool:
        """Whether the text follows the form or, unless it is `whole`, starts one that does."""
        common, step = min(len(self._read), len(text)), 1
        while not text.startswith(self._read[:common]):
            common, step = max(0, common - step), 2 * step
        self._matcher.rollback(len(self._read) - common)
        self._read = text[: common + self._matcher.try_consume_tokens(list(text[common:]))]
        return len(self._read) == len(text) and (not whole or self._matcher.is_accepting())
