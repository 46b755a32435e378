"""The one thread on which the caches hash, read and write."""

import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from enum import IntEnum
from typing import Any, TypeVar

from byheart.errors import EngineError

log = logging.getLogger(__name__)

T = TypeVar("T")


class Priority(IntEnum):
    AWAITED = 0  # a request waits for it
    SPARE = 1


class CacheWorker:
    """Jobs of one priority run in order. Each should be short, as nothing interrupts it."""

    def __init__(self, chore: Callable[[], None], chore_seconds: float, last: Callable[[], None]) -> None:
        """`chore` runs first and then at intervals, and `last` when the worker is closed."""
        self._chore, self._chore_seconds, self._last = chore, chore_seconds, last
        self._jobs: queue.PriorityQueue[tuple[Priority, int, Callable[[], Any], Future[Any]]]
        self._jobs = queue.PriorityQueue()
        self._order = itertools.count()
        self._lock = threading.Lock()  # so that no job enters the queue after its last reading
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="byheart-cache", daemon=True)
        self._thread.start()

    def submit(self, priority: Priority, job: Callable[[], T]) -> Future[T | None]:
        """A job that raises is logged and gives None: no fault of a cache may cost a request."""
        future: Future[T | None] = Future()
        with self._lock:
            if self._closed and threading.current_thread() is not self._thread:
                raise EngineError("the model was closed")
            self._jobs.put((priority, next(self._order), job, future))
        return future

    def close(self) -> None:
        """Finish every job, and those that they submit."""
        with self._lock:
            self._closed = True
            self._jobs.put((Priority.SPARE, next(self._order), lambda: None, Future()))  # wakes the thread
        self._thread.join()

    def _run(self) -> None:
        chore_due = 0.0
        while not self._is_finished():
            if time.monotonic() >= chore_due:
                _attempt(self._chore)
                chore_due = time.monotonic() + self._chore_seconds
            with suppress(queue.Empty):
                _, _, job, future = self._jobs.get(timeout=max(0, chore_due - time.monotonic()))
                if future.set_running_or_notify_cancel():
                    future.set_result(_attempt(job))
        _attempt(self._last)

    def _is_finished(self) -> bool:
        with self._lock:
            return self._closed and self._jobs.empty()


def _attempt(job: Callable[[], T]) -> T | None:
    try:
        return job()
    except Exception:
        log.exception("the cache failed")
        return None
