"""Lets slow work on another thread, such as compiling a grammar, find out that nobody waits for it."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakValueDictionary

from byheart.errors import RequestError

_POLL_SECONDS = 0.1

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def abandoned_on_exit() -> Iterator[None]:
    """Covers the tasks and pooled threads that are started inside it, since they inherit the context."""
    event = threading.Event()
    token = _abandoned.set(event)
    try:
        yield
    finally:
        event.set()
        _abandoned.reset(token)


def is_abandoned() -> bool:
    event = _abandoned.get()
    return event is not None and event.is_set()


def stop_if_abandoned() -> None:
    if is_abandoned():
        raise RequestError("the request was cancelled", code="cancelled")


class Turns:
    """Lets only so many threads work on each key at once. One that is abandoned stops waiting."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._places: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
        self._lock = threading.Lock()

    @contextmanager
    def of(self, key: Hashable) -> Iterator[None]:
        with self._lock:
            places = self._places.setdefault(key, threading.Semaphore(self._at_once))
        while not places.acquire(timeout=_POLL_SECONDS):
            stop_if_abandoned()
        try:
            yield
        finally:
            places.release()
