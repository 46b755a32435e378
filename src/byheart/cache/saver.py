"""Which of the KV in RAM goes to the disk, and when."""

from array import array
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from byheart.cache.pieces import PieceStore
from byheart.cache.staging import KvTransfer, RamTier, Steps
from byheart.cache.worker import CacheWorker, Priority
from byheart.errors import ByheartError, RequestError
from byheart.store.protocol import Origin

_MOST_PENDING = 256  # in each queue; RAM is unlikely to hold the KV of older ones


@dataclass(eq=False)
class PendingWrite:
    """Tokens that should be on the disk. Their KV stays where it is, and may be evicted first."""

    tokens: "array[int]"
    origin: Origin
    since: int  # the snapshots and windows past this many tokens go with them
    lacks_kv: bool = False  # the backend did not give a piece


WriteQueue = dict[tuple[str, bytes], PendingWrite]  # by tenant and tokens, oldest first


class PrefixSaver:
    def __init__(self, ram: RamTier, pieces: PieceStore, worker: CacheWorker) -> None:
        self._ram = ram
        self._pieces = pieces
        self._worker = worker
        self.shared: WriteQueue = {}  # prefixes that several requests used, written at once
        self.tails: WriteQueue = {}  # whole sequences, written when the engine is idle
        self._current: tuple[PendingWrite, KvTransfer] | None = None

    def enqueue(self, tokens: "array[int]", reused: int, origin: Origin) -> None:
        """The first `reused` tokens have served more than one request."""
        if whole := reused - reused % self._ram.piece_tokens:
            _add(self.shared, PendingWrite(tokens[:whole], origin, whole - self._ram.reach))
        _add(self.tails, PendingWrite(tokens, origin, reused))

    def write_and_confirm(
        self, tokens: "array[int]", origin: Origin
    ) -> Generator[Future[Any], None, ByheartError | None]:
        """Says why they are not all on the disk. A pin comes last, so a refusal leaves none."""
        self._stop()
        since = len(tokens) - 2 * self._ram.reach  # later prompts may part from it before its end
        pending = PendingWrite(tokens, origin._replace(pin=False), since)
        yield from self._write(pending)
        if pending.lacks_kv:
            return RequestError("the prompt is in RAM, but llama.cpp cannot put its state on the disk")
        confirm = partial(self._pieces.confirm, tokens, origin, since)
        confirmation = self._worker.submit(Priority.SPARE, confirm)
        yield confirmation
        return confirmation.result()

    def forget(self, tenant: str | None) -> None:
        self._stop()
        for queue in (self.shared, self.tails):
            for name in [name for name in queue if tenant in (None, name[0])]:
                del queue[name]

    def write(self, queue: WriteQueue, deadline: float | None) -> None:
        while queue:
            name, pending = next(iter(queue.items()))
            if not self._current or self._current[0] is not pending:
                self._stop()  # it loses nothing: a write starts after the pieces that are stored
                self._current = pending, KvTransfer(self._write(pending))
            if not self._current[1].advance(deadline):
                return
            self._current = None
            del queue[name]

    def _stop(self) -> None:
        if self._current:
            self._current[1].abandon()
            self._current = None

    def _write(self, pending: PendingWrite) -> Steps:
        origin = pending.origin
        renew = partial(self._pieces.renew, pending.tokens, origin, pending.since)
        renewal = self._worker.submit(Priority.SPARE, renew)
        yield renewal
        writes: deque[Future[bool | None]] = deque()
        for piece, parent in renewal.result() or ():
            while writes and len(writes) + self._ram.size_of(piece) > self._ram.staged_pieces:
                yield writes[0]
                if not writes.popleft().result():
                    return
            data = self._ram.export(origin.tenant, pending.tokens[: piece.end], piece.start)
            if data is None and piece.is_snapshot:  # not every place has one
                continue
            if piece.lacks_window and len(data or b"") < self._ram.piece_bytes:  # RAM has no better one
                continue
            if data is None:
                pending.lacks_kv = True
                break
            job = partial(self._pieces.write, piece, parent, data, origin)
            writes.append(self._worker.submit(Priority.SPARE, job))
        if writes:
            yield writes[-1]


def _add(queue: WriteQueue, pending: PendingWrite) -> None:
    same = queue.setdefault((pending.origin.tenant, pending.tokens.tobytes()), pending)
    same.origin = max(same.origin, pending.origin, key=lambda origin: origin.time)
    if len(queue) > _MOST_PENDING:
        del queue[next(iter(queue))]
