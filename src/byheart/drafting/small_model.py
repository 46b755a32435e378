"""Drafts from a smaller model with the same vocabulary.

It samples with the request's own noise, so where the two models agree on the odds, they agree on
the token, at any temperature.
"""

import math
from array import array

from byheart.backends.protocol import Backend, Chunk, Resuming
from byheart.cache.prefixes import PrefixCache, common_length
from byheart.drafting.source import LONGEST_MATCH, Guess, Subject

_CATCH_UP_TOKENS = 256  # read in one call, so that a long prompt does not stall the other answers


class SmallModel:
    name = "model"

    def __init__(
        self,
        backend: Backend,
        prefixes: PrefixCache | None,
        resuming: Resuming | None = None,
        places: float = math.inf,
    ) -> None:
        """`places` is how many answers it can follow at once."""
        self.backend, self.prefixes, self.resuming, self.places = backend, prefixes, resuming, places

    def open(self, subject: Subject) -> "_Shadow | None":
        return _Shadow(self, subject) if self.places and not subject.has_pictures else None

    def forget(self, tenant: str | None) -> None:
        if self.prefixes:
            self.prefixes.forget(tenant)


class _Shadow:
    """The small model's copy of one sequence."""

    def __init__(self, model: SmallModel, subject: Subject) -> None:
        model.places -= 1
        backend, prefixes = model.backend, model.prefixes
        self._model, self._backend, self._prefixes, self._subject = model, backend, prefixes, subject
        prompt = array("i", map(ord, subject.prompt))
        length, source = prefixes.longest_match(subject.tenant, prompt) if prefixes else (0, None)
        self._handle = backend.create() if source is None else backend.fork(source, length)
        self._computed = prompt[:length]
        if model.resuming:
            model.resuming.mark_prompt(self._handle, prompt)

    def guess(self, context: str) -> list[Guess]:
        backend = self._backend
        tokens = array("i", context.encode("utf-32", "surrogatepass"))[1:]  # less the byte-order mark
        kept = min(common_length(self._computed, tokens), len(tokens) - 1)
        if self._model.resuming and (resumable := self._model.resuming.resumable(self._handle, kept)) < kept:
            self._model.resuming.mark(self._handle, [kept])  # the next wrong guess costs less
            kept = resumable
        new = tokens[kept : kept + _CATCH_UP_TOKENS]
        if len(tokens) > backend.context or max(new) >= backend.vocabulary:
            return []
        backend.truncate(self._handle, kept)
        del self._computed[kept:]
        while not backend.reserve(self._handle, kept + len(new)):
            if self._prefixes is None or not self._prefixes.evict():
                return []
        self._computed += new
        has_caught_up = len(self._computed) == len(tokens)
        backend.forward([Chunk(self._handle, new, int(has_caught_up))])
        if not has_caught_up:
            return []
        (sample,) = backend.sample([self._subject.draw._replace(position=len(tokens), top_logprobs=0)])
        return [] if sample.token is None else [Guess(sample.token, LONGEST_MATCH, math.exp(sample.logprob))]

    def close(self, answer: str | None) -> None:
        self._model.places += 1
        if self._prefixes is None:
            self._backend.release(self._handle)
        else:
            self._prefixes.keep(self._subject.tenant, self._computed, self._handle)
