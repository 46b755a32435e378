"""The record of a job's finished rows, which outlives a kill or a full disk."""

import itertools
import json
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from byheart.config.settings import Settings
from byheart.errors import ByheartError, SettingsError
from byheart.store.protocol import digest
from byheart.store.records import RecordStore, tenant_folder
from byheart.tasks.task import Result

T = TypeVar("T")

FORMAT = 1

_UNFINISHED = "unfinished"  # a note
_KEPT = ("values", "text", "error", "truncated", "method", "review", "remarks", "likeliest")  # of a result
_SETUP = (
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",  # a power cut may cost the last rows, and never damages the rest
    "PRAGMA secure_delete = ON",
    "CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, result TEXT NOT NULL, retry INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TEMP TABLE wanted (key BLOB PRIMARY KEY) WITHOUT ROWID",
    "DELETE FROM results WHERE retry",
)


class JournalBusy(ByheartError):
    pass


class Journal:
    """Results by key, and notes by name. One run at a time has it open."""

    def __init__(self, path: Path | None) -> None:
        """Without a path it lasts until it is closed."""
        self._path = path
        if path and not path.exists():  # closing any descriptor of it would drop this process's lock
            path.touch(mode=0o600)
        self._database = sqlite3.connect(path or "", timeout=0, isolation_level=None, check_same_thread=False)
        try:
            self._run("PRAGMA locking_mode = EXCLUSIVE")
            if self._run("PRAGMA user_version")[0] > FORMAT:
                raise SettingsError(f"{path} is from a newer byheart; upgrade, or delete it to start again")
            for statement in _SETUP:
                self._run(statement)
        except BaseException:
            self.close()
            raise

    @classmethod
    def named(cls, name: str, settings: Settings) -> Self:
        """Each tenant has names of its own."""
        return cls(_path(name, settings))

    @classmethod
    def among(cls, name: str, job: str, settings: Settings) -> Self:
        """One of the journals of a name that different jobs share, as they do standard output.

        It is the one where this job was left unfinished, or else one that no other job needs.
        """
        spare = None
        for number in itertools.count():
            each = f"{name}#{number}" if number else name
            if spare and not _path(each, settings).exists():
                break
            try:
                journal = cls.named(each, settings)
            except JournalBusy:
                continue
            if (unfinished := journal.recall(_UNFINISHED)) == job:
                if spare:
                    spare.close()
                return journal
            if spare or unfinished:
                journal.close()
            else:
                spare = journal
        assert spare
        spare.note(_UNFINISHED, job)
        return spare

    def want(self, key: bytes) -> bool:
        """Marks a key as one of this run's, and tells whether it is new to the run."""
        return self._run("INSERT OR IGNORE INTO wanted VALUES (?) RETURNING 1", key) is not None

    def get(self, key: bytes) -> Result | None:
        found = self._run("SELECT result FROM results WHERE key = ?", key)
        return decode_result(found[0]) if found else None

    def put(self, key: bytes, result: Result) -> None:
        retry = result.retry or result.error is not None
        self._run("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", key, encode_result(result), retry)

    def finish(self, *, is_whole: bool = True) -> None:
        """A whole run drops the results of rows, prompts and models that the job no longer has."""
        if is_whole:
            self._run("DELETE FROM results WHERE key NOT IN wanted")
        self._run("DELETE FROM notes WHERE name = ?", _UNFINISHED)

    def recall(self, name: str) -> Any:
        found = self._run("SELECT value FROM notes WHERE name = ?", name)
        return json.loads(found[0]) if found else None

    def note(self, name: str, value: object) -> None:
        self._run("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """What an earlier run noted under the name, or else what `compute` gives, as JSON would have it."""
        if self.recall(name) is None:
            self.note(name, compute())
        value: T = self.recall(name)
        return value

    def has_rows_of_first_release(self) -> bool:
        """Its results did not name their method."""
        first = self._run("SELECT result FROM results ORDER BY rowid LIMIT 1")
        return first is not None and "method" not in json.loads(first[0])

    def sync(self) -> None:
        """From now on the results so far survive a power cut too."""
        self._run("PRAGMA wal_checkpoint")

    def size(self) -> int:
        """In bytes."""
        return int(self._run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0])

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *arguments: object) -> Any:
        try:
            return next(iter(self._database.execute(statement, arguments).fetchall()), None)
        except sqlite3.Error as error:
            name, where = getattr(error, "sqlite_errorname", ""), self._path or "in the temporary folder"
            if name.startswith("SQLITE_BUSY"):
                raise JournalBusy("another run is working on the same output") from None
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise ByheartError(f"the journal {where} is damaged; delete it to start again") from None
            raise ByheartError(f"cannot write the journal {where}: {error}; finished rows are kept") from None


def encode_result(result: Result) -> str:
    return json.dumps({name: getattr(result, name) for name in _KEPT})


def decode_result(text: str) -> Result:
    return Result(**json.loads(text))


def tenants_root(home: Path) -> Path:
    return home / "batches" / "server"


def _path(name: str, settings: Settings) -> Path:
    """A named tenant's journals lie with its uploads, so they count in its quota and are erased with them."""
    home = settings.make_home()
    folder = tenant_folder(tenants_root(home), settings.tenant) if settings.tenant else home / "batches"
    RecordStore(folder).create_folder()
    return folder / f"{digest(name).hex()}.sqlite"
