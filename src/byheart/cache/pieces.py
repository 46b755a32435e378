"""Prefixes in a store: an entry for each piece of KV.

A piece's key is a hash of everything before it, and then its own tokens:

    first piece    hash(fingerprint, tenant)  tokens 0 to 31
    second piece   hash(first piece's key)    tokens 32 to 63
    last piece     hash(second piece's key)   tokens 64 to 70

So the pieces that continue a prefix lie together in key order, and the one that shares most tokens
with a prompt is next to where the prompt's own key would be.

A snapshot is an entry of its own, under a hash of the key of the piece that it follows. So a prefix loads
only its last one, and those that nobody uses are evicted while their pieces stay.

A piece that had lost the KV of its window layers is written again, if a later prefix needs and has that.
"""

import bisect
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from byheart.cache.prefixes import common_length
from byheart.errors import ByheartError
from byheart.store.disk import DiskStore
from byheart.store.protocol import DIGEST_BYTES, Origin, digest

if TYPE_CHECKING:  # it imports the client, which is part of an extra
    from byheart.store.shared import SharedStore

KIND = "prefix"


class KvPiece(NamedTuple):
    key: bytes
    start: int
    end: int  # of the tokens that are wanted; the entry may hold others after them
    is_shared: bool = False  # only the shared store has it
    lacks_window: bool = False  # as it is on the disk

    @property
    def is_snapshot(self) -> bool:
        return self.start == self.end


class PieceStore:
    """Used from the worker's thread."""

    def __init__(
        self,
        store: DiskStore,
        fingerprint: str,
        piece_tokens: int,
        shared: "SharedStore | None" = None,
        snapshot_tokens: int = 0,
        bytes_with_window: int = 0,
    ) -> None:
        self._store = store
        # Such pieces once had another layout, under the same fingerprint.
        self._fingerprint = f"{fingerprint}-windows" if bytes_with_window else fingerprint
        self._bytes_with_window = bytes_with_window
        self._piece_tokens = piece_tokens
        self._shared = shared
        self._snapshot_tokens = snapshot_tokens

    def longest_match(self, tenant: str, tokens: "array[int]") -> list[KvPiece]:
        """The stored pieces that hold the most leading tokens, and then any snapshot that they need."""
        pieces = self._match(list(self._cut(tenant, tokens)))
        if not self._snapshot_tokens:
            return pieces
        snapshots = [snapshot for snapshot, _ in self._snapshots_after(pieces)]
        held = self._shared.are_held([snapshot.key for snapshot in snapshots]) if self._shared else None
        for index, snapshot in enumerate(snapshots):
            if (is_near := self._is_on_disk(snapshot)) or (held and held[index]):
                before = [piece for piece in pieces if piece.end <= snapshot.end]
                return [*before, snapshot._replace(is_shared=not is_near)]
        return []

    def read(self, piece: KvPiece) -> memoryview | None:
        return self._store.get(piece.key)

    def renew(
        self, tokens: "array[int]", origin: Origin, since: int = 0
    ) -> list[tuple[KvPiece, bytes | None]]:
        """Mark as used the stored pieces of these tokens, and their snapshots past the first `since`.

        The others remain, each with its parent's key, and so do pieces past `since` that lack their window.
        """
        pieces = list(self._cut(origin.tenant, tokens))
        keys: Sequence[bytes] = [piece.key for piece in pieces]
        chain, stored = list(zip(pieces, [None, *keys], strict=False)), self._store.renew(keys, origin)
        missing = [
            (piece._replace(lacks_window=True), parent)
            for piece, parent in chain[:stored]
            if piece.end > since and self._lacks_window(piece)
        ]
        missing += chain[stored:]
        # The last comes first, since of entries with the same date the oldest is evicted last.
        for snapshot, parent in self._snapshots_after(pieces):
            if snapshot.end > since and not self._store.renew([snapshot.key], origin):
                missing.append((snapshot, parent))
        return missing

    def write(self, piece: KvPiece, parent: bytes | None, data: memoryview, origin: Origin) -> bool:
        if not self._store.put(piece.key, data, KIND, origin, parent):
            return False
        shorter = self._store.last_before(piece.key)
        if shorter is not None and piece.key.startswith(shorter):
            self._store.discard(shorter)  # such as the end of a chat's previous turn
        return True

    def confirm(self, tokens: "array[int]", origin: Origin, since: int) -> ByheartError | None:
        """Why these tokens, which were just written, are not on the disk as the origin asks."""
        pieces = list(self._cut(origin.tenant, tokens))
        snapshots = [snapshot for snapshot, _ in self._snapshots_after(pieces) if snapshot.end > since]
        pieces += list(filter(self._is_on_disk, snapshots)) or snapshots  # one is enough
        return self._store.confirm([piece.key for piece in pieces], origin)

    def _match(self, pieces: list[KvPiece]) -> list[KvPiece]:
        """Those on the disk come first."""
        # Chains are evicted from their ends, so halving finds the end. Reading finds a gap left by damage.
        count = bisect.bisect(pieces, False, key=lambda piece: not self._is_on_disk(piece))
        if count == len(pieces):
            return pieces
        own = pieces[count].key
        near = _best_part(pieces[count], (self._store.first_from(own), self._store.last_before(own)))
        far = self._match_shared(pieces[count:])
        return pieces[:count] + max(near, far, key=lambda more: more[-1].end if more else 0)

    def _is_on_disk(self, piece: KvPiece) -> bool:
        return self._store.first_from(piece.key) == piece.key

    def _lacks_window(self, piece: KvPiece) -> bool:
        size = self._bytes_with_window and self._store.file_size(piece.key)
        return 0 < (size or 0) < self._bytes_with_window

    def _snapshots_after(self, pieces: list[KvPiece]) -> Iterator[tuple[KvPiece, bytes]]:
        """All that there could be, the last first, each with its piece's key."""
        for piece in reversed(pieces):
            if self._snapshot_tokens and not piece.end % self._snapshot_tokens:
                yield KvPiece(digest("snapshot", piece.key), piece.end, piece.end), piece.key

    def _match_shared(self, pieces: list[KvPiece]) -> list[KvPiece]:
        if self._shared is None:
            return []
        count = self._shared.count_held([piece.key for piece in pieces])
        found = pieces[:count]
        if count < len(pieces):
            found += _best_part(pieces[count], self._shared.neighbours(pieces[count].key))
        return [piece._replace(is_shared=True) for piece in found]

    def _cut(self, tenant: str, tokens: "array[int]") -> Iterator[KvPiece]:
        before = digest(KIND, self._fingerprint, tenant)
        for start in range(0, len(tokens), self._piece_tokens):
            own = tokens[start : start + self._piece_tokens]
            key = before + own.tobytes()
            yield KvPiece(key, start, start + len(own))
            before = digest(key)


def _best_part(wanted: KvPiece, keys: Iterable[bytes | None]) -> list[KvPiece]:
    """The entry that holds most of a piece's leading tokens, if any does."""
    common, key = max(((_common_tokens(key, wanted.key), key) for key in keys if key), default=(0, b""))
    return [KvPiece(key, wanted.start, wanted.start + common)] if common else []


def _common_tokens(key: bytes, other: bytes) -> int:
    if key[:DIGEST_BYTES] != other[:DIGEST_BYTES]:
        return 0
    return common_length(key[DIGEST_BYTES:], other[DIGEST_BYTES:])
