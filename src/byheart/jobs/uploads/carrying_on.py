"""What the runs of batches and of tables share: one process has each, and any may stop it."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import closing

from filelock import FileLock

from byheart.errors import EngineError
from byheart.jobs.executor import TICK_SECONDS
from byheart.jobs.journal import Journal
from byheart.jobs.uploads.store import UploadStore, storing

_BYTES_BETWEEN_CHECKS = 1 << 20  # of results, between two looks at the tenant's quota


class Cancelled(Exception):
    pass


class BackgroundRun(ABC):
    def __init__(self, store: UploadStore, id: str, stopping: threading.Event) -> None:
        self._store = store
        self._id = id
        self._input = store.folder / f"{id}.input"
        self._stopping = stopping
        self._next_save = 0.0  # the time at which one is due
        self._next_check = 0  # the size at which one is due

    def finish(self) -> None:
        """Raises filelock's Timeout if another process has it. Only answering needs a model."""
        file = self._input.with_suffix
        with FileLock(file(".lock"), mode=0o600, blocking=False), storing():
            if not self._has_ended():
                with closing(Journal(file(".sqlite"))) as self._journal:
                    self._work()
            for suffix in (".journal", ".sqlite-wal", ".sqlite", ".input", ".lock"):
                file(suffix).unlink(missing_ok=True)

    @abstractmethod
    def _has_ended(self) -> bool: ...

    @abstractmethod
    def _work(self) -> None:
        """From wherever it stands to its end."""

    @abstractmethod
    def _save_progress(self) -> bool:
        """Tells whether to go on, since any process may have cancelled it."""

    def _size(self) -> int:
        """The bytes of all that grows as it runs."""
        return self._journal.size()

    def _poll(self) -> None:
        if self._stopping.is_set():
            raise EngineError("the server is shutting down")
        if time.monotonic() < self._next_save:
            return
        self._next_save = time.monotonic() + TICK_SECONDS
        if not self._save_progress():
            raise Cancelled
        if (size := self._size()) >= self._next_check:
            self._store.check_room()  # or it pauses, until its tenant has deleted some files
            self._next_check = size + _BYTES_BETWEEN_CHECKS
