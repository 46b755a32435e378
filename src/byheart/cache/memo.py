"""The answer memo: whole answers in the store, by a key made from their requests."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields, is_dataclass, replace

from byheart.cache.disk_cache import DiskCache
from byheart.cache.worker import Priority
from byheart.decoding.request import Delta, Finished, Request, Token
from byheart.store.protocol import Origin, digest

KIND = "answer"
# Raise it with any change to the answer that the same logits give (sampling, stops, text, grammars,
# voting), or to how an answer is stored.
DECODING_VERSION = "2"


class AnswerMemo:
    """`keep` is for any thread, and the others for the worker's."""

    def __init__(self, cache: DiskCache, model: bytes, context: int) -> None:
        """`model` names its logits and its tokenizer."""
        self.worker = cache.worker
        self._store = cache.store
        self._ledger = cache.ledger
        self._model = model
        self._context = context

    def recall(self, request: Request) -> tuple[bytes, tuple[list[Delta], Finished] | None]:
        """The request's key, and its answer if that is stored."""
        key = request_key(request, self._model, self._context)
        return key, _decode(data) if (data := self._store.get(key)) else None

    def keep(self, key: bytes, deltas: list[Delta], end: Finished, origin: Origin) -> None:
        """It is queued with the lookups, so any that starts after this call finds the answer."""
        self.worker.submit(Priority.AWAITED, lambda: self._store.put(key, _encode(deltas, end), KIND, origin))

    def record_hit(self, key: bytes, end: Finished, origin: Origin) -> None:
        self._store.renew([key], origin)
        saved = self._ledger.cost(end.prompt_tokens, end.completion_tokens)
        self._ledger.record_hit("memo", end.prompt_tokens + end.completion_tokens, saved)
        self._ledger.save()


def request_key(request: Request, model: bytes, context: int) -> bytes:
    """Covers every field that requests are compared by, so a new one cannot be left out."""
    room = context - len(request.prompt) - len(request.scored)
    request = replace(
        request, max_tokens=room if request.max_tokens is None else min(room, request.max_tokens)
    )
    if request.sampling.temperature == 0 and request.best_of == 1:
        request = replace(request, sampling=replace(request.sampling, seed=None))
    grammar = request.grammar.key if request.grammar else ""
    settings = json.dumps(replace(request, grammar=None), default=_plain)
    return digest(KIND, DECODING_VERSION, model, grammar, settings)


def _plain(value: object) -> object:
    if is_dataclass(value):
        pairs = [(field.name, getattr(value, field.name)) for field in fields(value) if field.compare]
        return {name: _canonical(item) for name, item in pairs}
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError(f"a request's key cannot hold a {type(value).__name__}")


def _canonical(value: object) -> object:
    """One spelling for values that are equal."""
    if isinstance(value, Mapping):
        return sorted((key, _canonical(item)) for key, item in value.items())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _encode(deltas: list[Delta], end: Finished) -> bytes:
    parts = [astuple(delta) for delta in deltas]
    ending = [end.reason, end.prompt_tokens, end.completion_tokens, end.stop_string, end.consensus]
    return json.dumps([parts, *ending]).encode()


def _decode(data: memoryview) -> tuple[list[Delta], Finished]:
    parts, reason, prompt_tokens, completion_tokens, stop_string, consensus = json.loads(bytes(data))
    deltas = [
        Delta(text, tuple(Token(id_, logprob, tuple(map(tuple, top))) for id_, logprob, top in tokens))
        for text, tokens in parts
    ]
    consensus = consensus and tuple(consensus)
    end = Finished(
        reason,
        prompt_tokens,
        prompt_tokens,
        completion_tokens,
        stop_string,
        from_memo=True,
        consensus=consensus,
    )
    return deltas, end
