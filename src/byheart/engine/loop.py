"""The engine: one thread that runs step after step, and a queue for everyone else to reach it."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from byheart.backends.protocol import Backend
from byheart.cache.disk_tier import DiskTier, Retired
from byheart.decoding.request import Delta, Event, Failed, Finished, Listener, Request, Ticket
from byheart.decoding.sequence import Sequence
from byheart.engine.stats import Stats
from byheart.engine.stepper import Stepper
from byheart.errors import EngineError, RequestError

log = logging.getLogger(__name__)

MAX_TOP_LOGPROBS = 20


class Engine:
    def __init__(self, stepper: Stepper, disk: DiskTier | None = None) -> None:
        self._backend = stepper.backend
        self._stepper = stepper
        self._disk = disk
        self._listeners: dict[Sequence, Listener] = {}
        self._ends: dict[Sequence, Finished] = {}  # held back until their prompts are on the disk
        # None ends the thread.
        self._inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()  # so that no request enters the inbox after its last reading
        self._end: EngineError | None = None
        self._thread = threading.Thread(target=self._run, name="byheart-engine", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._end is None

    @property
    def active(self) -> int:
        """Requests that are waiting or running."""
        return len(self._listeners)

    def stats(self) -> Stats:
        """For any thread. The figures may be a step apart from each other."""
        totals, running = self._stepper.totals, len(self._stepper.scheduler.running)
        return replace(
            totals,
            running=running,
            waiting=max(0, self.active - running),
            kv_used_tokens=self._backend.used_tokens,
            kv_capacity_tokens=self._backend.capacity,
            drafts=dict(totals.drafts),
        )

    def check(self, request: Request) -> None:
        """Raise what `submit` would."""
        _check(request, self._backend)
        self._check_alive()

    def submit(self, request: Request, listener: Listener) -> Ticket:
        _check(request, self._backend)
        sequence = Sequence(request)
        with self._lock:
            self._check_alive()
            add = self._disk.look_up(sequence) if self._disk else partial(self._stepper.add, sequence)
            self._listeners[sequence] = listener
            self._inbox.put(add)
        return Ticket(partial(self._inbox.put, partial(self._drop, sequence)))

    def flush(self) -> None:
        """Returns once the KV of finished requests is on the disk."""
        done = threading.Event()
        if self._disk:
            self._inbox.put(self._disk.flush)
        self._inbox.put(done.set)
        while self.alive and not done.wait(timeout=1):
            pass

    def close(self) -> None:
        """Stop after the current step. Unfinished requests fail, and what was computed is saved."""
        self._inbox.put(None)
        self._thread.join()

    def _check_alive(self) -> None:
        if self._end is not None:
            raise EngineError(str(self._end))

    def _run(self) -> None:
        try:
            wait = None
            while self._read_inbox(wait):
                wait = self._work()
        except Exception as error:
            log.exception("the engine stopped")
            self._fail_all(EngineError(f"the engine stopped: {error!r}"))
            return
        unfinished = self._fail_all(EngineError("the model was closed"))
        if self._disk:
            for sequence in unfinished:
                self._drop(sequence)
            self._disk.flush()

    def _fail_all(self, end: EngineError) -> list[Sequence]:
        with self._lock:
            self._end = end
        sequences = list(self._listeners)
        for sequence in sequences:
            _notify(self._listeners.pop(sequence), Failed(end))
        return sequences

    def _read_inbox(self, wait: float | None) -> bool:
        """Waits this many seconds for a first message, or with None for ever. False if it is told to end."""
        if wait == 0 and self._inbox.empty():
            return True
        with suppress(queue.Empty):
            while (action := self._inbox.get(timeout=wait)) is not None:
                action()
                wait = 0
            return False
        return True

    def _work(self) -> float | None:
        """Makes a step if it can. Says how long the thread may then sleep."""
        if self._disk:
            if self._disk.awaited and not self._write_awaited(self._disk):
                return 0
            for sequence in self._disk.before_step():
                self._stepper.add(sequence)
        start = time.perf_counter()
        events = self._stepper.step()
        if events is None:
            return self._disk.while_idle() if self._disk else None
        if self._disk:
            self._disk.after_step(self._stepper.width, time.perf_counter() - start)
        for sequence, event in events:
            self._deliver(sequence, event)
        return 0

    def _write_awaited(self, disk: DiskTier) -> bool:
        """Says whether a step may follow. Only live answers are worth the risk that it evicts a prompt."""
        requests = [sequence.request for sequence in list(self._listeners)]
        has_live = not all(request.background or request.only_warms for request in requests)
        for sequence, fault, must_repeat in disk.write_awaited(between_steps=has_live):
            if (end := self._ends.pop(sequence, None)) and must_repeat:
                disk.look_up(sequence)()
            elif end:
                _notify(self._listeners.pop(sequence), Failed(fault) if fault else end)
        return has_live

    def _deliver(self, sequence: Sequence, event: Event) -> None:
        listener = self._listeners.get(sequence)
        if not isinstance(event, Delta):
            disk_tokens, fault, is_awaited = self._retire(sequence)
            if isinstance(event, Finished):
                end = replace(event, disk_tokens=disk_tokens)
                if is_awaited and listener:
                    self._ends[sequence] = end
                    return
                event = Failed(fault) if fault else end
            self._listeners.pop(sequence, None)
        if listener is not None and not _notify(listener, event):
            self._drop(sequence)

    def _drop(self, sequence: Sequence) -> None:
        self._retire(sequence)
        self._ends.pop(sequence, None)
        self._listeners.pop(sequence, None)

    def _retire(self, sequence: Sequence) -> Retired:
        self._stepper.remove(sequence)
        retired = self._disk.retire(sequence) if self._disk else Retired()
        if sequence in self._listeners and sequence not in self._ends:  # a late cancellation comes here again
            self._stepper.totals.disk_tokens += retired.disk_tokens
            self._stepper.totals.ram_tokens += (sequence.cached or 0) - retired.disk_tokens
        return retired


def _notify(listener: Listener, event: Event) -> bool:
    """False if the listener broke, which must not stop the other requests."""
    try:
        listener(event)
    except Exception:
        log.exception("a request's listener failed")
        return False
    return True


def _check(request: Request, backend: Backend) -> None:
    if not request.prompt:
        raise RequestError("the prompt is empty", param="prompt")
    if request.scored and request.top_logprobs is None:
        raise RequestError("scoring tokens needs logprobs", param="top_logprobs")
    if not all(request.endings):
        raise RequestError("an ending to score is empty", param="prompt")
    length = len(request.prompt) + max(map(len, (request.scored, *request.endings)))
    if length >= backend.context:
        raise RequestError(
            f"the prompt has {length} tokens, but the context of {backend.context} tokens "
            "must hold it and its answer",
            param="prompt",
            code="context_length_exceeded",
        )
    for name, tokens in (
        ("prompt", [token for token in request.prompt if token >= 0] if request.pictures else request.prompt),
        ("prompt", list(chain(request.scored, *request.endings))),
        ("logit_bias", request.sampling.logit_bias),
    ):
        for token in (min(tokens, default=0), max(tokens, default=0)):
            if not 0 <= token < backend.vocabulary:
                raise RequestError(
                    f"{name} has the token id {token}, but ids run from 0 to {backend.vocabulary - 1}",
                    param=name,
                )
    if request.max_tokens is not None and request.max_tokens < 0:
        raise RequestError(f"max_tokens cannot be {request.max_tokens}", param="max_tokens")
    if request.top_logprobs is not None and not 0 <= request.top_logprobs <= MAX_TOP_LOGPROBS:
        raise RequestError(f"top_logprobs must be from 0 to {MAX_TOP_LOGPROBS}", param="top_logprobs")
