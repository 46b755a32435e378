"""A cache folder: an index, and one file for each entry. Faults are raised, for `DiskStore` to forgive.

    index.sqlite
    entries/ID      a header, then the data

Files change only inside a transaction of the index. One that is cut short leaves rows without
files, which read as absent, and at most one file without a row, which has the next id.
"""

import errno
import logging
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from byheart.errors import RequestError
from byheart.store import seal
from byheart.store.index import Index, Row
from byheart.store.protocol import Origin
from byheart.store.quota import OVER_QUOTA, taken_by

log = logging.getLogger(__name__)

INDEX_FILE, ENTRIES_FOLDER = "index.sqlite", "entries"

_LARGEST_DEFAULT_CAP = 16 * 2**30
_SILENT_SECONDS = 60.0  # after reporting a damaged entry, since they seldom come alone
_SLACK = 64 * 1024  # for what one more entry adds to the index and the directory
_PROTECTED_SHARE = 0.05  # of the cap, for each kind: or a few long prompts would flush out every answer


class Folder:
    def __init__(self, path: Path, cap: int | None, lifetime: float | None) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._index_path = path / INDEX_FILE
        self._entries = path / ENTRIES_FOLDER
        self._cap = cap
        self._lifetime = lifetime
        self.index = Index(self._index_path)
        self._identity = self._index_path.stat()
        self._is_prepared = False
        self._silent_until = 0.0

    def prepare(self) -> None:
        if not self._is_prepared:
            self.index.prepare(when_new=lambda: shutil.rmtree(self._entries, ignore_errors=True))
            self._is_prepared = True

    @property
    def is_current(self) -> bool:
        """False once the index that is open has been deleted or replaced."""
        try:
            return os.path.samestat(self._identity, self._index_path.stat())
        except OSError:
            return False

    def abandon(self) -> None:
        """Delete the index. Whoever makes the next one deletes the files."""
        if self.is_current:
            self._index_path.unlink(missing_ok=True)

    @property
    def cap(self) -> int:
        if self._cap is None:
            size, free = self.size(), shutil.disk_usage(self._index_path).free
            # A process that was given no cap must not shrink the cache of one that has a large cap.
            self._cap = max(size, min(_LARGEST_DEFAULT_CAP, (size + free) // 4))
        return self._cap

    def size(self) -> int:
        """At least what the folder takes. The index counts twice, as its journal can be as large."""
        directory = self._entries.stat().st_size if self._entries.exists() else 0
        return sum(self.index.bytes_by_kind().values()) + 2 * self.index.own_bytes() + directory

    def get(self, key: bytes) -> memoryview | None:
        if (row := self._find(key)) is None:
            return None
        with suppress(OSError):
            if (data := seal.unseal(key, self._file(row.id).read_bytes())) is not None:
                return data
        with self.index.transaction():
            was_listed = self._remove([row.id])  # or else another process has just evicted it
        if was_listed and time.monotonic() >= self._silent_until:
            self._silent_until = time.monotonic() + _SILENT_SECONDS
            log.warning("%s is damaged or missing, and will be computed again", self._file(row.id))
        return None

    def file_size(self, key: bytes) -> int | None:
        row = self._find_with_file(key)
        return self._file(row.id).stat().st_size if row else None

    def put(
        self, key: bytes, data: bytes | memoryview, kind: str, origin: Origin, parent: bytes | None
    ) -> bool:
        header = seal.header(key, data)
        size = taken_by(len(header) + len(data))
        with self.index.transaction():
            if self.index.cleared_between(origin.tenant, origin.time, time.time()):
                return False
            if parent is not None and self._find(parent) is None:
                return False
            if old := self.index.find(key):
                origin = Origin(origin.tenant, max(origin.time, old.used), origin.pin or bool(old.pinned))
                self._remove([old.id])
            if fits := size + _SLACK < self.cap and self._shrink_to(self.cap - size - _SLACK, kind, parent):
                self._write(self._file(self.index.add(key, parent, kind, size, origin)), header, data)
        if origin.pin and not fits:
            raise OSError(errno.ENOSPC, "the size cap leaves no room for all that is pinned")
        return fits

    def renew(self, keys: Sequence[bytes], origin: Origin) -> int:
        with self.index.transaction():
            for count, key in enumerate(keys):
                if (row := self._find_with_file(key)) is None:
                    return count
                self.index.renew(row.id, origin)
        return len(keys)

    def confirm(self, keys: Sequence[bytes], origin: Origin) -> bool:
        """Whether all of them are here. Only then are they pinned, if the origin asks for that."""
        with self.index.transaction():
            rows = [row for key in keys if (row := self._find_with_file(key))]
            if len(rows) < len(keys):
                return False
            if origin.pin and not all(row.pinned for row in rows):
                for row in rows:
                    self.index.renew(row.id, origin)
                self._check_pins(origin.tenant)
        return True

    def discard(self, key: bytes) -> None:
        with self.index.transaction():
            if (row := self.index.find(key)) and not row.pinned:
                self._remove([row.id])

    def tidy(self) -> None:
        """Remove what has expired, what is over the cap, and what a killed process left."""
        with self.index.transaction():
            self._file(self.index.next_id()).unlink(missing_ok=True)
            expired = self._lifetime and self._remove(
                self.index.ids(used_before=time.time() - self._lifetime)
            )
            self._shrink_to(self.cap)
        if expired:
            self.index.scrub()

    def prune(self) -> None:
        self.tidy()
        with self.index.transaction():
            self._reconcile()
        self.index.scrub()

    def clear(self, tenant: str | None) -> None:
        with self.index.transaction():
            self._remove(self.index.ids(tenant=tenant))
            self.index.record_clearing(tenant, time.time())
            self._reconcile()
        self.index.scrub()

    def _find(self, key: bytes) -> Row | None:
        row = self.index.find(key)
        return None if row and self._lifetime and row.used < time.time() - self._lifetime else row

    def _find_with_file(self, key: bytes) -> Row | None:
        row = self._find(key)
        return row if row and self._file(row.id).exists() else None

    def _check_pins(self, tenant: str) -> None:
        """Raising undoes the transaction. The nameless tenant is the machine's owner, and has no limit."""
        pinned = self.index.pinned_bytes_by_tenant()
        own = pinned.pop(tenant)
        if tenant and own > (share := max(0, self.cap - sum(pinned.values())) // 2):
            raise RequestError(
                f"your pins would take {own / 2**20:,.0f} MiB of the cache, and your share is "
                f"{share / 2**20:,.0f} MiB; the prompt is cached, but not pinned",
                param="pin",
                code=OVER_QUOTA,
            )

    def _shrink_to(self, size: int, for_kind: str | None = None, spare: bytes | None = None) -> bool:
        while self.size() > size:
            candidates = []
            for kind, held in self.index.bytes_by_kind().items():
                is_protected = for_kind is not None and held < self.cap * _PROTECTED_SHARE
                if (kind == for_kind or not is_protected) and (leaf := self.index.oldest_leaf(kind, spare)):
                    candidates.append((is_protected, leaf.used, leaf.id))
            if not candidates or not self._remove([min(candidates)[-1]]):
                return False
        return True

    def _reconcile(self) -> None:
        """Remove rows without files, and files without rows."""
        rows = {self._file(id_): id_ for id_ in self.index.ids()}
        files = set(self._entries.glob("*"))
        self._remove(rows[file] for file in rows.keys() - files)
        for file in files - rows.keys():
            file.unlink(missing_ok=True)

    def _write(self, path: Path, header: bytes, data: bytes | memoryview) -> None:
        self._entries.mkdir(mode=0o700, exist_ok=True)
        try:
            with path.open("wb") as file:
                file.write(header)
                file.write(data)
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def _remove(self, ids: Iterable[int]) -> int:
        removed = 0
        for id_ in ids:
            removed += self.index.remove(id_)
            self._file(id_).unlink(missing_ok=True)
        return removed

    def _file(self, id_: int) -> Path:
        return self._entries / str(id_)
