"""One thread, on which tenants take turns."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class FairExecutor:
    """A tenant's jobs run in order. Another's next job waits for one or two of them, and never for all."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._queues: dict[str, deque[tuple[Callable[[], Any], Future[Any]]]] = {}  # the next tenant first
        self._lock = threading.Lock()

    def submit(self, tenant: str, job: Callable[[], T]) -> Future[T]:
        """Raises a RuntimeError once it is closed."""
        future: Future[T] = Future()
        with self._lock:
            self._thread.submit(self._run_next)
            self._queues.setdefault(tenant, deque()).append((job, future))
        return future

    def close(self) -> None:
        """After the jobs that are queued."""
        self._thread.shutdown()

    def _run_next(self) -> None:
        with self._lock:
            tenant = next(iter(self._queues))
            job, future = self._queues[tenant].popleft()
            if queue := self._queues.pop(tenant):
                self._queues[tenant] = queue
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
