"""A request's first stop: one that can have only one answer is computed once."""

import time
from collections.abc import Callable
from functools import partial

from byheart.cache.memo import AnswerMemo
from byheart.cache.worker import Priority
from byheart.chat.voting.answerer import TicketGroup
from byheart.decoding.request import Answerer, Delta, Event, Failed, Finished, Listener, Request, Ticket
from byheart.errors import ByheartError, EngineError
from byheart.store.protocol import Origin


class Remembering:
    """Replays an answer from the memo, on the cache's thread, or else passes the request on to `inner`."""

    def __init__(self, inner: Answerer, memo: AnswerMemo, check: Callable[[Request], None]) -> None:
        """`check` raises what `inner` would for a bad request."""
        self._inner = inner
        self._memo = memo
        self._check = check

    def submit(self, request: Request, listener: Listener) -> Ticket:
        is_repeatable = request.sampling.temperature == 0 or request.sampling.seed is not None
        # Warming and pinning are asked for their effect on the caches, and not for an answer.
        if not is_repeatable or request.only_warms or request.pin:
            return self._inner.submit(request, listener)
        self._check(request)
        tickets, origin = TicketGroup(), Origin(request.tenant, time.time())
        self._memo.worker.submit(Priority.AWAITED, partial(self._answer, request, listener, tickets, origin))
        return Ticket(tickets.cancel)

    def _answer(self, request: Request, listener: Listener, tickets: TicketGroup, origin: Origin) -> None:
        try:
            key, stored = self._memo.recall(request)
        except Exception:
            self._compute(request, listener, tickets)
            raise  # for the worker to log
        deltas, end = stored or ([], None)

        def record(event: Event) -> None:
            if isinstance(event, Delta):
                deltas.append(event)
            elif isinstance(event, Finished) and request.store and not tickets.is_cancelled:
                self._memo.keep(key, deltas, event, origin)  # before the client hears the end, and repeats it
            listener(event)

        if end is None:
            self._compute(request, record, tickets)
            return
        events: list[Event] = [*deltas, end]
        for event in events:
            if tickets.is_cancelled:
                return
            listener(event)
        if request.store:
            self._memo.record_hit(key, end, origin)

    def _compute(self, request: Request, listener: Listener, tickets: TicketGroup) -> None:
        if tickets.is_cancelled:
            return
        try:
            tickets.add(self._inner.submit(request, listener))
        except Exception as error:  # its caller has gone, so only the listener can hear of it
            listener(Failed(error if isinstance(error, ByheartError) else EngineError(repr(error))))
