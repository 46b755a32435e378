"""The disk, with the shared store behind it."""

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from byheart.store.address import Address
from byheart.store.disk import DiskStore
from byheart.store.link import Connection
from byheart.store.protocol import Entry, Origin
from byheart.store.shared import SharedStore

log = logging.getLogger(__name__)

_MOST_JOBS = 4096  # beyond it the oldest are dropped; their entries are offered again when next used


class TieredStore(DiskStore):
    """`first_from` and `last_before` speak of the disk alone, so that a caller can tell what is near."""

    def __init__(self, disk: DiskStore, address: Address, fingerprint: str) -> None:
        """It opens the folder of `disk` again, and leaves that store to the publisher's thread."""
        super().__init__(disk.path, disk.cap, disk.lifetime)
        # Two links, so that no lookup waits behind an upload.
        self._links = reading, writing = Connection(address, "read"), Connection(address, "publish to")
        self.shared = SharedStore(reading)
        self.publisher = Publisher(disk, SharedStore(writing, disk.lifetime), fingerprint)

    def get(self, key: bytes) -> memoryview | None:
        data = super().get(key)
        return self.shared.get(key) if data is None else data

    def put(
        self, key: bytes, data: bytes | memoryview, kind: str, origin: Origin, parent: bytes | None = None
    ) -> bool:
        if kept := super().put(key, data, kind, origin, parent):
            self.publisher.offer([key], origin.tenant)
        return kept

    def renew(self, keys: Sequence[bytes], origin: Origin) -> int:
        """Counts those on the disk. Offering them again is what refills a store that was restarted."""
        self.publisher.offer(keys, origin.tenant)
        return super().renew(keys, origin)

    def discard(self, key: bytes) -> None:
        super().discard(key)
        self.publisher.withdraw(key)

    def read_before(self, key: bytes, count: int) -> list[Entry]:
        entries = {entry.key: entry for entry in self.shared.read_before(key, count)}
        entries |= {entry.key: entry for entry in super().read_before(key, count)}
        return [entries[found] for found in sorted(entries, reverse=True)[:count]]

    def disconnect(self) -> None:
        self.publisher.close()
        for link in self._links:
            link.close()


class Publisher:
    """Copies entries from the disk to the shared store, on a thread of its own, so that no request waits.

    Jobs hold keys and no data, so a store that falls behind costs no memory.
    """

    def __init__(self, disk: DiskStore, shared: SharedStore, fingerprint: str) -> None:
        """Both stores are for its thread alone."""
        self._disk = disk
        self._shared = shared
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._is_closed = False
        self._submit(partial(self._pin, fingerprint))
        threading.Thread(target=self._run, name="byheart-publisher", daemon=True).start()

    def offer(self, keys: Sequence[bytes], tenant: str) -> None:
        """Mark the keys as used in the shared store, and copy those that it lacks."""
        self._submit(partial(self._publish, keys, tenant))

    def withdraw(self, key: bytes) -> None:
        self._submit(partial(self._shared.discard, key))

    def wait(self, seconds: float) -> None:
        """Until everything offered so far is published, or for this long."""
        reached = threading.Event()
        self._submit(reached.set)
        reached.wait(seconds)

    def close(self) -> None:
        """Drops the jobs that are left."""
        self._is_closed = True
        self._jobs.put(None)

    def _submit(self, job: Callable[[], None]) -> None:
        if self._jobs.qsize() >= _MOST_JOBS:
            with suppress(queue.Empty):  # its thread has just caught up
                self._jobs.get_nowait()
        self._jobs.put(job)

    def _run(self) -> None:
        while (job := self._jobs.get()) and not self._is_closed:
            try:
                job()
            except Exception:
                log.exception("publishing to the shared store failed")
        self._disk.close()

    def _publish(self, keys: Sequence[bytes], tenant: str) -> None:
        for key in self._shared.renew(keys):
            data = None if self._is_closed else self._disk.get(key)
            if data is None or not self._shared.put(key, data, tenant):
                return

    def _pin(self, fingerprint: str) -> None:
        weights = fingerprint.partition("-")[0]
        if (pinned := self._shared.pin(weights, fingerprint)) != fingerprint:
            log.warning(
                "this node shares nothing with those whose fingerprint is %s, as its own is %s; "
                "give all of them one --kv-type and one version of byheart",
                *(pinned, fingerprint),
            )
