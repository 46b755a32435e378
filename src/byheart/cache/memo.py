"""The answer memo: a request that can have only one answer is computed once."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, fields, is_dataclass, replace
from functools import partial

from byheart.cache.disk_cache import DiskCache
from byheart.cache.worker import Priority
from byheart.decoding.request import (
    Answerer,
    Delta,
    Event,
    Failed,
    Finished,
    Listener,
    Request,
    Ticket,
    Token,
)
from byheart.errors import ByheartError, EngineError
from byheart.store.protocol import Origin, digest

KIND = "answer"
# Raise it with any change to the answer that the same logits give (sampling, stops, text, grammars,
# voting), or to how an answer is stored.
DECODING_VERSION = "2"


class AnswerMemo:
    """Replays a stored answer, on the worker's thread, or else passes the request on to `inner`."""

    def __init__(
        self, inner: Answerer, cache: DiskCache, model: bytes, context: int, check: Callable[[Request], None]
    ) -> None:
        """`model` names its logits and its tokenizer. `check` raises what `inner` would for a bad request."""
        self._inner = inner
        self._store = cache.store
        self._worker = cache.worker
        self._ledger = cache.ledger
        self._model = model
        self._context = context
        self._check = check

    def submit(self, request: Request, listener: Listener) -> Ticket:
        is_repeatable = request.sampling.temperature == 0 or request.sampling.seed is not None
        # Warming and pinning are asked for their effect on the caches, and not for an answer.
        if not is_repeatable or request.only_warms or request.pin:
            return self._inner.submit(request, listener)
        self._check(request)
        call = _Call(request, listener)
        self._worker.submit(Priority.AWAITED, partial(self._answer, call))
        return Ticket(call.cancel)

    def _answer(self, call: "_Call") -> None:
        try:
            key = request_key(call.request, self._model, self._context)
            events = _decode(data) if (data := self._store.get(key)) else None
        except Exception:
            self._compute(call, call.listener)
            raise  # for the worker to log
        if events is None:
            self._compute(call, partial(self._record, call, key, []))
        else:
            self._replay(call, key, *events)

    def _replay(self, call: "_Call", key: bytes, deltas: list[Delta], end: Finished) -> None:
        events: list[Event] = [*deltas, end]
        for event in events:
            if call.is_cancelled:
                return
            call.listener(event)
        if call.request.store:
            self._store.renew([key], call.origin)
            saved = self._ledger.cost(end.prompt_tokens, end.completion_tokens)
            self._ledger.record_hit("memo", end.prompt_tokens + end.completion_tokens, saved)
            self._ledger.save()

    def _compute(self, call: "_Call", listener: Listener) -> None:
        if call.is_cancelled:
            return
        try:
            call.hold(self._inner.submit(call.request, listener))
        except Exception as error:  # its caller has gone, so only the listener can hear of it
            call.listener(Failed(error if isinstance(error, ByheartError) else EngineError(repr(error))))

    def _record(self, call: "_Call", key: bytes, deltas: list[Delta], event: Event) -> None:
        if isinstance(event, Delta):
            deltas.append(event)
        elif isinstance(event, Finished) and call.request.store and not call.is_cancelled:
            # Queued with lookups, and before the client hears the end, so that its repeat finds it.
            self._worker.submit(
                Priority.AWAITED, lambda: self._store.put(key, _encode(deltas, event), KIND, call.origin)
            )
        call.listener(event)


class _Call:
    """A request that can be cancelled before or after it is passed on."""

    def __init__(self, request: Request, listener: Listener) -> None:
        self.request = request
        self.listener = listener
        self.origin = Origin(request.tenant, time.time())
        self.is_cancelled = False
        self._ticket: Ticket | None = None

    # Each of these two sets its field before it reads the other's, so at least one of them cancels.

    def hold(self, ticket: Ticket) -> None:
        self._ticket = ticket
        if self.is_cancelled:
            ticket.cancel()

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._ticket is not None:
            self._ticket.cancel()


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
