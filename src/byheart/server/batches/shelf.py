"""The folder that holds one tenant's files and batches. They are user data, and no cache.

    file-ID.json       a file's record     batch_ID.json       a batch's record
    file-ID.jsonl      its content         batch_ID.input      until it ends: its own copy of the requests,
                                           batch_ID.journal    and the results so far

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

from blake3 import blake3
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from byheart.errors import ByheartError, RequestError
from byheart.store.durable import replace_text, sync
from byheart.store.quota import check_quota, taken_by, taken_in

FORMAT = 1

_LITTER_SECONDS = 3600  # anything younger may be about to get its record


class _Header(BaseModel):
    """What every format, past or future, has."""

    format: int


class Record(BaseModel):
    noun: ClassVar[str]
    prefix: ClassVar[str]

    format: int = FORMAT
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


R = TypeVar("R", bound=Record)


class Shelf:
    """Any number of threads and processes may share it."""

    def __init__(self, folder: Path, most_megabytes: int | None = None) -> None:
        self.folder = folder
        self._most_megabytes = most_megabytes

    @classmethod
    def of(cls, home: Path, tenant: str, most_megabytes: int | None = None) -> Self:
        name = blake3(tenant.encode()).hexdigest(16) if tenant else "default"
        return cls(_root(home) / name, most_megabytes)

    @classmethod
    def all(cls, home: Path, most_megabytes: int | None = None) -> list[Self]:
        return [cls(folder, most_megabytes) for folder in sorted(_root(home).glob("*/"))]

    def ids(self, kind: type[Record]) -> list[str]:
        """The oldest first."""
        return sorted(filter(kind.is_id, (path.stem for path in self.folder.glob(f"{kind.prefix}*.json"))))

    def get(self, kind: type[R], id: str) -> R:
        if not kind.is_id(id):
            raise kind.missing(id)
        try:
            raw = (self.folder / f"{id}.json").read_bytes()
            if (format := _Header.model_validate_json(raw).format) == FORMAT:
                return kind.model_validate_json(raw)
            fault = f"has format {format}, which needs a newer byheart"
        except FileNotFoundError:
            raise kind.missing(id) from None
        except OSError as error:
            fault = f"cannot be read: {error.strerror}"
        except ValidationError:
            fault = "is damaged or cut short"
        file = f"batches/server/{self.folder.name}/{id}.json"
        raise RequestError(f"the record of the {kind.noun} {id}, {file}, {fault}", code="record_unreadable")

    def readable(self, kind: type[R], ids: list[str]) -> Iterator[R]:
        """One that is damaged, or was deleted this instant, must not hide the others."""
        for id in ids:
            with suppress(RequestError):
                yield self.get(kind, id)

    def put(self, record: Record) -> None:
        """Within `changing`. Readers take no lock: they see the old record or the new one, each whole."""
        path = self.folder / f"{record.id}.json"
        replace_text(path, record.model_dump_json(indent=1), partial=self.folder / ".partial")

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Shuts other writers of records out."""
        with storing(), FileLock(self.folder / ".lock", mode=0o600):
            yield

    def check_room(self, size: int = 0) -> None:
        """For a file of this size, and a record."""
        with storing():
            held, more = taken_in(self.folder), taken_by(size) + taken_by(1)
            check_quota("files and batches", self.folder, held, more, self._most_megabytes)

    def make_room(self, name: str | None = None, size: int = 0) -> None:
        """Comes before anything new is stored. The file gets its size at once, for the next check to see."""
        with storing():
            for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)
                    sync(folder.parent)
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
        for path in self.folder.glob("[!.]*"):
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


def _root(home: Path) -> Path:
    return home / "batches" / "server"
