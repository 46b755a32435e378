"""The tokens of a model's past answers, kept so that it can draft from them after a restart."""

import secrets
import time
from array import array
from collections.abc import Callable
from functools import partial

from byheart.cache.worker import CacheWorker, Priority
from byheart.store.disk import DiskStore
from byheart.store.protocol import Origin, digest

KIND = "archive"
_READS_PER_JOB = 32


class AnswerLog:
    """An entry for each answer, under a key that sorts by time. No method blocks."""

    def __init__(self, store: DiskStore, worker: CacheWorker, model: bytes) -> None:
        self._store = store
        self._worker = worker
        self._model = model
        self._last_stamp = 0

    def append(self, origin: Origin, tokens: "array[int]") -> None:
        key = self._next_key(origin.tenant) + secrets.token_bytes(4)  # other processes read the same clock
        put = partial(self._store.put, key, tokens.tobytes(), KIND, origin)
        self._worker.submit(Priority.SPARE, put)

    def load(self, tenant: str, most_tokens: int, done: Callable[[list["array[int]"]], None]) -> None:
        """Give `done`, on the worker's thread, the newest answers so far that fit, oldest first."""
        answers: list[array[int]] = []

        def read_before(key: bytes, room: int) -> None:
            entries = self._store.read_before(key, _READS_PER_JOB)
            for answer in (array("i", bytes(entry.data)) for entry in entries if entry.data):
                if (room := room - len(answer)) < 0:
                    break
                answers.append(answer)
            if room >= 0 and len(entries) == _READS_PER_JOB:
                self._worker.submit(Priority.SPARE, partial(read_before, entries[-1].key, room))
                return
            done(answers[::-1])

        self._worker.submit(Priority.SPARE, partial(read_before, self._next_key(tenant), most_tokens))

    def _next_key(self, tenant: str) -> bytes:
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        return digest(KIND, self._model, tenant) + self._last_stamp.to_bytes(8, "big")
