"""The Grammar and Constraint protocols, on llguidance's matcher."""

import re
from collections.abc import Sequence
from typing import Self

from blake3 import blake3
from llguidance import LLMatcher, LLTokenizer, get_version

from byheart.decoding.abandonment import is_abandoned
from byheart.decoding.grammar.limits import (
    MAX_FORCED_TOKENS,
    PARSER_LIMITS,
    TRIAL_SECONDS,
    is_safe_to_compile,
)
from byheart.decoding.grammar.vocabulary import GrammarVocabulary
from byheart.errors import RequestError

# llguidance's words, where they name no keyword or speak of its own workings.
_PLAIN_WORDS = {
    "NoExtension": "it leads to a point where no token of this model can follow",
    "oneOf constraints": "oneOf is supported only where its choices exclude each other; use anyOf",
    "Too many items": "it is too complex, or it can never end",
    "Current row has": "it is too complex: too many alternatives are open at once",
    "too many expressions": "it is too complex: a pattern, enum or fixed text is too large",
    "schema too large": "it is too complex: anyOf, allOf and $ref multiply into too many cases",
}
_KEYWORDS = {
    "regex parse error": "pattern",
    "lookarounds": "pattern",
    "Pointer": "$ref",
    "Anchor": "$ref",
    "Resource": "$ref or $schema",
}

_QUOTATION = re.compile(r"\s*(\d+ \||\^+$|<non-verbose/>)")


def compile_matcher(tokenizer: LLTokenizer, definition: str) -> LLMatcher:
    if not is_safe_to_compile(definition, give_up=is_abandoned):
        raise _unusable(f"it is nested too deeply, or takes over {TRIAL_SECONDS} seconds to compile")
    matcher = LLMatcher(tokenizer, definition, log_level=0, limits=PARSER_LIMITS)
    if matcher.is_error():
        raise _unusable(matcher.get_error())
    return matcher


class CompiledGrammar:
    def __init__(self, vocabulary: GrammarVocabulary, definition: str, *, loose: bool = False) -> None:
        self.key = blake3(f"{get_version()}\n{definition}".encode()).hexdigest()
        self._vocabulary = vocabulary
        self._matcher = compile_matcher(vocabulary.llguidance, definition)
        # A warning is of something that it would not enforce.
        self.warnings = self._matcher.get_grammar_warnings()
        if self.warnings and not loose:
            raise _unusable(self.warnings[0])

        # The first free choice is often the hardest. Reaching it here refuses a grammar that fails
        # there before any token, and every answer starts from the lexer's tables built on the way.
        rehearsal = Matcher(vocabulary, self._matcher)
        rehearsal.allowed()  # before `forced`, which would do the same work but hold the GIL
        if all(map(rehearsal.advance, rehearsal.forced())):
            rehearsal.allowed()
        self._matcher.reset()

    def start(self) -> "Matcher":
        return Matcher(self._vocabulary, self._matcher.deep_copy())


class Matcher:
    def __init__(self, vocabulary: GrammarVocabulary, matcher: LLMatcher) -> None:
        self._vocabulary = vocabulary
        self._matcher = matcher

    def allowed(self) -> bytes:
        mask = self._matcher.compute_bitmask()
        self._check()
        return self._vocabulary.model_mask(mask)

    def forced(self) -> Sequence[int]:
        tokens = self._matcher.compute_ff_tokens()
        self._check()
        if len(tokens) > MAX_FORCED_TOKENS:
            raise _unusable(f"it can never end, or fixes over {MAX_FORCED_TOKENS:,} tokens in a row")
        return tokens

    def advance(self, token: int) -> bool:
        # Unlike consume_token, this does not leave the matcher in an error state when it refuses.
        taken = self._vocabulary.allows(token) and self._matcher.try_consume_tokens([token]) == 1
        self._check()
        return taken

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def copy(self) -> Self:
        return type(self)(self._vocabulary, self._matcher.deep_copy())

    def _check(self) -> None:
        if self._matcher.is_error():
            raise _unusable(self._matcher.get_error())


def _unusable(error: str) -> RequestError:
    cause = next((words for sign, words in _PLAIN_WORDS.items() if sign in error), None)
    if cause is None:
        # Drop the lines that quote the source and point into it.
        cause = " ".join(line.strip() for line in error.splitlines() if not _QUOTATION.match(line))
        if len(cause) > 300:  # it holds a long pattern, and the reason comes last
            cause = f"{cause[:150]} ... {cause[-150:]}"
        cause = next((f"{word}: {cause}" for sign, word in _KEYWORDS.items() if sign in error), cause)
    return RequestError(f"the grammar cannot be used: {cause}")
