"""Before a request runs, loads the stored KV of its prompt, if that is faster than computing it."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from byheart.cache.ledger import Ledger, Rate
from byheart.cache.pieces import KvPiece, PieceStore
from byheart.cache.staging import KvTransfer, RamTier, Steps
from byheart.cache.worker import CacheWorker, Priority
from byheart.decoding.sequence import Sequence

_RATE_WINDOW = 64  # pieces
_PIECES_BETWEEN_DECISIONS = 4
_NEGLIGIBLE_SECONDS = 0.02  # a load this short is not worth deciding by noisy rates


@dataclass(eq=False)
class PendingLoad:
    sequence: Sequence
    match: Future[list[KvPiece] | None]
    time: float = field(default_factory=time.time)
    loaded: range = range(0)  # the positions that came from the disk or the shared store
    shared_from: int | None = None  # where those from the shared store begin
    load_seconds: float = 0.0


class PrefixLoader:
    """Serves one request at a time, and a tenant's in order, so those with one prefix load it once."""

    def __init__(self, ram: RamTier, pieces: PieceStore, worker: CacheWorker, ledger: Ledger) -> None:
        self._ram = ram
        self._pieces = pieces
        self._worker = worker
        self._ledger = ledger
        self._disk_rate, self._shared_rate = Rate(_RATE_WINDOW), Rate(_RATE_WINDOW)
        self._live: deque[PendingLoad] = deque()
        self._background: deque[PendingLoad] = deque()
        self._current: tuple[PendingLoad, KvTransfer] | None = None
        self._loads: dict[Sequence, PendingLoad] = {}
        self._released: set[Sequence] = set()  # those that `advance` has given out, until they end

    @property
    def is_busy(self) -> bool:
        return bool(self._live or self._background)

    def look_up(self, sequence: Sequence) -> PendingLoad:
        """For any thread, so that the lookup need not wait for a step to end."""
        reusable = sequence.tokens[:-1]  # the last token is computed again, for its logits
        job = partial(self._pieces.longest_match, sequence.request.tenant, reusable)
        return PendingLoad(sequence, self._worker.submit(Priority.AWAITED, job))

    def add(self, load: PendingLoad) -> None:
        self._loads[load.sequence] = load
        self._queue_of(load).append(load)

    def remove(self, sequence: Sequence) -> PendingLoad | None:
        """Gives its load, unless it has been removed before."""
        load = self._loads.pop(sequence, None)
        if load and sequence not in self._released:
            load.match.cancel()
            self._queue_of(load).remove(load)
            if self._current and self._current[0] is load:
                self._stop()
        self._released.discard(sequence)
        return load

    def advance(self, deadline: float) -> list[Sequence]:
        """Loads until this `time.monotonic()`, and gives the sequences that are now ready to run."""
        ready = []
        while queue := self._live or self._background:
            if not self._current or self._queue_of(self._current[0]) is not queue:
                self._stop()
                self._current = self._start_next(queue, deadline)
            if not self._current or not self._current[1].advance(deadline):
                break
            (load, _), self._current = self._current, None
            queue.remove(load)
            self._released.add(load.sequence)
            ready.append(load.sequence)
        return ready

    def _start_next(
        self, queue: deque[PendingLoad], deadline: float
    ) -> tuple[PendingLoad, KvTransfer] | None:
        held_back: set[str] = set()  # tenants; one with a long queue must not hold up the others
        for load in queue:
            if (tenant := load.sequence.request.tenant) in held_back:
                continue
            if not KvTransfer(_wait_for(load.match)).advance(deadline):
                return None
            pieces = self._pieces_to_load(load)
            if not pieces or not self._others_wait(load):
                return load, KvTransfer(self._load_pieces(load, pieces))
            held_back.add(tenant)
        return None

    def _queue_of(self, load: PendingLoad) -> deque[PendingLoad]:
        return self._background if load.sequence.request.background else self._live

    def _stop(self) -> None:
        if self._current:
            self._current[1].abandon()
            self._current = None

    def _others_wait(self, load: PendingLoad) -> bool:
        """Whether others of its tenant wait for a place. They would evict what is loaded for it now."""
        return any(
            other not in self._ram.running
            and other.request.tenant == load.sequence.request.tenant
            and other.follows is None
            and other.request.background <= load.sequence.request.background
            for other in self._released
        )

    def _pieces_to_load(self, load: PendingLoad) -> list[KvPiece]:
        in_ram = self._in_ram(load)
        pieces = [piece for piece in load.match.result() or () if piece.end > in_ram]
        for choice in (pieces, [piece for piece in pieces if not piece.is_shared]):
            if not choice or self._is_worth_loading(choice, in_ram):
                return choice
            self._rate_of(choice[-1]).seconds *= 0.9  # so that a tier that was slow once is measured again
        return []

    def _is_worth_loading(self, pieces: list[KvPiece], known: int) -> bool:
        """Whether loading them beats computing, both in all and for those that must be fetched."""
        far = [piece for piece in pieces if piece.is_shared]
        return all(self._beats_computing(part, known) for part in (pieces, far) if part)

    def _beats_computing(self, pieces: list[KvPiece], known: int) -> bool:
        computing = self._ledger.cost(pieces[-1].end - max(known, pieces[0].start))
        loading = sum(self._rate_of(piece).seconds * self._ram.size_of(piece) for piece in pieces)
        return not computing or loading <= computing + _NEGLIGIBLE_SECONDS

    def _rate_of(self, piece: KvPiece) -> Rate:
        return self._shared_rate if piece.is_shared else self._disk_rate

    def _in_ram(self, load: PendingLoad) -> int:
        return self._ram.length(load.sequence.request.tenant, load.sequence.tokens[:-1])

    def _load_pieces(self, load: PendingLoad, pieces: list[KvPiece]) -> Steps:
        if not pieces:
            return
        tenant, tokens = load.sequence.request.tenant, load.sequence.tokens
        first = load.loaded.start if load.loaded else self._in_ram(load)
        unread = deque(pieces)
        reads: deque[Future[tuple[memoryview | None, float] | None]] = deque()
        try:
            for number, piece in enumerate(pieces, 1):
                while unread and len(reads) < self._ram.staged_pieces:
                    reads.append(self._worker.submit(Priority.AWAITED, partial(self._read, unread.popleft())))
                yield reads[0]
                data, seconds = reads.popleft().result() or (None, 0.0)
                start = time.perf_counter()
                if data is None or not self._ram.extend(tenant, tokens[: piece.end], piece.start, data):
                    return
                seconds += time.perf_counter() - start
                self._rate_of(piece).add(self._ram.size_of(piece), seconds)
                load.loaded = range(first, piece.end)
                load.load_seconds += seconds
                if piece.is_shared and load.shared_from is None:
                    load.shared_from = max(first, piece.start)
                # A network's rate changes, and is unknown before the first fetch.
                is_due = piece.is_shared and number % _PIECES_BETWEEN_DECISIONS == 0
                if is_due and not self._is_worth_loading(pieces[number:], piece.end):
                    return
        finally:
            for read in reads:
                read.cancel()

    def _read(self, piece: KvPiece) -> tuple[memoryview | None, float]:
        start = time.perf_counter()
        return self._pieces.read(piece), time.perf_counter() - start


def _wait_for(job: Future[list[KvPiece] | None]) -> Steps:
    yield job
