"""Bytes by key on a local disk, which processes share. Any fault costs a log line and some time."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from byheart.config.settings import Settings
from byheart.errors import ByheartError, RequestError, shortage_behind
from byheart.store.folder import ENTRIES_FOLDER, INDEX_FILE, Folder
from byheart.store.index import Holding
from byheart.store.protocol import DIGEST_BYTES, Entry, Origin, cleared_meanwhile
from byheart.store.quota import OVER_QUOTA

log = logging.getLogger(__name__)

T = TypeVar("T")

_PAUSE_SECONDS = 10.0  # after waiting in vain for another process, so that not every request waits
# Faults of the moment or of the disk, which a new index would not cure.
_NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
# SQLite names only a write that met ENOSPC as such, and not a user's quota or a journal that cannot be made.
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}


class CacheSummary(NamedTuple):
    size: int
    cap: int
    holdings: Mapping[str, Holding]  # by kind
    counters: Mapping[str, float]


class DiskStore:
    """Used from one thread. It touches the disk only when it is first used.

    What cannot be read or trusted is absent, and raises nothing.
    """

    def __init__(self, path: Path, cap: int | None = None, lifetime: float | None = None) -> None:
        """`cap` is in bytes; None follows the free space. `lifetime` is in seconds since the last use."""
        self.path = path
        self.lifetime = lifetime
        self.cap = cap
        self._folder: Folder | None = None
        self._reported: set[str] = set()
        self._paused_until = 0.0
        self._fault: str | None = None  # the latest, unless an entry has been written since

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        megabytes, days = settings.cache_size_mb, settings.cache_days
        settings.make_home()  # for its mode, which creating it as a parent would not set
        return cls(settings.cache_folder, megabytes and megabytes * 2**20, days and days * 86400)

    def get(self, key: bytes) -> memoryview | None:
        """Exactly what was put. Reading does not count as a use."""
        return self._try(lambda folder: folder.get(key))

    def file_size(self, key: bytes) -> int | None:
        """A few dozen bytes more than what was put. It reads none of them."""
        return self._try(lambda folder: folder.file_size(key))

    def put(
        self, key: bytes, data: bytes | memoryview, kind: str, origin: Origin, parent: bytes | None = None
    ) -> bool:
        """Whether it was kept. An entry needs its parent, which is never evicted before it."""
        if is_kept := bool(self._try(lambda folder: folder.put(key, data, kind, origin, parent))):
            self._fault = None
        return is_kept

    def renew(self, keys: Sequence[bytes], origin: Origin) -> int:
        """Mark keys as used, up to the first that is absent, and say how many that was."""
        return self._try(lambda folder: folder.renew(keys, origin)) or 0

    def confirm(self, keys: Sequence[bytes], origin: Origin) -> ByheartError | None:
        """For keys that were just put: why they are not all on the disk, and pinned if the origin asks."""
        try:
            if self._try(lambda folder: folder.confirm(keys, origin)):
                return None
        except RequestError as refusal:
            return refusal
        if self._fault:
            return ByheartError(f"the prompt was read, but cannot be kept on the disk: {self._fault}")
        if self._try(lambda folder: folder.index.cleared_between(origin.tenant, origin.time, time.time())):
            return cleared_meanwhile()
        reason = "the prompt does not fit in the cache on disk, beside what is pinned; see --cache-size-mb"
        return RequestError(reason, code=OVER_QUOTA)

    def clearings(self) -> Mapping[str | None, float]:
        """When each tenant was last cleared; None stands for all. It makes no folder where there is none."""
        return (self._has_index and self._try(lambda folder: folder.index.clearings())) or {}

    def discard(self, key: bytes) -> None:
        """Remove an entry, unless it is pinned."""
        self._try(lambda folder: folder.discard(key))

    def first_from(self, key: bytes) -> bytes | None:
        """The least stored key that is not below this one."""
        return self._try(lambda folder: folder.index.first_from(key))

    def last_before(self, key: bytes) -> bytes | None:
        """The greatest stored key that is below this one."""
        return self._try(lambda folder: folder.index.last_before(key))

    def read_before(self, key: bytes, count: int) -> list[Entry]:
        """Up to `count` entries below this key that start with the same digest, the greatest first."""
        entries: list[Entry] = []
        while len(entries) < count:
            earlier = self.last_before(entries[-1].key if entries else key)
            if earlier is None or earlier[:DIGEST_BYTES] != key[:DIGEST_BYTES]:
                break
            entries.append(Entry(earlier, DiskStore.get(self, earlier)))
        return entries

    def count(self, amounts: Mapping[str, float]) -> None:
        """Add to named counters, which last until the whole cache is cleared."""
        self._try(lambda folder: folder.index.count(amounts))

    def counters(self) -> Mapping[str, float]:
        return self._try(lambda folder: folder.index.counters()) or {}

    def tidy(self) -> None:
        self._try(Folder.tidy)

    def close(self) -> None:
        if self._folder is not None:
            self._folder.index.close()
            self._folder = None

    # Someone is waiting for these three, and must hear if they fail.

    def summary(self) -> CacheSummary:
        summary = self._insist(
            "read",
            lambda folder: CacheSummary(folder.size(), folder.cap, folder.index.holdings(), self.counters()),
        )
        return summary or CacheSummary(0, self.cap or 0, {}, {})

    def prune(self) -> None:
        self._insist("prune", Folder.prune)

    def clear(self, tenant: str | None = None) -> None:
        """Erase one tenant's entries, or all. No process can then add any for an earlier request."""
        self._insist("clear", lambda folder: folder.clear(tenant))

    @property
    def _has_index(self) -> bool:
        try:
            return (self.path / INDEX_FILE).stat().st_size > 0
        except OSError:
            return False

    def _try(self, action: Callable[[Folder], T]) -> T | None:
        if time.monotonic() < self._paused_until:
            return None
        try:
            return self._apply(action)
        except (OSError, sqlite3.Error) as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._fault = cause = _cause(error)
            if cause not in self._reported:
                self._reported.add(cause)
                log.warning("cannot use the cache in %s: %s; answers are not affected", self.path, cause)
            return None

    def _insist(self, verb: str, action: Callable[[Folder], T]) -> T | None:
        try:
            return self._even_on_a_full_disk(action)
        except (OSError, sqlite3.Error) as error:
            raise ByheartError(f"cannot {verb} the cache in {self.path}: {_cause(error)}") from None

    def _even_on_a_full_disk(self, action: Callable[[Folder], T]) -> T | None:
        """None if there is no index, and no room to start one. The cache is then empty."""
        try:
            return self._apply(action)
        except (OSError, sqlite3.Error) as error:
            if _code(error) not in _NO_ROOM and not shortage_behind(error):
                raise
        self.close()
        if not self._has_index:
            shutil.rmtree(self.path / ENTRIES_FOLDER, ignore_errors=True)
            return None
        try:
            self._open().index.spare_the_disk()
            return self._apply(action)
        finally:
            self.close()

    def _apply(self, action: Callable[[Folder], T]) -> T:
        try:
            return action(self._open())
        except sqlite3.DatabaseError as error:
            if self._folder is None or _code(error) in _NOT_DAMAGE:
                raise
            log.warning("the cache in %s starts afresh, as its index is unusable: %s", self.path, error)
            self._folder.abandon()
            self.close()
            return action(self._open())

    def _open(self) -> Folder:
        if self._folder is None or not self._folder.is_current:
            self.close()
            self._folder = Folder(self.path, self.cap, self.lifetime)
        self._folder.prepare()
        return self._folder


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
