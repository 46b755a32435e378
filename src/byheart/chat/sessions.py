"""Conversations that the server keeps for its clients, one JSON file each.

They are user data and no cache: they hold messages, never tokens or KV, so they outlive any model.
"""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from blake3 import blake3
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from byheart.errors import ByheartError, RequestError
from byheart.store.durable import replace_text, sync
from byheart.store.quota import check_quota, taken_by, taken_in

FORMAT = 1

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")

# What each folder takes, and its time of change when that was so: a turn must not list every session.
_taken: dict[Path, tuple[int, int]] = {}


class _Message(BaseModel, extra="allow"):  # tool calls, their ids and reasoning
    role: str
    content: str | list[dict[str, Any]]  # a list where it has images or videos


class _Header(BaseModel):
    """What every format, past or future, has."""

    format: int


class _File(_Header):
    created_at: float
    updated_at: float
    messages: list[_Message]


@dataclass(frozen=True)
class Session:
    id: str
    created_at: float  # Unix time
    updated_at: float
    messages: Sequence[dict[str, Any]]


class Sessions:
    """One tenant's sessions. Any number of threads and processes may share them."""

    def __init__(self, home: Path, tenant: str = "", most_megabytes: int | None = None) -> None:
        self._home = home
        self._most_megabytes = most_megabytes
        self._folder = home / "sessions" / (blake3(tenant.encode()).hexdigest(16) if tenant else "default")
        # Writers take turns, so one name will do, and the next write clears what a crash left.
        self._partial = self._folder / ".partial"

    def ids(self) -> list[str]:
        ids = (
            re.sub(r"\+(.)", lambda mark: mark[1].upper(), file.stem) for file in self._folder.glob("*.json")
        )
        return sorted(filter(_ID.fullmatch, ids))

    def get(self, id: str) -> Session:
        try:
            raw = self._path(id).read_bytes()
            if (format := _Header.model_validate_json(raw).format) != FORMAT:
                raise self._unreadable(id, f"has format {format}, which needs a newer byheart")
            return Session(id, **_File.model_validate_json(raw).model_dump(exclude={"format"}))
        except FileNotFoundError:
            raise _missing(id) from None
        except OSError as error:
            raise self._unreadable(id, f"cannot be read: {error.strerror}") from None
        except ValidationError:
            raise self._unreadable(id, "is damaged or cut short") from None

    def create(self, id: str | None, messages: Sequence[dict[str, Any]]) -> Session:
        now = time.time()
        session = Session(f"sess-{uuid.uuid4().hex}" if id is None else id, now, now, messages)
        path = self._path(session.id, param="id")
        with self._changing(session.id):
            if path.exists():
                raise RequestError(f"the session {id} exists already", param="id", code="session_exists")
            self._write(session)
        return session

    def extend(self, session: Session, messages: Sequence[dict[str, Any]]) -> None:
        """Add messages at the end, after any that others have added since `session` was read."""
        with self._changing(session.id):
            latest = self.get(session.id)
            if latest.created_at != session.created_at:  # it was deleted, and another took its id
                raise _missing(session.id)
            self._write(replace(latest, updated_at=time.time(), messages=[*latest.messages, *messages]))

    def delete(self, id: str) -> None:
        """Works on a damaged session too."""
        path = self._path(id)
        with self._changing(id):
            self._partial.unlink(missing_ok=True)
            if not path.exists():
                raise _missing(id)
            held = self._held() - taken_by(path.stat().st_size)
            path.unlink()
            self._note_held(held)

    def _path(self, id: str, *, param: str = "session") -> Path:
        if not _ID.fullmatch(id):
            raise RequestError(
                "a session id is 1 to 100 letters, digits, dots, hyphens or underscores, "
                "and starts with a letter or a digit",
                param=param,
            )
        # Capitals are marked, or "Ann" would get the file of "ann" on a disk that ignores case.
        return self._folder / (re.sub("[A-Z]", lambda capital: f"+{capital[0].lower()}", id) + ".json")

    @contextmanager
    def _changing(self, id: str) -> Iterator[None]:
        """Shuts other writers out, and ends once the change would survive a power cut."""
        try:
            for folder in (self._folder.parent, self._folder):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)
                    sync(folder.parent)
            with FileLock(self._folder / ".lock", mode=0o600):
                yield
                sync(self._folder)  # for a deletion
        except OSError as error:
            raise ByheartError(f"cannot write the session {id}: {error.strerror}") from None

    def _write(self, session: Session) -> None:
        """Readers take no lock: they see the old file or the new one, each whole."""
        content = _File.model_validate({"format": FORMAT, **vars(session)}).model_dump_json(indent=1)
        path, held = self._path(session.id), self._held()
        more = taken_by(len(content.encode())) - (taken_by(path.stat().st_size) if path.exists() else 0)
        check_quota("sessions", self._folder, held, more, self._most_megabytes)
        replace_text(path, content, partial=self._partial)
        self._note_held(held + more)

    def _held(self) -> int:
        held, changed_at = _taken.get(self._folder, (0, None))
        if changed_at != self._folder.stat().st_mtime_ns:  # by another process
            self._note_held(held := taken_in(self._folder))
        return held

    def _note_held(self, held: int) -> None:
        _taken[self._folder] = held, self._folder.stat().st_mtime_ns

    def _unreadable(self, id: str, fault: str) -> RequestError:
        file = self._path(id).relative_to(self._home)
        return RequestError(
            f"the file of the session {id}, {file}, {fault}", param="session", code="session_unreadable"
        )


def _missing(id: str) -> RequestError:
    return RequestError(f"there is no session {id}", param="session", code="session_not_found")
