"""Conversations that the server keeps for its clients, one JSON file each.

They are user data and no cache: they hold messages, never tokens or KV, so they outlive any model.
"""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from byheart.errors import ByheartError, RequestError
from byheart.store.quota import Quota
from byheart.store.records import Record, RecordStore, UnreadableRecordError, tenant_folder

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class _Message(BaseModel, extra="allow"):  # tool calls, their ids and reasoning
    role: str
    content: str | list[dict[str, Any]]  # a list where it has images or videos


class _Record(Record):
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
        folder = tenant_folder(home / "sessions", tenant)
        self._records = RecordStore(folder, Quota("sessions", most_megabytes))

    def ids(self) -> list[str]:
        return list(filter(_ID.fullmatch, self._records.names()))

    def get(self, id: str) -> Session:
        _check_id(id)
        try:
            record = self._records.get(_Record, id)
        except UnreadableRecordError as error:
            message = f"the file of the session {id}, {error.path.relative_to(self._home)}, {error.fault}"
            raise RequestError(message, param="session", code="session_unreadable") from None
        if record is None:
            raise _missing(id)
        return Session(id, **record.model_dump(exclude={"format"}))

    def create(self, id: str | None, messages: Sequence[dict[str, Any]]) -> Session:
        now = time.time()
        session = Session(f"sess-{uuid.uuid4().hex}" if id is None else id, now, now, messages)
        _check_id(session.id, param="id")
        with self._changing(session.id):
            if self._records.path(session.id).exists():
                raise RequestError(f"the session {id} exists already", param="id", code="session_exists")
            self._write(session)
        return session

    def extend(self, session: Session, messages: Sequence[dict[str, Any]]) -> None:
        """Add messages at the end, after any that others have added since `session` was read."""
        with self._changing(session.id):
            latest = self.get(session.id)
            if latest.created_at != session.created_at:  # it was deleted, and another took its id
                raise _missing(session.id)
            self._write(Session(latest.id, latest.created_at, time.time(), [*latest.messages, *messages]))

    def delete(self, id: str) -> None:
        """Works on a damaged session too."""
        _check_id(id)
        with self._changing(id):
            if not self._records.delete(id):
                raise _missing(id)

    @contextmanager
    def _changing(self, id: str) -> Iterator[None]:
        try:
            self._records.create_folder()
            with self._records.lock():
                yield
        except OSError as error:
            raise ByheartError(f"cannot write the session {id}: {error.strerror}") from None

    def _write(self, session: Session) -> None:
        self._records.put(session.id, _Record.model_validate(vars(session)))


def _check_id(id: str, *, param: str = "session") -> None:
    if not _ID.fullmatch(id):
        raise RequestError(
            "a session id is 1 to 100 letters, digits, dots, hyphens or underscores, "
            "and starts with a letter or a digit",
            param=param,
        )


def _missing(id: str) -> RequestError:
    return RequestError(f"there is no session {id}", param="session", code="session_not_found")
