"""Tenants' API keys, kept as hashes in one JSON file. It is user data and no cache."""

import errno
import hashlib
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt

from byheart.errors import SettingsError
from byheart.store.records import Record, RecordStore, UnreadableRecordError

_NAME = "keys"
_TENANT = re.compile(r"\w[\w.@+-]{0,99}")


class Key(BaseModel, frozen=True):
    tenant: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    created_at: int = 0  # Unix time
    requests_per_minute: PositiveInt | None = None
    concurrency: PositiveInt | None = None

    @property
    def id(self) -> str:
        """Names the key without giving it away."""
        return self.sha256[:8]


class _Keys(Record):
    keys: list[Key]


def hash_of(secret: bytes) -> str:
    # A slow, salted hash protects guessable passwords. Stored keys are 256 random bits.
    return hashlib.sha256(secret).hexdigest()


class KeyFile:
    """Any number of processes may share it."""

    def __init__(self, home: Path) -> None:
        self._records = RecordStore(home)
        self.path = self._records.path(_NAME)

    def read(self) -> list[Key] | None:
        """None if there is no file, which is not the same as one whose last key was removed."""
        try:
            record = self._records.get(_Keys, _NAME)
        except UnreadableRecordError as error:
            raise SettingsError(str(error)) from None
        return None if record is None else record.keys

    def add(
        self, tenant: str, *, requests_per_minute: int | None = None, concurrency: int | None = None
    ) -> tuple[str, Key]:
        """A new key's secret, which is stored nowhere, and its record."""
        if not _TENANT.fullmatch(tenant):
            raise SettingsError(
                "a tenant's name is 1 to 100 letters, digits or any of _ . @ + -, "
                "and starts with a letter or a digit"
            )
        secret = f"bh-{secrets.token_hex(32)}"
        key = Key(
            tenant=tenant,
            sha256=hash_of(secret.encode()),
            created_at=int(time.time()),
            requests_per_minute=requests_per_minute,
            concurrency=concurrency,
        )
        with self._changing() as keys:
            keys.append(key)
        return secret, key

    def remove(self, id_or_tenant: str) -> list[Key]:
        with self._changing() as keys:
            removed = [key for key in keys if key.id == id_or_tenant]
            removed = removed or [key for key in keys if key.tenant == id_or_tenant]
            if not removed:
                raise SettingsError(f"no key has the id or the tenant {id_or_tenant!r}")
            keys[:] = [key for key in keys if key not in removed]
        return removed

    @contextmanager
    def _changing(self) -> Iterator[list[Key]]:
        try:
            with self._records.lock():
                keys = self.read() or []
                before = len(keys)
                yield keys
                self._write(_Keys(keys=keys), is_shorter=len(keys) < before)
        except OSError as error:
            raise SettingsError(f"cannot write {self.path}: {error.strerror}") from None

    def _write(self, record: _Keys, *, is_shorter: bool) -> None:
        try:
            self._records.put(_NAME, record)
        except OSError as error:
            if not is_shorter or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # The key that goes may be the one that filled the disk.
            self._records.put_in_place(_NAME, record)
