"""One model's use of the cache folder and of the shared store: the stores, their thread, and the figures."""

from concurrent.futures import Future
from importlib.util import find_spec
from threading import Thread
from typing import TYPE_CHECKING

from byheart.cache.clear_watcher import ClearWatcher
from byheart.cache.ledger import Ledger
from byheart.cache.worker import CacheWorker, Priority
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.store.disk import DiskStore

if TYPE_CHECKING:  # it imports the client, which is part of an extra
    from byheart.store.address import Address

_TIDY_SECONDS = 3600.0
_LAST_PUBLISHING_SECONDS = 10.0


class DiskCache:
    def __init__(self, settings: Settings, fingerprint: str) -> None:
        disk, self.tiered = DiskStore.from_settings(settings), None
        if address := shared_address(settings):
            from byheart.store.tiered import TieredStore  # it imports the client too

            disk = self.tiered = TieredStore(disk, address, fingerprint)
        self.store = disk
        # An expired entry is never served. This is how soon it is also deleted.
        interval = min(_TIDY_SECONDS, max(1.0, disk.lifetime / 10)) if disk.lifetime else _TIDY_SECONDS
        self.worker = CacheWorker(disk.tidy, interval, last=disk.close)
        self.ledger = Ledger(disk, self.worker, fingerprint)
        self.clear_watcher = ClearWatcher(disk, self.worker)

    def wait_until_published(self, seconds: float = _LAST_PUBLISHING_SECONDS) -> None:
        if self.tiered:
            self.tiered.publisher.wait(seconds)

    def publishing(self, seconds: float) -> Future[None]:
        """The same wait, for a thread that has other work to do."""
        done: Future[None] = Future()

        def wait() -> None:
            self.wait_until_published(seconds)
            done.set_result(None)

        if self.tiered:
            Thread(target=wait, daemon=True).start()
        else:
            done.set_result(None)
        return done

    def flush(self) -> None:
        """Returns once every write that was asked for so far has been made, and published if it can be."""
        self.worker.submit(Priority.SPARE, lambda: None).result()
        self.wait_until_published()

    def close(self) -> None:
        self.worker.close()
        self.wait_until_published()
        if tiered := self.tiered:
            self.tiered = None
            tiered.disconnect()


def shared_address(settings: Settings) -> "Address | None":
    if not settings.shared_store:
        return None
    origin = settings.origin("shared_store")
    if find_spec("redis") is None:
        raise SettingsError(f"{origin} needs the fleet extra: pip install 'byheart[fleet]'")
    from byheart.store.address import Address

    return Address(settings.shared_store.get_secret_value(), origin)
