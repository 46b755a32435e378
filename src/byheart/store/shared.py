"""Entries in a Valkey or Redis server, which machines share. The server evicts them by its own policy.

    byheart:1:entry:HASH    a hash of the tenant, a header, then the data
    byheart:1:group:DIGEST  a sorted set of the keys that start with one digest, and its tenant's hash
    byheart:1:model:HASH    the fingerprint that the first node had for these weights

A group may name entries that were evicted, so only reading one proves that it is there.
"""

import logging
from collections.abc import Sequence
from typing import Any

import redis

from byheart.errors import ByheartError
from byheart.store import seal
from byheart.store.address import Address
from byheart.store.link import Connection
from byheart.store.protocol import DIGEST_BYTES, Entry, digest

log = logging.getLogger(__name__)

_ENTRY, _GROUP, _MODEL = "byheart:1:entry:", "byheart:1:group:", "byheart:1:model:"
# What a group's members start with. Keys lie between these two in its order.
_KEY, _OWNER = b"k", b"o"
_MOST_IN_GROUP = 4096  # nothing else would remove the names of evicted entries
_PIN_SECONDS = 86400  # so that a fleet that has moved on stops hearing of its old fingerprint
_SCAN_KEYS = 1000


class SharedStore:
    """Used from one thread. No method raises: what cannot be read in time, or trusted, is absent."""

    def __init__(self, link: Connection, lifetime: float | None = None) -> None:
        """`lifetime` is in seconds since the last use."""
        self._link = link
        self._client: Any = link.client  # its annotations mix in those of the asynchronous client
        self._milliseconds = max(1, int(min(lifetime, 1e12) * 1000)) if lifetime else None
        self._has_met_damage = False

    def get(self, key: bytes) -> memoryview | None:
        value = self._link.call(lambda: self._client.get(_entry(key)) or b"")
        if value == b"" and key[DIGEST_BYTES:]:
            self._link.call(lambda: self._client.zrem(_group(key), _member(key)))
        return self._open(key, value)

    def put(self, key: bytes, data: bytes | memoryview, tenant: str) -> bool:
        owner = _owner(tenant)
        value = b"".join((owner, seal.header(key, data), data))
        commands = self._client.pipeline(transaction=False)
        commands.set(_entry(key), value, px=self._milliseconds)
        if key[DIGEST_BYTES:]:  # or else it is alone under its digest
            commands.zadd(_group(key), {_member(key): 0, _OWNER + owner: 0})
            commands.zremrangebyrank(_group(key), 0, -_MOST_IN_GROUP - 2)
            if self._milliseconds:
                commands.pexpire(_group(key), self._milliseconds)
        return self._link.call(commands.execute, len(value)) is not None

    def count_held(self, keys: Sequence[bytes]) -> int:
        """How many of the leading keys have an entry."""
        return [*self.are_held(keys), False].index(False)

    def are_held(self, keys: Sequence[bytes]) -> list[bool]:
        """It takes one round trip, however many they are."""
        commands = self._client.pipeline(transaction=False)
        for key in keys:
            commands.exists(_entry(key))
        return list(map(bool, self._link.call(commands.execute) or [0] * len(keys)))

    def renew(self, keys: Sequence[bytes]) -> list[bytes]:
        """Mark keys as used, and return those that are known to have no entry."""
        commands = self._client.pipeline(transaction=False)
        for name in (*map(_entry, keys), *map(_group, keys)):
            if self._milliseconds:
                commands.pexpire(name, self._milliseconds)
            else:
                commands.touch(name)
        found = self._link.call(commands.execute) or ()
        return [key for key, held in zip(keys, found, strict=False) if not held]

    def discard(self, key: bytes) -> None:
        commands = self._client.pipeline(transaction=False)
        commands.unlink(_entry(key))
        commands.zrem(_group(key), _member(key))
        self._link.call(commands.execute)

    def neighbours(self, key: bytes) -> list[bytes]:
        """Of the keys with the same digest, the least that is not below this one and the greatest below."""
        commands = self._client.pipeline(transaction=False)
        commands.zrangebylex(_group(key), b"[" + _member(key), b"(" + _OWNER, 0, 1)
        commands.zrevrangebylex(_group(key), b"(" + _member(key), b"[" + _KEY, 0, 1)
        return [_sibling(key, member) for side in self._link.call(commands.execute) or () for member in side]

    def read_before(self, key: bytes, count: int) -> list[Entry]:
        def read() -> list[tuple[bytes, bytes | None]]:
            members = self._client.zrevrangebylex(_group(key), b"(" + _member(key), b"[" + _KEY, 0, count)
            keys = [_sibling(key, member) for member in members]
            return list(zip(keys, self._client.mget(map(_entry, keys)), strict=True)) if keys else []

        return [Entry(found, self._open(found, value)) for found, value in self._link.call(read) or ()]

    def pin(self, weights: str, fingerprint: str) -> str:
        """The fingerprint that nodes with these weights share: this one, unless another came first."""
        commands = self._client.pipeline(transaction=False)
        commands.set(_MODEL + weights, fingerprint, nx=True, ex=_PIN_SECONDS)
        commands.get(_MODEL + weights)
        _, pinned = self._link.call(commands.execute) or (None, None)
        return pinned.decode(errors="replace") if pinned else fingerprint

    def _open(self, key: bytes, value: bytes | None) -> memoryview | None:
        if not value:
            return None
        data = seal.unseal(key, memoryview(value)[DIGEST_BYTES:])
        if data is None:
            self.discard(key)  # or it would never be published again
            if not self._has_met_damage:
                self._has_met_damage = True
                log.warning("the shared store had a damaged entry, which will be computed again")
        return data


def clear(address: Address, tenant: str | None) -> int:
    """Erase one tenant's entries, or all, and count them. Other programs' keys are left alone."""
    try:
        with address.client() as client:
            if tenant is None:
                _erase(client, _MODEL, None)
            _erase(client, _GROUP, tenant)
            return _erase(client, _ENTRY, tenant)
    except redis.RedisError as error:
        raise ByheartError(f"cannot clear the shared store at {address}: {error}") from None


def _erase(client: Any, kind: str, tenant: str | None) -> int:
    erased, cursor = 0, 0
    while True:
        cursor, names = client.scan(cursor, match=f"{kind}*", count=_SCAN_KEYS)
        if tenant is not None:
            names = _owned(client, kind, names, _owner(tenant))
        erased += client.unlink(*names) if names else 0
        if not cursor:
            return erased


def _owned(client: Any, kind: str, names: list[bytes], owner: bytes) -> list[bytes]:
    commands = client.pipeline(transaction=False)
    for name in names:
        if kind == _GROUP:
            commands.zrange(name, -1, -1)
        else:
            commands.getrange(name, 0, DIGEST_BYTES - 1)
    mark = [_OWNER + owner] if kind == _GROUP else owner
    return [name for name, found in zip(names, commands.execute(), strict=True) if found == mark]


def _owner(tenant: str) -> bytes:
    return digest("tenant", tenant)


def _entry(key: bytes) -> str:
    return _ENTRY + digest(key).hex()


def _group(key: bytes) -> str:
    return _GROUP + key[:DIGEST_BYTES].hex()


def _member(key: bytes) -> bytes:
    return _KEY + key[DIGEST_BYTES:]


def _sibling(key: bytes, member: bytes) -> bytes:
    return key[:DIGEST_BYTES] + member.removeprefix(_KEY)
