"""A table's rows in an SQLite file, where any one of them can be reached at once."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from byheart.errors import ByheartError, RequestError
from byheart.tables.table import Row, Unreadable, whole_text
from byheart.tables.typed_json import decode_row, encode_row

FORMAT = 1

_ROWS_AT_ONCE = 200
_PATIENCE_SECONDS = 30.0  # with another writer


class StoredRows:
    """One thread uses it at a time, and any number of threads and processes may have the file open."""

    def __init__(self, path: Path) -> None:
        """The file must exist, though it may be empty. One that was deleted is never made again."""
        self.path = path
        with self._failing():
            self._database = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode=rw",
                uri=True,
                timeout=_PATIENCE_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            if (format := self.run("PRAGMA user_version")[0][0]) > FORMAT:
                message = f"{path.name} has format {format}, which needs a newer byheart"
                raise RequestError(message, code="record_unreadable")
        except BaseException:
            self.close()
            raise

    def fill(self, rows: Iterable[Row]) -> None:
        """For an empty file."""
        self.run(f"PRAGMA user_version = {FORMAT}")
        self.run("CREATE TABLE rows (number INTEGER PRIMARY KEY, cells TEXT NOT NULL, fault TEXT)")
        if isinstance(rows, StoredRows):
            self.run("ATTACH ? AS other", f"{rows.path.absolute().as_uri()}?mode=ro")
            self.run("INSERT INTO rows SELECT * FROM other.rows")
            self.run("DETACH other")
        else:
            with self.transaction():
                self._database.executemany("INSERT INTO rows VALUES (?, ?, ?)", map(_stored, enumerate(rows)))
        self.run("PRAGMA journal_mode = WAL")  # so that no reader holds up a writer

    def __len__(self) -> int:
        return int(self.run("SELECT coalesce(max(number) + 1, 0) FROM rows")[0][0])

    def __iter__(self) -> Iterator[Row]:
        return (row_of(cells, fault) for _, cells, fault in self.scan("cells, fault FROM rows"))

    def size(self) -> int:
        """In bytes."""
        return int(self.run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])

    def scan(self, selection: str, condition: str = "1") -> Iterator[Any]:
        """Each row's number and `selection`, in their order. No statement stays open between two of them."""
        last = -1
        statement = f"SELECT number, {selection} WHERE number > ? AND {condition} ORDER BY number LIMIT ?"
        while some := self.run(statement, last, _ROWS_AT_ONCE):
            yield from some
            last = some[-1][0]

    def run(self, statement: str, *arguments: object) -> list[Any]:
        with self._failing():
            return self._database.execute(statement, arguments).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._failing(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise RequestError(f"{self.path.name} is damaged", code="record_unreadable") from None
            raise ByheartError(f"cannot use {self.path.name}: {error}") from None


def row_of(cells: str, fault: str | None) -> Row:
    return decode_row(cells) if fault is None else Unreadable(decode_row(cells), fault)


def _stored(numbered: tuple[int, Row]) -> tuple[int, str, str | None]:
    number, row = numbered
    return number, encode_row(row), whole_text(row.reason) if isinstance(row, Unreadable) else None
