"""Finds the batches and the jobs over tables that have work left, and runs each on a thread of its own."""

import logging
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from filelock import Timeout

from byheart.errors import ByheartError, RequestError
from byheart.jobs.executor import TICK_SECONDS
from byheart.jobs.task_models import model_for
from byheart.jobs.uploads.background import LiveServer
from byheart.jobs.uploads.batches import Batch
from byheart.jobs.uploads.files import Files
from byheart.jobs.uploads.run import BatchRun
from byheart.jobs.uploads.store import UploadStore
from byheart.jobs.uploads.table_jobs import TableJob
from byheart.jobs.uploads.table_run import TableRun
from byheart.jobs.uploads.tables import Tables
from byheart.runtime.pool import ServedModel
from byheart.store.quota import is_over_quota

log = logging.getLogger(__name__)

RETRY_SECONDS = 10.0  # after a full disk, or while another process has the batch

_LOOK_SECONDS = 5.0  # for batches that other processes made or left
_SWEEP_SECONDS = 600.0

Work = Batch | TableJob


class BatchWorker:
    """Each tenant's batches run one after another. Tenants run side by side, on one model at a time."""

    def __init__(self, server: LiveServer) -> None:
        self._server = server
        self._runs: dict[str, tuple[Work, threading.Thread]] = {}  # only the worker's own thread changes it
        self._ended: SimpleQueue[str] = SimpleQueue()
        self._resting_until: dict[str, float] = {}
        self._faulty: set[str] = set()  # of those that rest, the ones that met an error
        self._reported: set[str] = set()
        self._news, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="byheart-batches", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Look for work now."""
        self._news.set()

    def stop(self, timeout: float) -> None:
        """Requests under way are dropped, and run again after the next start."""
        self._stopping.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def hindrance(self, job: TableJob) -> str | None:
        """What keeps this server from running it. An error's own words may name the server's files."""
        if job.id in self._faulty:
            return "it met an error, which the server's log shows, and will be tried again"
        try:
            if self._server.models.is_open:
                model_for(self._server.models, job.revision)
        except RequestError as lack:
            return str(lack)
        return None

    def _model_of(self, work: Work) -> ServedModel | None:
        if isinstance(work, Batch):
            return self._server.models.with_own_name(work.model)
        with suppress(RequestError):
            return model_for(self._server.models, work.revision)
        return None

    def _work(self) -> None:
        models, next_sweep = self._server.models, 0.0
        while not self._stopping.is_set():
            is_open = models.is_open
            try:
                stores = UploadStore.all(models.settings.home, models.settings.max_files_mb)
                if is_open:
                    self._start_runs(stores)
                if time.monotonic() >= next_sweep:
                    next_sweep = time.monotonic() + _SWEEP_SECONDS
                    for store in stores:
                        Files(store).delete_expired()
                        Tables(store).delete_expired()
                        store.clear_litter()
            except (ByheartError, OSError, RuntimeError) as error:  # the last: no thread could be started
                self._report(f"cannot look after the batches: {error}")
            self._news.wait(_LOOK_SECONDS if is_open else TICK_SECONDS)
            self._news.clear()
        for _, thread in self._runs.values():
            thread.join()

    def _start_runs(self, stores: list[UploadStore]) -> None:
        while not self._ended.empty():
            del self._runs[self._ended.get()]
        unfinished: list[tuple[Work, UploadStore]] = [
            (each, store) for store in stores for each in store.unfinished(Batch) + store.unfinished(TableJob)
        ]
        is_switching = False  # to another model, which younger batches must not put off for ever
        for batch, store in sorted(unfinished, key=lambda pair: pair[0].id.removeprefix(pair[0].prefix)):
            if batch.id in self._runs or self._resting_until.get(batch.id, 0) > time.monotonic():
                continue
            if batch.status == "in_progress":
                running = [other for other, _ in self._runs.values()]
                if (model := self._model_of(batch)) is None:
                    self._report(f"{batch.id} waits for a server that has its model, {batch.model}")
                    continue
                if any(other.tenant == batch.tenant for other in running):
                    continue
                if is_switching := is_switching or any(
                    self._model_of(other) is not model for other in running
                ):
                    continue
            thread = threading.Thread(target=self._finish, args=(batch, store), name=batch.id, daemon=True)
            thread.start()
            self._runs[batch.id] = batch, thread

    def _finish(self, batch: Work, store: UploadStore) -> None:
        self._resting_until.pop(batch.id, None)
        self._faulty.discard(batch.id)
        try:
            if isinstance(batch, Batch):
                BatchRun(self._server, store, batch, self._stopping).finish()
            else:
                TableRun(self._server, store, batch, self._stopping).finish()
        except Exception as error:
            self._resting_until[batch.id] = time.monotonic() + RETRY_SECONDS
            if not (isinstance(error, Timeout) or is_over_quota(error)):
                self._faulty.add(batch.id)
            if not isinstance(error, ByheartError | Timeout):
                log.exception("%s has paused", batch.id)
            elif isinstance(error, ByheartError) and not self._stopping.is_set():
                self._report(f"{batch.id} has paused: {error}")
        finally:
            self._ended.put(batch.id)
            self.wake()

    def _report(self, message: str) -> None:
        """Once, though it is tried again and again."""
        if message not in self._reported:
            self._reported.add(message)
            log.warning("%s", message)
