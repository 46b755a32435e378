"""The Store that is the disk, with the shared store behind it."""

from collections.abc import Sequence

from byheart.config.settings import Settings
from byheart.errors import ByheartError
from byheart.store.address import Address
from byheart.store.disk import DiskStore
from byheart.store.link import Connection
from byheart.store.protocol import Entry, Origin
from byheart.store.publisher import Publisher
from byheart.store.shared import SharedStore

_LAST_PUBLISHING_SECONDS = 10.0


class TieredStore:
    """`first_from` and `last_before` speak of the disk alone, so that a caller can tell what is near."""

    def __init__(self, disk: DiskStore, address: Address, settings: Settings) -> None:
        self._disk = disk
        # Two links, so that no lookup waits behind an upload.
        self._links = reading, writing = Connection(address, "read"), Connection(address, "publish to")
        self.shared = SharedStore(reading)
        self.publisher = Publisher(DiskStore.from_settings(settings), SharedStore(writing, disk.lifetime))

    def get(self, key: bytes) -> memoryview | None:
        data = self._disk.get(key)
        return self.shared.get(key) if data is None else data

    def put(
        self, key: bytes, data: bytes | memoryview, kind: str, origin: Origin, parent: bytes | None = None
    ) -> bool:
        if kept := self._disk.put(key, data, kind, origin, parent):
            self.publisher.offer([key], origin.tenant)
        return kept

    def renew(self, keys: Sequence[bytes], origin: Origin) -> int:
        """Counts those on the disk. Offering them again is what refills a store that was restarted."""
        self.publisher.offer(keys, origin.tenant)
        return self._disk.renew(keys, origin)

    def confirm(self, keys: Sequence[bytes], origin: Origin) -> ByheartError | None:
        return self._disk.confirm(keys, origin)

    def discard(self, key: bytes) -> None:
        self._disk.discard(key)
        self.publisher.withdraw(key)

    def first_from(self, key: bytes) -> bytes | None:
        return self._disk.first_from(key)

    def last_before(self, key: bytes) -> bytes | None:
        return self._disk.last_before(key)

    def read_before(self, key: bytes, count: int) -> list[Entry]:
        entries = {entry.key: entry for entry in self.shared.read_before(key, count)}
        entries |= {entry.key: entry for entry in self._disk.read_before(key, count)}
        return [entries[found] for found in sorted(entries, reverse=True)[:count]]

    def flush(self) -> None:
        self.publisher.wait(_LAST_PUBLISHING_SECONDS)

    def close(self) -> None:
        self.flush()
        self.publisher.close()
        for link in self._links:
            link.close()
