"""Compiles schemas, patterns, choices and grammars for one model, and remembers the recent ones."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Literal, Self

from byheart.decoding.constraint import DocumentFinder, Grammar
from byheart.models.tokenizers import Tokenizer

if TYPE_CHECKING:
    from byheart.decoding.grammar.sources import GrammarDefinition
    from byheart.decoding.grammar.vocabulary import GrammarVocabulary

GrammarKind = Literal["json_schema", "json_object", "regex", "choice", "grammar"]
# In a loose schema, what can be neither enforced nor checked is passed over.
_Kind = GrammarKind | Literal["loose_json_schema"]
Subgrammar = tuple[_Kind, object]

_Name = tuple[str, "GrammarDefinition"]  # with its tenant

# A compiled grammar's memory grows with its definition, so the cache bounds both.
_CACHED_GRAMMARS = 64
_CACHED_CHARACTERS = 4_000_000


class GrammarCompiler:
    """Free to construct, and shared by any number of threads. `vocabulary` counts the model's logits."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: int) -> None:
        self._tenant = ""
        # The twins that `for_tenant` makes share the rest.
        self._vocabulary = cache(partial(_index_vocabulary, tokenizer, vocabulary))
        self._recent: OrderedDict[_Name, Grammar] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()

    def for_tenant(self, tenant: str) -> Self:
        """One that finds only this tenant's grammars compiled, or timing would show what others use."""
        twin = copy.copy(self)
        twin._tenant = tenant
        return twin

    def forget(self, tenant: str | None) -> None:
        """Drop one tenant's compiled grammars, or all."""
        with self._lock:
            for name in [name for name in self._recent if tenant in (None, name[0])]:
                del self._recent[name]

    def compile(self, kind: _Kind, source: object = None) -> Grammar:
        """Takes `source` unchecked. A large one takes a while, so keep this off event loops.

        A RequestError has no `param`: only the caller knows which field held the source.
        """
        # Imported here, so that a process that never sees a grammar never loads llguidance.
        from byheart.decoding.grammar.sources import define

        return self._compiled(define(kind, source), loose=kind == "loose_json_schema")

    def compose(
        self,
        lark: str,
        parts: Mapping[str, Subgrammar],
        controls: Iterable[int],
        finder: Callable[[], DocumentFinder],
        translated: Collection[str] = (),
    ) -> Grammar:
        """Lark of our own, which names callers' sources as `@name`, and may ask for these control tokens.

        `finder` tells, for one answer, which of its bytes are which part's. The `translated` parts are not
        written as JSON, so they are checked when the finder has made a whole document of them.
        """
        from byheart.decoding.grammar.sources import define_composed

        loose = any(kind == "loose_json_schema" for kind, _ in parts.values())
        definition = define_composed(lark, parts, translated)
        return self._compiled(definition, frozenset(controls), finder, loose=loose)

    def _compiled(
        self,
        definition: "GrammarDefinition",
        controls: frozenset[int] = frozenset(),
        finder: Callable[[], DocumentFinder] | None = None,
        *,
        loose: bool = False,
    ) -> Grammar:
        from byheart.decoding.grammar.matcher import CompiledGrammar

        name, recent = (self._tenant, definition), self._recent
        with self._lock:
            if name in recent:
                recent.move_to_end(name)
                return recent[name]
            vocabulary = self._vocabulary().allowing(controls)
        # Under no lock, so that one slow grammar holds up no other.
        compiled = CompiledGrammar(vocabulary, definition.text, loose=loose or bool(definition.unenforced))
        grammar: Grammar = compiled
        # llguidance enforces a oneOf whose choices exclude each other, and warns of any other.
        lost = [each for each in definition.unenforced if compiled.warnings or each.keywords != {"oneOf"}]
        if lost:
            from byheart.decoding.grammar.checked import CheckedGrammar  # slow to import

            schemas = {each.name: each.schema for each in lost}
            translated = frozenset(each.name for each in lost if each.is_translated)
            grammar = CheckedGrammar(compiled, vocabulary, schemas, finder, translated)
        with self._lock:
            recent[name] = grammar
            while len(recent) > _CACHED_GRAMMARS or sum(map(_characters, recent)) > _CACHED_CHARACTERS:
                recent.popitem(last=False)
        return grammar


def _index_vocabulary(tokenizer: Tokenizer, size: int) -> "GrammarVocabulary":
    from byheart.decoding.grammar.vocabulary import GrammarVocabulary

    return GrammarVocabulary(tokenizer, size)


def _characters(name: _Name) -> int:
    text, unenforced = name[1]
    return len(text) + sum(len(each.schema) for each in unenforced)
