"""Compiles schemas, patterns, choices and grammars for one model, and remembers the recent ones."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, Self

from byheart.decoding.constraint import Grammar
from byheart.models.tokenizers import Tokenizer

if TYPE_CHECKING:
    from byheart.decoding.grammar_vocabulary import GrammarVocabulary

GrammarKind = Literal["json_schema", "json_object", "regex", "choice", "grammar"]
# A kind and its source. In a loose schema, keywords that cannot be enforced are passed over.
Subgrammar = tuple[GrammarKind | Literal["loose_json_schema"], object]

# A compiled grammar's memory grows with its definition, so the cache bounds both.
_CACHED_GRAMMARS = 64
_CACHED_CHARACTERS = 4_000_000


class GrammarCompiler:
    """Free to construct, and shared by any number of threads. `vocabulary` counts the model's logits."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: int) -> None:
        self._shared = _Shared(tokenizer, vocabulary)
        self._tenant = ""

    def for_tenant(self, tenant: str) -> Self:
        """One that finds only this tenant's grammars compiled, or timing would show what others use."""
        twin = copy.copy(self)
        twin._tenant = tenant
        return twin

    def compile(self, kind: GrammarKind, source: object = None) -> Grammar:
        """Takes `source` unchecked. A large one takes a while, so keep this off event loops.

        A RequestError has no `param`: only the caller knows which field held the source.
        """
        # Imported here, so that a process that never sees a grammar never loads llguidance.
        from byheart.decoding.grammar_sources import define

        return self._compiled(define(kind, source))

    def compose(self, lark: str, parts: Mapping[str, Subgrammar], controls: Iterable[int] = ()) -> Grammar:
        """Lark of our own, which names callers' sources as `@name`, and may ask for these control tokens."""
        from byheart.decoding.grammar_sources import define_composed

        loose = any(kind == "loose_json_schema" for kind, _ in parts.values())
        return self._compiled(define_composed(lark, parts), frozenset(controls), loose=loose)

    def _compiled(
        self, definition: str, controls: frozenset[int] = frozenset(), *, loose: bool = False
    ) -> Grammar:
        from byheart.decoding.grammar_matcher import CompiledGrammar

        name = self._tenant, definition
        if (grammar := self._shared.recall(name)) is None:
            # Under no lock, so that one slow grammar holds up no other.
            grammar = CompiledGrammar(self._shared.vocabulary().allowing(controls), definition, loose=loose)
            self._shared.keep(name, grammar)
        return grammar


class _Shared:
    """What the compilers of one model have in common."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self._tokenizer = tokenizer
        self._size = size
        self._vocabulary: GrammarVocabulary | None = None
        # By tenant and definition, least recently used first.
        self._recent: OrderedDict[tuple[str, str], Grammar] = OrderedDict()
        self._lock = threading.Lock()

    def vocabulary(self) -> "GrammarVocabulary":
        from byheart.decoding.grammar_vocabulary import GrammarVocabulary

        with self._lock:
            if self._vocabulary is None:
                self._vocabulary = GrammarVocabulary(self._tokenizer, self._size)
            return self._vocabulary

    def recall(self, name: tuple[str, str]) -> Grammar | None:
        with self._lock:
            if name in self._recent:
                self._recent.move_to_end(name)
            return self._recent.get(name)

    def keep(self, name: tuple[str, str], grammar: Grammar) -> None:
        with self._lock:
            recent = self._recent
            recent[name] = grammar
            while len(recent) > _CACHED_GRAMMARS or sum(len(text) for _, text in recent) > _CACHED_CHARACTERS:
                recent.popitem(last=False)
