"""Finds the batches that have work left, and runs them on a thread and an event loop of its own."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable

from filelock import Timeout
from starlette.exceptions import HTTPException

from byheart.errors import ByheartError
from byheart.runtime.offers import Offer
from byheart.server.batches.direct import DirectClient
from byheart.server.batches.files import Files
from byheart.server.batches.records import Batch, Batches
from byheart.server.batches.run import TICK_SECONDS, Run
from byheart.server.batches.shelf import Shelf
from byheart.server.metrics import Trace
from byheart.server.service import Service

log = logging.getLogger(__name__)

RETRY_SECONDS = 10.0  # after a full disk, or while another process has the batch

_LOOK_SECONDS = 5.0  # for batches that other processes made or left
_SWEEP_SECONDS = 600.0


class BatchWorker:
    """Each tenant's batches run one after another. Tenants run side by side, on one model at a time."""

    def __init__(self, service: Service, count: Callable[[Trace], None]) -> None:
        """`count` hears of every request that has ended, on the worker's thread."""
        self._service = service
        self._count = count
        self._runs: dict[str, tuple[Batch, asyncio.Task[None]]] = {}
        self._resting_until: dict[str, float] = {}
        self._reported: set[str] = set()
        self._has_news = self._is_stopping = False
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def wake(self) -> None:
        """Look for work now. The first call starts the thread."""
        self._has_news = True
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="byheart-batches", daemon=True)
                self._thread.start()

    def stop(self, timeout: float) -> None:
        """Requests under way are dropped, and run again after the next start."""
        self._is_stopping = True
        if self._thread:
            self._thread.join(timeout)

    def _run(self) -> None:
        asyncio.run(self._work())  # which cancels the runs as it returns

    async def _work(self) -> None:
        self._client = DirectClient(self._service, background=True)
        next_look = next_sweep = 0.0
        while not self._is_stopping:
            now = time.monotonic()
            try:
                if self._service.is_open and (self._has_news or now >= next_look):
                    self._has_news, next_look = False, now + _LOOK_SECONDS
                    self._start_runs()
                if now >= next_sweep:
                    next_sweep = now + _SWEEP_SECONDS
                    self._sweep()
            except (ByheartError, OSError) as error:
                self._report(f"cannot look after the batches: {error}")
            await asyncio.sleep(TICK_SECONDS / 5)

    def _start_runs(self) -> None:
        shelves = Shelf.all(self._service.settings.home, self._service.settings.max_files_mb)
        unfinished = [(batch, shelf) for shelf in shelves for batch in Batches(shelf).unfinished()]
        is_switching = False  # to another model, which younger batches must not put off for ever
        for batch, shelf in sorted(unfinished, key=lambda pair: pair[0].id):
            if batch.id in self._runs or self._resting_until.get(batch.id, 0) > time.monotonic():
                continue
            offer = next((each for each in self._service.offers if each.outline.name == batch.model), None)
            if batch.status == "in_progress":
                running = [other for other, _ in self._runs.values()]
                if offer is None:
                    self._report(f"{batch.id} waits for a server that has its model, {batch.model}")
                if offer is None or any(other.tenant == batch.tenant for other in running):
                    continue
                if is_switching := is_switching or any(other.model != batch.model for other in running):
                    continue
            self._runs[batch.id] = batch, asyncio.create_task(self._finish(batch, shelf, offer))

    async def _finish(self, batch: Batch, shelf: Shelf, offer: Offer | None) -> None:
        self._resting_until.pop(batch.id, None)
        try:
            await Run(self._service, self._client, self._count, shelf, batch.id).finish(offer)
        except Exception as error:
            self._resting_until[batch.id] = time.monotonic() + RETRY_SECONDS
            if isinstance(error, ByheartError | HTTPException):
                self._report(f"{batch.id} has paused: {error}")
            elif not isinstance(error, Timeout):
                log.exception("%s has paused", batch.id)
        finally:
            del self._runs[batch.id]
            self._has_news = True

    def _sweep(self) -> None:
        for shelf in Shelf.all(self._service.settings.home):
            Files(shelf).delete_expired()
            shelf.clear_litter()

    def _report(self, message: str) -> None:
        """Once, though it is tried again and again."""
        if message not in self._reported:
            self._reported.add(message)
            log.warning("%s", message)
