"""The SQLite index of a cache folder: which entries there are, and which should go first.

It uses a rollback journal, not a write-ahead log. That is empty between transactions, so it keeps
no erased text and cannot grow, and the index can be read on a read-only disk.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from byheart.store.protocol import Origin

VERSION = 1
_LOCK_WAIT_SECONDS = 3.0

_SCHEMA = (
    # An id names the entry's file. It is never given twice, unless its transaction was cut short.
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE, parent BLOB, kind TEXT NOT NULL,
        tenant TEXT NOT NULL, bytes INTEGER NOT NULL, used REAL NOT NULL, pinned INTEGER NOT NULL)""",
    "CREATE INDEX children ON entries (parent) WHERE parent IS NOT NULL",
    "CREATE INDEX eviction_order ON entries (kind, used, id DESC) WHERE NOT pinned",
    "CREATE TABLE totals (kind TEXT PRIMARY KEY, bytes INTEGER NOT NULL)",
    """CREATE TRIGGER added AFTER INSERT ON entries BEGIN
        INSERT INTO totals VALUES (new.kind, new.bytes) ON CONFLICT (kind) DO UPDATE
        SET bytes = bytes + new.bytes; END""",
    """CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
        UPDATE totals SET bytes = bytes - old.bytes WHERE kind = old.kind; END""",
    "CREATE TABLE clearings (tenant TEXT, time REAL NOT NULL)",  # a null tenant stands for all
    "CREATE TABLE counters (name TEXT PRIMARY KEY, value REAL NOT NULL)",
    f"PRAGMA user_version = {VERSION}",
)


class Row(NamedTuple):
    id: int
    used: float
    pinned: bool


class Holding(NamedTuple):
    """What there is of one kind of entry."""

    entries: int
    bytes: int
    pinned_bytes: int


class Index:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)

    def prepare(self, when_new: Callable[[], None]) -> None:
        """Check the version, or create the tables. `when_new` runs before anyone can add an entry."""
        # Without syncing, a power cut can damage the index, which costs less than syncing does.
        for pragma in ("journal_mode = TRUNCATE", "synchronous = OFF", "secure_delete = ON"):
            self._db.execute(f"PRAGMA {pragma}")
        if self._value("PRAGMA user_version") == 0:
            self._db.execute("PRAGMA auto_vacuum = FULL")
            with self.transaction():
                if not self._value("SELECT count(*) FROM sqlite_master"):
                    when_new()
                    for statement in _SCHEMA:
                        self._db.execute(statement)
        if (version := self._value("PRAGMA user_version")) != VERSION:
            raise sqlite3.DatabaseError(f"its format is version {version}, not {VERSION}")

    def spare_the_disk(self) -> None:
        """From now on a change needs no free space, but a kill in the middle of one loses the cache."""
        for pragma in ("journal_mode = MEMORY", "temp_store = MEMORY"):
            self._db.execute(f"PRAGMA {pragma}")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Only one process is in a transaction at a time, so it is also the lock on the entries' files."""
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def find(self, key: bytes) -> Row | None:
        row = self._db.execute("SELECT id, used, pinned FROM entries WHERE key = ?", (key,)).fetchone()
        return Row(*row) if row else None

    def first_from(self, key: bytes) -> bytes | None:
        found: bytes | None = self._value("SELECT min(key) FROM entries WHERE key >= ?", key)
        return found

    def last_before(self, key: bytes) -> bytes | None:
        found: bytes | None = self._value("SELECT max(key) FROM entries WHERE key < ?", key)
        return found

    def next_id(self) -> int:
        return int(self._value("SELECT seq FROM sqlite_sequence") or 0) + 1

    def add(self, key: bytes, parent: bytes | None, kind: str, size: int, origin: Origin) -> int:
        id_ = self.next_id()
        self._db.execute(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (id_, key, parent, kind, origin.tenant, size, origin.time, origin.pin),
        )
        return id_

    def renew(self, id_: int, origin: Origin) -> None:
        self._db.execute(
            "UPDATE entries SET used = max(used, ?), pinned = pinned OR ? WHERE id = ?",
            (origin.time, origin.pin, id_),
        )

    def remove(self, id_: int) -> bool:
        return self._db.execute("DELETE FROM entries WHERE id = ?", (id_,)).rowcount > 0

    def oldest_leaf(self, kind: str, spare: bytes | None) -> Row | None:
        """The least recently used entry that is neither pinned nor a parent."""
        row = self._db.execute(
            """SELECT id, used, pinned FROM entries AS entry WHERE kind = ? AND NOT pinned AND key IS NOT ?
            AND NOT EXISTS (SELECT 1 FROM entries WHERE parent = entry.key) ORDER BY used, id DESC LIMIT 1""",
            (kind, spare),
        ).fetchone()
        return Row(*row) if row else None

    def ids(self, *, tenant: str | None = None, used_before: float | None = None) -> list[int]:
        rows = self._db.execute(
            """SELECT id FROM entries
            WHERE (:tenant IS NULL OR tenant = :tenant) AND (:time IS NULL OR used < :time)""",
            {"tenant": tenant, "time": used_before},
        )
        return [id_ for (id_,) in rows]

    def bytes_by_kind(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT kind, bytes FROM totals"))

    def holdings(self) -> dict[str, Holding]:
        query = "SELECT kind, count(*), sum(bytes), sum(bytes * pinned) FROM entries GROUP BY kind"
        return {kind: Holding(*figures) for kind, *figures in self._db.execute(query)}

    def pinned_bytes_by_tenant(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT tenant, sum(bytes) FROM entries WHERE pinned GROUP BY tenant"))

    def own_bytes(self) -> int:
        pages = self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
        return int(pages * self._value("PRAGMA page_size"))

    def record_clearing(self, tenant: str | None, time: float) -> None:
        self._db.execute(
            "DELETE FROM clearings WHERE :tenant IS NULL OR tenant = :tenant", {"tenant": tenant}
        )
        self._db.execute("INSERT INTO clearings VALUES (?, ?)", (tenant, time))
        if tenant is None:
            self._db.execute("DELETE FROM counters")

    def clearings(self) -> dict[str | None, float]:
        return dict(self._db.execute("SELECT tenant, time FROM clearings"))

    def cleared_between(self, tenant: str, start: float, end: float) -> bool:
        query = "SELECT 1 FROM clearings WHERE (tenant IS NULL OR tenant = ?) AND time BETWEEN ? AND ?"
        return bool(self._value(query, tenant, start, end))

    def count(self, amounts: Mapping[str, float]) -> None:
        with self.transaction():
            self._db.executemany(
                """INSERT INTO counters VALUES (?, ?)
                ON CONFLICT (name) DO UPDATE SET value = value + excluded.value""",
                amounts.items(),
            )

    def counters(self) -> dict[str, float]:
        return dict(self._db.execute("SELECT name, value FROM counters"))

    def scrub(self) -> None:
        """Rebuild the file. Deleting zeroes a row, but not the copies that splitting a page left behind."""
        self._db.execute("VACUUM")

    def _value(self, query: str, *parameters: object) -> Any:
        row = self._db.execute(query, parameters).fetchone()
        return row[0] if row else None
