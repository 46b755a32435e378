"""Keeps what OCR has read in the cache on disk."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from byheart.store.protocol import Origin, digest
from byheart.tables.documents.ocr import Ocr

if TYPE_CHECKING:  # a reader's process starts in a third of the time without them
    from byheart.config.settings import Settings
    from byheart.store.disk import DiskStore

_KIND = "scans"


@contextmanager
def cached_ocr(settings: "Settings") -> Iterator[Ocr]:
    from byheart.store.disk import DiskStore

    with closing(ScanCache(partial(DiskStore.from_settings, settings), settings.tenant)) as cache:
        yield Ocr(cache if settings.cache else None)


class ScanCache:
    def __init__(self, open_store: Callable[[], "DiskStore"], tenant: str) -> None:
        self._open_store = open_store
        self._origin = Origin(tenant, time.time())

    @cached_property
    def _store(self) -> "DiskStore":
        """Most documents do without it."""
        return self._open_store()

    def get(self, picture: bytes) -> bytes | None:
        key = digest(_KIND, self._origin.tenant, picture)
        if (found := self._store.get(key)) is None:
            return None
        self._store.renew([key], self._origin)
        return bytes(found)

    def put(self, picture: bytes, found: bytes) -> None:
        self._store.put(digest(_KIND, self._origin.tenant, picture), found, _KIND, self._origin)

    def close(self) -> None:
        if "_store" in vars(self):
            self._store.close()
