"""A connection to the shared store that never raises, and never keeps its caller waiting for long."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

import redis

from byheart.store.address import Address

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 1.0
RETRY_SECONDS = 1.0
_SILENT_SECONDS = 600.0  # after a warning, for others of the same cause
_REGAINED = 0.1  # of the budget, each second
# A healthy store answers within these, which costs none of the budget.
_FAIR_SECONDS = 0.02
_FAIR_BYTES_PER_SECOND = 20e6


class DelayBudget:
    """A budget of delay, which refills slowly. A timeout alone would let every call be almost that late."""

    def __init__(self) -> None:
        self._whole_at = time.monotonic()

    @property
    def seconds(self) -> float:
        return PATIENCE_SECONDS - max(0, self._whole_at - time.monotonic()) * _REGAINED

    def spend(self, seconds: float) -> None:
        now = time.monotonic()
        whole_at = max(now, self._whole_at) + max(0, seconds) / _REGAINED
        self._whole_at = min(whole_at, now + PATIENCE_SECONDS / _REGAINED)


class Connection:
    """For one caller. Calls run on a thread of their own, as no socket timeout bounds a name lookup or a
    reply that trickles. After a fault that thread alone tries the store, until it answers in good time.
    """

    def __init__(self, address: Address, purpose: str) -> None:
        """`purpose` completes "cannot ... the shared store"."""
        self._subject = f"{purpose} the shared store at {address}"
        self.client = address.client()  # it may build commands anywhere, but sends them only in `call`
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._budget = DelayBudget()
        self._silent_until: dict[str, float] = {}  # by cause
        self._has_told_of_outage = False
        self.is_up = True
        threading.Thread(target=self._run, name="byheart-link", daemon=True).start()

    def call(self, action: Callable[[], T], sent_bytes: int = 0) -> T | None:
        """None if the store is away, refuses, or takes too long."""
        if not self.is_up:
            return None
        outcome: Future[T] = Future()
        start = time.monotonic()
        self._calls.put((action, outcome))
        if not wait([outcome], _fair_seconds(sent_bytes) + self._budget.seconds).done:
            outcome.cancel()
            self._budget.spend(PATIENCE_SECONDS)
            self._go_down("it is too slow")
            return None
        if error := outcome.exception():
            self._report(error)
            return None
        result = outcome.result()
        moved_bytes = sent_bytes + (len(result) if isinstance(result, bytes) else 0)
        self._budget.spend(time.monotonic() - start - _fair_seconds(moved_bytes))
        return result

    def close(self) -> None:
        """Does not wait for a call that hangs."""
        self._calls.put(None)

    def _report(self, error: BaseException) -> None:
        if not isinstance(error, redis.ResponseError):
            self._go_down(str(error).rstrip(".") or type(error).__name__)
        else:  # one that refuses a command still takes others
            self._warn("it is full" if isinstance(error, redis.OutOfMemoryError) else _without_command(error))

    def _go_down(self, cause: str) -> None:
        self._has_told_of_outage = self._warn(cause)
        self.is_up = False

    def _warn(self, cause: str) -> bool:
        if is_news := (now := time.monotonic()) >= self._silent_until.get(cause, now):
            self._silent_until[cause] = now + _SILENT_SECONDS
            log.warning("cannot %s: %s; answers are not affected", self._subject, cause)
        return is_news

    def _run(self) -> None:
        while True:
            try:
                call = self._calls.get(timeout=RETRY_SECONDS)
            except queue.Empty:
                if not self.is_up and self._answers_in_time():
                    self.is_up = True
                    if self._has_told_of_outage:
                        log.info("can %s again", self._subject)
                continue
            if call is None:
                self.client.close()
                return
            action, outcome = call
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(action())
                except Exception as error:
                    outcome.set_exception(error)

    def _answers_in_time(self) -> bool:
        with suppress(Exception):
            self.client.ping()  # connects, which takes several round trips
            start = time.monotonic()
            self.client.ping()
            return time.monotonic() - start < PATIENCE_SECONDS * _REGAINED
        return False


def _fair_seconds(size: int) -> float:
    return _FAIR_SECONDS + size / _FAIR_BYTES_PER_SECOND


def _without_command(error: redis.ResponseError) -> str:
    """The client quotes a pipeline's failed command, which holds users' data."""
    return str(error).rpartition("of pipeline caused error: ")[2].rstrip(".")
