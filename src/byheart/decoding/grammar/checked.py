"""A grammar whose JSON documents must also pass schemas that no grammar can say.

Testing every token of the vocabulary would take too long, so only the one that was drawn is tested. If
it is refused, the mask loses it, and the engine draws again from the same logits.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from blake3 import blake3

from byheart.decoding.constraint import SCHEMA_VIOLATION, Constraint, DocumentFinder, Grammar
from byheart.decoding.grammar.json_cursor import Cursor
from byheart.decoding.grammar.schema import unusable_schema
from byheart.decoding.grammar.schema_check import SchemaCheck
from byheart.decoding.grammar.schema_validation import CompiledSchema, Validator
from byheart.decoding.grammar.vocabulary import GrammarVocabulary
from byheart.errors import RequestError

# Of the engine's CPU time, which all requests share: for an answer, and more for each of its tokens.
SECONDS, SECONDS_PER_TOKEN = 2.0, 0.02

_VERSION = 1  # raise it with any change to which tokens are refused
_MOST_TRIED = 2_000  # tokens, in one search for a way on


class CheckedGrammar:
    def __init__(
        self,
        grammar: Grammar,
        vocabulary: GrammarVocabulary,
        schemas: Mapping[str, str],
        finder: Callable[[], DocumentFinder] | None,
        translated: frozenset[str] = frozenset(),
    ) -> None:
        """`schemas` are JSON texts, by their documents' names. With no `finder`, it is the answer.

        The tokens of the `translated` documents are not JSON, so those are checked only at their ends.
        """
        self.key = blake3(json.dumps([_VERSION, grammar.key, dict(schemas)]).encode()).hexdigest()
        self.inner, self.vocabulary, self.finder, self.translated = grammar, vocabulary, finder, translated
        with _blaming_the_schema():
            self.schemas = {name: CompiledSchema(text) for name, text in schemas.items()}
            for schema in self.schemas.values():
                Validator(schema)  # if this fails, it must not be on the engine's thread
        vocabulary.starting_with(b"\xff")  # the first call sorts the tokens, and the engine should not wait

    def start(self) -> "_Checked":
        return _Checked(self)


class _Checked:
    def __init__(self, grammar: CheckedGrammar) -> None:
        self._matcher = grammar.inner.start()
        self._vocabulary, self._schemas = grammar.vocabulary, grammar.schemas
        self._finder = grammar.finder() if grammar.finder else None
        self._check: SchemaCheck | None = None  # of the document that is open
        self._translated, self._is_translated = grammar.translated, False
        self._cursor = Cursor()
        self._offered: int | None = None  # the grammar's mask at this place
        self._refused = 0
        self._seconds = SECONDS
        if self._finder is None:
            self._open(next(iter(self._schemas)))

    def allowed(self) -> bytes:
        if not (mask := self._grammars_mask() & ~self._refused):
            raise _broken("no token is left that could lead to a valid one")
        return mask.to_bytes(self._vocabulary.mask_bytes, "little")

    def forced(self) -> Sequence[int]:
        return self._matcher.forced()

    def advance(self, token: int) -> bool:
        if self._check and not self._is_translated and (refused := self._refused_with(self._check, token)):
            self._refused |= -1 if token in self.forced()[:1] else refused
            self.allowed()  # raises if none is left
            return False
        if not self._matcher.advance(token):
            return False
        self._offered, self._refused = None, 0
        self._seconds += SECONDS_PER_TOKEN
        for name, data in self._finder(token) if self._finder else [(None, self._vocabulary.piece(token))]:
            if name is not None:
                self._open(name)
            self._read(data)
        return True

    @property
    def complete(self) -> bool:
        return self._matcher.complete and bool(self.allowed())

    def copy(self) -> Constraint:
        return self._matcher.copy()

    def _open(self, name: str) -> None:
        schema, self._is_translated = self._schemas.get(name), name in self._translated
        self._check, self._cursor = SchemaCheck(Validator(schema)) if schema else None, Cursor()

    def _read(self, data: bytes) -> None:
        if (check := self._check) is None:
            return
        with self._timed(check):
            self._cursor, _ = self._cursor.after(data)
        if self._cursor.has_ended:
            self._check = None
            if fault := self._fault(check, self._cursor.text):
                raise _broken(fault)

    def _fault(self, check: SchemaCheck, text: bytes) -> str | None:
        with self._timed(check):
            return check.validator.fault(json.loads(text))

    def _grammars_mask(self) -> int:
        if self._offered is None:
            self._offered = int.from_bytes(self._matcher.allowed(), "little")
            # A number that is the whole answer has no last token of its own.
            ends = self._offered & self._vocabulary.end_bits
            if ends and self._check and self._cursor.text and self._fault(self._check, self._cursor.text):
                self._refused |= ends
        return self._offered

    def _refused_with(self, check: SchemaCheck, token: int) -> int:
        """The bits of the tokens that cannot come here for the same reason as this one: 0 if it can."""
        piece, mask = self._vocabulary.piece(token), self._grammars_mask()
        if token < 0 or not (mask >> token & 1 or token in self.forced()[:1]):
            return 0  # the grammar has the last word on it
        with self._timed(check):
            if (cursor := check.after(self._cursor, piece)) is not None:
                return 1 << token if self._is_dead_end(check, token, cursor) else 0
            starts = (piece[:end] for end in range(1, len(piece) + 1))
            return self._vocabulary.starting_with(
                next(start for start in starts if check.after(self._cursor, start) is None)
            )

    def _is_dead_end(self, check: SchemaCheck, token: int, cursor: Cursor) -> bool:
        """Whether all that the grammar allows after the token would be refused, as when a set is full."""
        if not (check.is_repeating(cursor) or check.is_under_rule(cursor)):
            return False
        pending, seen, tried = [(self._matcher, token, cursor)], set(), 0
        while pending:
            matcher, token, cursor = pending.pop()
            (matcher := matcher.copy()).advance(token)
            forced = matcher.forced()[:1]
            mask = 0 if forced else int.from_bytes(matcher.allowed(), "little")
            if (tried := tried + mask.bit_count() + 1) > _MOST_TRIED:
                return False
            for option in forced or _tokens_in(mask):
                after = check.after(cursor, self._vocabulary.piece(option) or b" ")  # an end token has none
                if after is None or after.text in seen:
                    continue
                if after.has_ended or not (
                    check.is_repeating(after) or (forced and check.is_under_rule(after))
                ):
                    return False
                seen.add(after.text)
                pending.append((matcher, option, after))
        return True

    @contextmanager
    def _timed(self, check: SchemaCheck) -> Iterator[None]:
        check.validator.deadline = time.thread_time() + self._seconds
        try:
            with _blaming_the_schema():
                yield
        finally:
            self._seconds = check.validator.deadline - time.thread_time()


@contextmanager
def _blaming_the_schema() -> Iterator[None]:
    try:
        yield
    except RequestError:
        raise
    except TimeoutError:
        raise unusable_schema("checking it takes too long") from None
    except Exception as error:  # jsonschema takes a schema for valid, and can fail in any way if it is not
        raise unusable_schema(" ".join(str(error).split())[:200] or type(error).__name__) from None


def _tokens_in(mask: int) -> Iterable[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest


def _broken(cause: str) -> RequestError:
    return RequestError(f"the model's answer breaks the JSON schema: {cause}", code=SCHEMA_VIOLATION)
