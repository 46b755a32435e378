"""What the caches ask of whatever keeps their bytes."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from blake3 import blake3

from byheart.errors import ByheartError

DIGEST_BYTES = 16


class Origin(NamedTuple):
    """The request that an entry is kept for."""

    tenant: str
    time: float  # when it was made: entries age from then, and a later clearing keeps them out
    pin: bool = False  # the entry is never evicted, though it can expire or be cleared


class Entry(NamedTuple):
    key: bytes
    data: memoryview | None  # None: it is listed, but lost or damaged


class Store(Protocol):
    """Used from one thread. No method raises: what cannot be read or trusted is absent."""

    def get(self, key: bytes) -> memoryview | None:
        """Exactly what was put. Reading does not count as a use."""

    def put(
        self, key: bytes, data: bytes | memoryview, kind: str, origin: Origin, parent: bytes | None = None
    ) -> bool:
        """Whether it was kept. An entry needs its parent, which is never evicted before it."""

    def renew(self, keys: Sequence[bytes], origin: Origin) -> int:
        """Mark keys as used, up to the first that is absent, and say how many that was."""

    def confirm(self, keys: Sequence[bytes], origin: Origin) -> ByheartError | None:
        """For keys that were just put: why they are not all on the disk, and pinned if the origin asks."""

    def discard(self, key: bytes) -> None:
        """Remove an entry, unless it is pinned."""

    def first_from(self, key: bytes) -> bytes | None:
        """The least stored key that is not below this one."""

    def last_before(self, key: bytes) -> bytes | None:
        """The greatest stored key that is below this one."""

    def read_before(self, key: bytes, count: int) -> list[Entry]:
        """Up to `count` entries below this key that start with the same digest, the greatest first."""


class Remote(Protocol):
    """What another machine holds. Each question takes one round trip, however many keys it is about."""

    def count_held(self, keys: Sequence[bytes]) -> int:
        """How many of the leading keys have an entry."""

    def neighbours(self, key: bytes) -> list[bytes]:
        """The stored keys on either side of this one, of those that start with the same digest."""


def digest(*parts: bytes | str) -> bytes:
    """A key, or the start of one, that no other list of parts gives."""
    hasher = blake3()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8, "little")).update(data)
    return hasher.digest(DIGEST_BYTES)


def cleared_meanwhile() -> ByheartError:
    return ByheartError("the cache was cleared while the prompt was read")
