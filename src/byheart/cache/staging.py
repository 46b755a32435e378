"""Moving KV between the backend and the cache's thread, a few pieces at a time, between steps."""

import time
from array import array
from collections.abc import Generator, Mapping
from concurrent.futures import Future, wait
from typing import Any

from byheart.backends.protocol import Backend, Handle, Snapshotting
from byheart.cache.pieces import KvPiece
from byheart.cache.prefixes import PrefixCache, common_length
from byheart.decoding.sequence import Sequence

_STAGING_BYTES = 24 * 2**20  # for loads, and as much again for writes

# Work for the engine's thread, which yields each job of the cache's thread that it must wait for.
Steps = Generator[Future[Any], None, None]


class KvTransfer:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._awaited = next(steps, None)

    def advance(self, deadline: float | None) -> bool:
        """Go on until it is done, or would have to wait past this `time.monotonic()`. True if it is done."""
        while self._awaited is not None:
            timeout = None if deadline is None else max(0, deadline - time.monotonic())
            if not wait([self._awaited], timeout).done:
                return False
            self._awaited = next(self._steps, None)
        return True

    def abandon(self) -> None:
        self._steps.close()


class RamTier:
    """The KV in RAM, cached or running, found by its tokens. It holds no blocks between calls."""

    def __init__(
        self,
        backend: Backend,
        prefixes: PrefixCache,
        running: Mapping[Sequence, Handle],
        snapshots: Snapshotting | None,
    ) -> None:
        self._backend = backend
        self._snapshots = snapshots if backend.snapshot_tokens or backend.window else None
        self._prefixes = prefixes
        self.running = running
        self.piece_tokens = backend.piece_tokens
        self.piece_bytes = backend.piece_bytes
        self.reach = (
            backend.snapshot_tokens or backend.window
        )  # the last tokens whose snapshots a prefix needs
        self.staged_pieces = max(2, _STAGING_BYTES // backend.piece_bytes)

    def length(self, tenant: str, tokens: "array[int]") -> int:
        """How many of the leading tokens need nothing from the disk."""
        length, source = self._longest_match(tenant, tokens)
        return self._snapshots.resumable(source, length) if self._snapshots and source is not None else length

    def size_of(self, piece: KvPiece) -> int:
        """In pieces of KV."""
        return -(-self._backend.snapshot_bytes // self._backend.piece_bytes) if piece.is_snapshot else 1

    def export(self, tenant: str, tokens: "array[int]", start: int) -> memoryview | None:
        """The piece from `start` to the last token, unless it has been evicted."""
        length, source = self._longest_match(tenant, tokens)
        if source is None or length < len(tokens):
            return None
        return self._backend.export_piece(source, start, length - start)

    def extend(self, tenant: str, tokens: "array[int]", start: int, data: memoryview) -> bool:
        """Add the piece from `start` to the last token. False without room, or without those before it."""
        length, source = self._longest_match(tenant, tokens)
        if length < start:
            return False
        handle = self._backend.create() if source is None else self._backend.fork(source, start)
        if not self._prefixes.reserve(handle, len(tokens)):
            self._prefixes.keep(tenant, tokens[:start], handle)
            return False
        self._backend.import_piece(handle, data, len(tokens) - start)
        self._prefixes.keep(tenant, tokens, handle)
        return True

    def _longest_match(self, tenant: str, tokens: "array[int]") -> tuple[int, Handle | None]:
        matches = [self._prefixes.longest_match(tenant, tokens)]
        for sequence, handle in self.running.items():
            if sequence.request.tenant == tenant:
                matches.append((min(sequence.computed, common_length(sequence.tokens, tokens)), handle))
        return max(matches, key=lambda match: match[0])
