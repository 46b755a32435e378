"""The disk, with the shared store behind it."""

from collections.abc import Sequence

from byheart.store.address import Address
from byheart.store.disk import DiskStore
from byheart.store.link import Connection
from byheart.store.protocol import Entry, Origin
from byheart.store.publisher import Publisher
from byheart.store.shared import SharedStore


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
