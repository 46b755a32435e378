"""OCR for the commands that read documents, with what it has read kept in the cache on disk."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property

from byheart.config.settings import Settings
from byheart.store.disk import DiskStore
from byheart.store.protocol import Origin, digest
from byheart.tables.documents.ocr import Ocr

_KIND = "scans"


@contextmanager
def cached_ocr(settings: Settings) -> Iterator[Ocr]:
    with ExitStack() as stack:
        yield Ocr(_Memo(settings, stack) if settings.cache else None)


class _Memo:
    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._settings, self._stack = settings, stack
        self._origin = Origin(settings.tenant, time.time())

    @cached_property
    def _store(self) -> DiskStore:
        """Most documents do without it."""
        return self._stack.enter_context(closing(DiskStore.from_settings(self._settings)))

    def get(self, picture: bytes) -> bytes | None:
        key = digest(_KIND, self._origin.tenant, picture)
        if (found := self._store.get(key)) is None:
            return None
        self._store.renew([key], self._origin)
        return bytes(found)

    def put(self, picture: bytes, found: bytes) -> None:
        self._store.put(digest(_KIND, self._origin.tenant, picture), found, _KIND, self._origin)
