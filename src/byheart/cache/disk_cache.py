"""One model's use of the cache folder and of the shared store: the stores, their thread, and the figures."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from byheart.cache.clear_watcher import ClearWatcher
from byheart.cache.ledger import Ledger
from byheart.cache.worker import CacheWorker, Priority
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.store.disk import DiskStore
from byheart.store.protocol import Remote, Store

if TYPE_CHECKING:  # they import the client, which is part of an extra
    from byheart.store.address import Address
    from byheart.store.tiered import TieredStore

_TIDY_SECONDS = 3600.0


class DiskCache:
    def __init__(self, settings: Settings, fingerprint: str) -> None:
        disk = DiskStore.from_settings(settings)
        self._tiered = tiered = _with_shared_store(disk, settings)
        self.store: Store = tiered or disk
        self.shared: Remote | None = tiered.shared if tiered else None
        if tiered:
            tiered.publisher.pin(fingerprint)
        # An expired entry is never served. This is how soon it is also deleted.
        interval = min(_TIDY_SECONDS, max(1.0, disk.lifetime / 10)) if disk.lifetime else _TIDY_SECONDS
        self.worker = CacheWorker(disk.tidy, interval, last=disk.close)
        self.ledger = Ledger(disk, self.worker, fingerprint)
        self.clear_watcher = ClearWatcher(disk, self.worker)

    def wait_until_published(self, seconds: float) -> None:
        if self._tiered:
            self._tiered.publisher.wait(seconds)

    def flush(self) -> None:
        """Returns once every write that was asked for so far has been made, and published if it can be."""
        self.worker.submit(Priority.SPARE, lambda: None).result()
        if self._tiered:
            self._tiered.flush()

    def close(self) -> None:
        self.worker.close()
        if tiered := self._tiered:
            self._tiered = None
            tiered.close()


def shared_address(settings: Settings) -> "Address | None":
    if not settings.shared_store:
        return None
    origin = settings.origin("shared_store")
    if find_spec("redis") is None:
        raise SettingsError(f"{origin} needs the fleet extra: pip install 'byheart[fleet]'")
    from byheart.store.address import Address

    return Address(settings.shared_store.get_secret_value(), origin)


def _with_shared_store(disk: DiskStore, settings: Settings) -> "TieredStore | None":
    if (address := shared_address(settings)) is None:
        return None
    from byheart.store.tiered import TieredStore

    return TieredStore(disk, address, settings)
