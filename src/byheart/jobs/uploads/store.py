"""The folder that holds one tenant's files, batches, tables and jobs. They are user data, and no cache.

    file-ID.json       a file's record     batch_ID.json       a batch's record
    file-ID.jsonl      its content         batch_ID.input      until it ends: its own copy of the requests,
                                           batch_ID.sqlite     and the results so far
    table_ID.json      a table's record    job_ID.json         the record of a job over a table
    table_ID.rows      its rows            job_ID.rows         a copy of the rows, with results and checks
                                           job_ID.input        until it ends: its own copy of the task,
                                           job_ID.sqlite       and its journal

A record is written after what it describes and deleted before it, so a crash leaves only litter.
"""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, ClassVar, Self, TypeVar

from byheart.errors import ByheartError, RequestError
from byheart.jobs.journal import tenants_root
from byheart.store import records
from byheart.store.atomic import sync
from byheart.store.quota import Quota, taken_by, taken_in

_KINDS = ("file-", "batch_", "table_", "job_")
_LITTER_SECONDS = 3600  # anything younger may be about to get its record


class UploadRecord(records.Record):
    noun: ClassVar[str]
    prefix: ClassVar[str]

    id: str
    created_at: int  # Unix time

    @classmethod
    def new_id(cls) -> str:
        """Ids sort by age, so a page of a list needs only its own records."""
        return f"{cls.prefix}{time.time_ns():016x}{secrets.token_hex(8)}"

    @classmethod
    def is_id(cls, text: str) -> bool:
        return bool(re.fullmatch(cls.prefix + "[0-9a-f]{32}", text))

    @classmethod
    def missing(cls, id: str) -> RequestError:
        return RequestError(f"there is no {cls.noun} {id[:100]!r}", code=f"{cls.noun}_not_found")


R = TypeVar("R", bound=UploadRecord)


class UploadStore:
    """Any number of threads and processes may share it."""

    def __init__(self, folder: Path, most_megabytes: int | None = None) -> None:
        self.folder = folder
        self._records = records.RecordStore(folder)
        # It is checked before new content is stored, and never stops a record from changing.
        self._quota = Quota("files and batches", most_megabytes)

    @classmethod
    def of(cls, home: Path, tenant: str, most_megabytes: int | None = None) -> Self:
        return cls(records.tenant_folder(tenants_root(home), tenant), most_megabytes)

    @classmethod
    def all(cls, home: Path, most_megabytes: int | None = None) -> list[Self]:
        return [cls(folder, most_megabytes) for folder in sorted(tenants_root(home).glob("*/"))]

    def ids(self, kind: type[UploadRecord]) -> list[str]:
        """The oldest first."""
        return list(filter(kind.is_id, self._records.names()))

    def listed(self, kind: type[R], after: str | None = None, *, ascending: bool = False) -> Iterator[R]:
        """`after` may have been deleted, as it is by a client that deletes while it lists."""
        if after and not kind.is_id(after):
            raise RequestError(f"after must be the id of a {kind.noun}", param="after")
        ids = [id for id in self.ids(kind) if not after or (id > after if ascending else id < after)]
        return self.readable(kind, ids if ascending else ids[::-1])

    def get(self, kind: type[R], id: str) -> R:
        try:
            record = self._records.get(kind, id) if kind.is_id(id) else None
        except records.UnreadableRecordError as error:
            file = f"batches/server/{self.folder.name}/{id}.json"
            message = f"the record of the {kind.noun} {id}, {file}, {error.fault}"
            raise RequestError(message, code="record_unreadable") from None
        if record is None:
            raise kind.missing(id)
        return record

    def readable(self, kind: type[R], ids: list[str]) -> Iterator[R]:
        """One that is damaged, or was deleted this instant, must not hide the others."""
        for id in ids:
            with suppress(RequestError):
                yield self.get(kind, id)

    def unfinished(self, kind: type[R]) -> list[R]:
        """The oldest first. One that has ended is among them until its input is cleared away."""
        return list(self.readable(kind, sorted(path.stem for path in self.folder.glob("*.input"))))

    def put(self, record: UploadRecord) -> None:
        """Within `changing`."""
        self._records.put(record.id, record)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Shuts other writers of records out."""
        with storing(), self._records.lock():
            yield

    @contextmanager
    def adding(self, id: str) -> Iterator[None]:
        """If it fails, nothing of this id is left."""
        try:
            yield
        except BaseException:
            self.remove(id)
            raise

    def delete(self, kind: type[UploadRecord], id: str) -> None:
        """For a client's id. It works on a damaged record too."""
        if id not in self.ids(kind):
            raise kind.missing(id)
        self.remove(id)

    def remove(self, id: str) -> None:
        """A record, and all that it describes."""
        if self.folder.exists():
            with self.changing():
                for path in [self.folder / f"{id}.json", *self.folder.glob(f"{id}.*")]:
                    path.unlink(missing_ok=True)

    def check_room(self, size: int = 0) -> None:
        """For a file of this size, and a record."""
        with storing():
            self._quota.check(self.folder, taken_in(self.folder), taken_by(size) + taken_by(1))

    def make_room(self, name: str | None = None, size: int = 0) -> None:
        """Comes before anything new is stored. The file gets its size at once, for the next check to see."""
        with storing():
            self._records.create_folder()
        with self.changing():
            self.check_room(size)
            if name is not None:
                (self.folder / name).touch(mode=0o600)
                os.truncate(self.folder / name, size)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """A file that is on the disk once the context ends, or gone if it fails."""
        path = self.folder / name
        with storing():
            try:
                path.touch(mode=0o600)
                with path.open("r+b") as file:
                    yield file
                    file.truncate()
                sync(path)
            except BaseException:
                path.unlink(missing_ok=True)
                raise

    def clear_litter(self) -> None:
        for path in (path for kind in _KINDS for path in self.folder.glob(f"{kind}*")):
            with suppress(FileNotFoundError):
                is_old = path.stat().st_mtime < time.time() - _LITTER_SECONDS
                if is_old and not path.with_suffix(".json").exists():
                    path.unlink()

    def erase(self) -> None:
        """A batch that is running stops when it next looks for its record."""
        with storing(), suppress(FileNotFoundError):
            for path in self.folder.glob("*.json"):
                path.unlink(missing_ok=True)
            shutil.rmtree(self.folder)


@contextmanager
def storing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ByheartError(f"cannot keep files and batches on the disk: {error.strerror}") from None
