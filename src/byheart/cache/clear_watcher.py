"""Notices that another process has cleared the cache, so that this one can forget what it has in RAM."""

import time
from collections.abc import Iterator
from queue import SimpleQueue

from byheart.cache.worker import CacheWorker, Priority
from byheart.store.disk import DiskStore


class ClearWatcher:
    """A tenant of None stands for all."""

    def __init__(self, store: DiskStore, worker: CacheWorker) -> None:
        self._store = store
        self._worker = worker
        self._start = time.time()
        self._times: dict[str | None, float] = {}
        self._news: SimpleQueue[str | None] = SimpleQueue()

    def look(self) -> None:
        """For any thread. What it finds is in `news` before any later job of the worker's has ended."""
        self._worker.submit(Priority.AWAITED, self._read)

    def news(self) -> Iterator[str | None]:
        """For one thread: the tenants that were cleared since it last asked."""
        while not self._news.empty():
            yield self._news.get()

    def came_after(self, tenant: str, moment: float) -> bool:
        return any(self._times.get(cleared, 0) >= moment for cleared in (tenant, None))

    def _read(self) -> None:
        for tenant, cleared_at in self._store.clearings().items():
            if cleared_at >= self._start and cleared_at != self._times.get(tenant):
                self._times[tenant] = cleared_at
                self._news.put(tenant)
