"""Users' own data as versioned JSON records, one file each. Unlike the cache, none of it may be lost."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from blake3 import blake3
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from byheart.errors import ByheartError
from byheart.store.atomic import atomic_write, sync
from byheart.store.quota import Quota, taken_by, taken_in

# What each folder takes, and its time of change when that was so: a write must not list every record.
_taken: dict[Path, tuple[int, int]] = {}


class Record(BaseModel):
    """A subclass raises the default of `format` when older releases could not read what it writes."""

    format: int = 1


class _Header(BaseModel):
    """What every format, past or future, has."""

    format: int


R = TypeVar("R", bound=Record)


class UnreadableRecordError(ByheartError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}")
        self.path = path
        self.fault = fault  # for messages to clients, who should not see the server's paths


class RecordStore:
    """A folder of records that only its owner can read. Any number of threads and processes may share it.

    Writers hold `lock`. Readers need none: they see the old record or the new one, each whole.
    Changes raise OSError. The caller checks that a name is a plain file name, without a "+".
    """

    def __init__(self, folder: Path, quota: Quota | None = None) -> None:
        self.folder = folder
        self._quota = quota
        self._partial = folder / ".partial"  # writers take turns, so one name will do

    def path(self, name: str) -> Path:
        # Capitals are marked, or "Ann" would get the file of "ann" on a disk that ignores case.
        return self.folder / (re.sub("[A-Z]", lambda capital: f"+{capital[0].lower()}", name) + ".json")

    def names(self) -> list[str]:
        stems = (file.stem for file in self.folder.glob("*.json"))
        return sorted(re.sub(r"\+(.)", lambda mark: mark[1].upper(), stem) for stem in stems)

    def get(self, kind: type[R], name: str) -> R | None:
        path = self.path(name)
        try:
            raw = path.read_bytes()
            if (format := _Header.model_validate_json(raw).format) == kind.model_fields["format"].default:
                return kind.model_validate_json(raw)
            fault = f"has format {format}, which needs a newer byheart"
        except FileNotFoundError:
            return None
        except OSError as error:
            fault = f"cannot be read: {error.strerror}"
        except ValidationError:
            fault = "is damaged or cut short"
        raise UnreadableRecordError(path, fault)

    def create_folder(self) -> None:
        for folder in reversed([self.folder, *self.folder.parents]):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
                sync(folder.parent)

    def lock(self) -> FileLock:
        """Shuts other writers out."""
        return FileLock(self.folder / ".lock", mode=0o600)

    def put(self, name: str, record: Record) -> None:
        path, content = self.path(name), record.model_dump_json(indent=1).encode()
        with self._resizing(path, len(content)), atomic_write(path, self._partial) as partial:
            partial.touch(mode=0o600)
            partial.write_bytes(content)

    def put_in_place(self, name: str, record: Record) -> None:
        """For a record that has become shorter, on a full disk where `put` has no room.

        It is one write over the old bytes, which a reader or a power cut can catch in the middle.
        """
        with self.path(name).open("r+b", buffering=0) as file:
            content = record.model_dump_json(exclude_none=True).encode()
            file.write(content.ljust(os.fstat(file.fileno()).st_size))
            os.fsync(file.fileno())

    def delete(self, name: str) -> bool:
        """Whether there was such a record. It works on a damaged one too."""
        self._partial.unlink(missing_ok=True)  # a crash may have left a copy there
        path = self.path(name)
        if not path.exists():
            return False
        with self._resizing(path, 0):
            path.unlink()
        sync(self.folder)
        return True

    @contextmanager
    def _resizing(self, path: Path, size: int) -> Iterator[None]:
        """Holds a change of one file's size to the quota."""
        if self._quota is None:
            yield
            return
        held, changed_at = _taken.get(self.folder, (0, None))
        if changed_at != self.folder.stat().st_mtime_ns:  # by another process
            held = taken_in(self.folder)
            _taken[self.folder] = held, self.folder.stat().st_mtime_ns
        more = taken_by(size) - (taken_by(path.stat().st_size) if path.exists() else 0)
        if size:
            self._quota.check(self.folder, held, more)
        yield
        _taken[self.folder] = held + more, self.folder.stat().st_mtime_ns


def tenant_folder(root: Path, tenant: str) -> Path:
    """A tenant's name is hashed, so it can be any text."""
    return root / (blake3(tenant.encode()).hexdigest(16) if tenant else "default")
