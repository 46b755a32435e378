"""What the stores and their users have in common: keys, entries, and whom they are for."""

from typing import NamedTuple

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


def digest(*parts: bytes | str) -> bytes:
    """A key, or the start of one, that no other list of parts gives."""
    hasher = blake3()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8, "little")).update(data)
    return hasher.digest(DIGEST_BYTES)


def cleared_meanwhile() -> ByheartError:
    return ByheartError("the cache was cleared while the prompt was read")
