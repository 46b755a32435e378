"""Sequences that have ended, kept in the backend so that later ones can start from them."""

import bisect
from array import array
from collections import OrderedDict

import numpy as np

from byheart.backends.protocol import Backend, Handle

_TOKEN_BYTES = array("i").itemsize
_TRIM_TOKENS = 32


def common_length(a: "array[int] | bytes", b: "array[int] | bytes") -> int:
    """How many tokens two sequences share from their start."""
    first, second = np.frombuffer(a, np.intc), np.frombuffer(b, np.intc)
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


class PrefixCache:
    """An entry's key is its tenant's number and its tokens, as bytes, and no key is a prefix of another.

    In sorted order the longest match with any sequence is one of its two neighbours, so no tree is
    needed. The backend shares the memory of common prefixes, which lives as long as any entry has it.
    """

    def __init__(self, backend: Backend, most_entries: int | None = None) -> None:
        self._backend = backend
        self._most_entries = most_entries
        self._sorted: list[bytes] = []
        self._entries: OrderedDict[bytes, Handle] = OrderedDict()  # oldest first
        self._tenants: dict[str, int] = {}

    def longest_match(self, tenant: str, tokens: "array[int]") -> tuple[int, Handle | None]:
        """The most leading tokens that an entry has, and that entry, to fork from.

        A match renews nothing: the sequence that forks will be kept in its turn, with what it used.
        """
        wanted = self._key(tenant, tokens)
        index = bisect.bisect(self._sorted, wanted)
        neighbours = self._sorted[max(0, index - 1) : index + 1]
        length, key = max(((common_length(key, wanted) - 1, key) for key in neighbours), default=(0, b""))
        return (length, self._entries[key]) if length > 0 else (0, None)

    def keep(self, tenant: str, tokens: "array[int]", handle: Handle) -> None:
        """Take over a sequence that has computed exactly these tokens."""
        key = self._key(tenant, tokens)
        if longer := self._extension_of(key):
            self._entries.move_to_end(longer)
        self._insert(key, handle)
        if self._most_entries is not None and len(self._entries) > self._most_entries:
            self._backend.release(self._remove(next(iter(self._entries))))

    def reserve(self, handle: Handle, length: int) -> bool:
        """The backend's `reserve`, with as many evictions as it takes."""
        while not self._backend.reserve(handle, length):
            if not self.evict():
                return False
        return True

    def evict(self) -> bool:
        """Give up the end of the oldest entry. False if there is none."""
        if not self._entries:
            return False
        key = next(iter(self._entries))
        handle = self._remove(key)
        key = key[: -_TRIM_TOKENS * _TOKEN_BYTES]
        self._backend.truncate(handle, max(0, len(key) // _TOKEN_BYTES - 1))
        self._insert(key, handle)
        if key in self._entries:
            self._entries.move_to_end(key, last=False)
        return True

    def forget(self, tenant: str | None) -> None:
        """Give up one tenant's entries, or all."""
        start = b"" if tenant is None else self._key(tenant, array("i"))
        for key in [key for key in self._entries if key.startswith(start)]:
            self._backend.release(self._remove(key))

    def _key(self, tenant: str, tokens: "array[int]") -> bytes:
        number = self._tenants.setdefault(tenant, len(self._tenants))
        return array("i", [number]).tobytes() + tokens.tobytes()

    def _insert(self, key: bytes, handle: Handle) -> None:
        if len(key) <= _TOKEN_BYTES or self._extension_of(key):
            self._backend.release(handle)
            return
        index = bisect.bisect(self._sorted, key)
        if index and key.startswith(self._sorted[index - 1]):
            self._backend.release(self._remove(self._sorted[index - 1]))
        bisect.insort(self._sorted, key)
        self._entries[key] = handle

    def _remove(self, key: bytes) -> Handle:
        del self._sorted[bisect.bisect_left(self._sorted, key)]
        return self._entries.pop(key)

    def _extension_of(self, key: bytes) -> bytes | None:
        index = bisect.bisect_left(self._sorted, key)
        if index < len(self._sorted) and self._sorted[index].startswith(key):
            return self._sorted[index]
        return None
