"""Drafts from a smaller model with the same vocabulary.

It samples with the request's own noise, so where the two models agree on the probabilities, they
agree on the token, at any temperature.
"""

import math
from array import array

from byheart.backends.protocol import Chunk, LoadedModel
from byheart.cache.prefixes import PrefixCache, common_length
from byheart.drafting.source import LONGEST_MATCH, DraftRequest, Guess

_CATCH_UP_TOKENS = 256  # read in one call, so that a long prompt does not stall the other answers


class SmallModel:
    def __init__(self, model: LoadedModel, *, cache: bool) -> None:
        self.backend, self.snapshots = model.backend, model.snapshots
        self.prefixes = PrefixCache(model.backend, model.cached if cache else 0)
        self.places = math.inf if model.cached is None else model.parallel  # answers that it can still follow

    def open(self, request: DraftRequest) -> "_ModelProposer | None":
        return _ModelProposer(self, request) if self.places and not request.has_pictures else None


class _ModelProposer:
    """The small model's copy of one sequence."""

    def __init__(self, model: SmallModel, request: DraftRequest) -> None:
        model.places -= 1
        backend, prefixes = model.backend, model.prefixes
        self._model, self._backend, self._prefixes, self._request = model, backend, prefixes, request
        prompt = array("i", map(ord, request.prompt))
        length, source = prefixes.longest_match(request.tenant, prompt)
        self._handle = backend.create() if source is None else backend.fork(source, length)
        self._computed = prompt[:length]
        if model.snapshots:
            model.snapshots.snapshot_prompt(self._handle, prompt)

    def guess(self, context: str) -> list[Guess]:
        backend, snapshots = self._backend, self._model.snapshots
        tokens = array("i", context.encode("utf-32", "surrogatepass"))[1:]  # less the byte-order mark
        kept = min(common_length(self._computed, tokens), len(tokens) - 1)
        if snapshots and (resumable := snapshots.resumable(self._handle, kept)) < kept:
            snapshots.snapshot_at(self._handle, [kept])  # the next wrong guess costs less
            kept = resumable
        new = tokens[kept : kept + _CATCH_UP_TOKENS]
        if len(tokens) > backend.context or max(new) >= backend.vocabulary:
            return []
        backend.truncate(self._handle, kept)
        del self._computed[kept:]
        if not self._prefixes.reserve(self._handle, kept + len(new)):
            return []
        self._computed += new
        has_caught_up = len(self._computed) == len(tokens)
        backend.forward([Chunk(self._handle, new, int(has_caught_up))])
        if not has_caught_up:
            return []
        (sample,) = backend.sample([self._request.draw._replace(position=len(tokens), top_logprobs=0)])
        return [] if sample.token is None else [Guess(sample.token, LONGEST_MATCH, math.exp(sample.logprob))]

    def close(self, answer: str | None) -> None:
        self._model.places += 1
        self._prefixes.keep(self._request.tenant, self._computed, self._handle)
