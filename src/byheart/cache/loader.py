"""Requests on their way to the stepper: each first gets what is stored of its prompt, if that pays."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from byheart.cache.ledger import Ledger, Rate
from byheart.cache.pieces import Piece, PieceStore
from byheart.cache.staging import Resident, Steps, Transfer
from byheart.cache.worker import Priority, Worker
from byheart.decoding.sequence import Sequence
from byheart.engine.stepper import Stepper

_RATE_WINDOW = 64  # pieces
_PIECES_BETWEEN_DECISIONS = 4
_NEGLIGIBLE_SECONDS = 0.02  # a load this short is not worth deciding by noisy rates


@dataclass(eq=False)
class Arrival:
    sequence: Sequence
    match: Future[list[Piece] | None]
    time: float = field(default_factory=time.time)
    loaded: range = range(0)  # the positions that came from the disk or the shared store
    shared_from: int | None = None  # where those from the shared store begin
    load_seconds: float = 0.0


class Loader:
    """Serves one request at a time, and a tenant's in order, so those with one prefix load it once."""

    def __init__(
        self, stepper: Stepper, resident: Resident, pieces: PieceStore, worker: Worker, ledger: Ledger
    ) -> None:
        self._stepper = stepper
        self._resident = resident
        self._pieces = pieces
        self._worker = worker
        self._ledger = ledger
        self._disk_rate, self._shared_rate = Rate(_RATE_WINDOW), Rate(_RATE_WINDOW)
        self._live: deque[Arrival] = deque()
        self._background: deque[Arrival] = deque()
        self._current: tuple[Arrival, Transfer] | None = None
        self._handed_over: set[Sequence] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._live or self._background)

    def look_up(self, sequence: Sequence) -> Arrival:
        """For any thread, so that the lookup need not wait for a step to end."""
        reusable = sequence.tokens[:-1]  # the last token is computed again, for its logits
        job = partial(self._pieces.longest_match, sequence.request.tenant, reusable)
        return Arrival(sequence, self._worker.submit(Priority.AWAITED, job))

    def add(self, arrival: Arrival) -> None:
        self._line_of(arrival).append(arrival)

    def remove(self, arrival: Arrival) -> None:
        if arrival.sequence in self._handed_over:
            self._handed_over.remove(arrival.sequence)
            return
        arrival.match.cancel()
        self._line_of(arrival).remove(arrival)
        if self._current and self._current[0] is arrival:
            self._stop()

    def advance(self, deadline: float) -> None:
        while line := self._live or self._background:
            if not self._current or self._line_of(self._current[0]) is not line:
                self._stop()
                self._current = self._start_next(line, deadline)
            if not self._current or not self._current[1].advance(deadline):
                return
            (arrival, _), self._current = self._current, None
            line.remove(arrival)
            self._handed_over.add(arrival.sequence)
            self._stepper.add(arrival.sequence)

    def _start_next(self, line: deque[Arrival], deadline: float) -> tuple[Arrival, Transfer] | None:
        held_back: set[str] = set()  # tenants; one with a long queue must not hold up the others
        for arrival in line:
            if (tenant := arrival.sequence.request.tenant) in held_back:
                continue
            if not Transfer(_wait_for(arrival.match)).advance(deadline):
                return None
            pieces = self._worth_loading(arrival)
            if not pieces or not self._others_wait(arrival):
                return arrival, Transfer(self._load(arrival, pieces))
            held_back.add(tenant)
        return None

    def _line_of(self, arrival: Arrival) -> deque[Arrival]:
        return self._background if arrival.sequence.request.background else self._live

    def _stop(self) -> None:
        if self._current:
            self._current[1].abandon()
            self._current = None

    def _others_wait(self, arrival: Arrival) -> bool:
        """Whether others of its tenant wait for a place. They would evict what is loaded for it now."""
        return any(
            other not in self._stepper.running
            and other.request.tenant == arrival.sequence.request.tenant
            and other.follows is None
            and other.request.background <= arrival.sequence.request.background
            for other in self._handed_over
        )

    def _worth_loading(self, arrival: Arrival) -> list[Piece]:
        in_ram = self._in_ram(arrival)
        pieces = [piece for piece in arrival.match.result() or () if piece.end > in_ram]
        for choice in (pieces, [piece for piece in pieces if not piece.is_shared]):
            if not choice or self._pays(choice, in_ram):
                return choice
            self._rate_of(choice[-1]).seconds *= 0.9  # so that a tier that was slow once is measured again
        return []

    def _pays(self, pieces: list[Piece], known: int) -> bool:
        """Whether loading them beats computing, both in all and for those that must be fetched."""
        far = [piece for piece in pieces if piece.is_shared]
        return all(self._beats_computing(part, known) for part in (pieces, far) if part)

    def _beats_computing(self, pieces: list[Piece], known: int) -> bool:
        computing = self._ledger.cost(pieces[-1].end - max(known, pieces[0].start))
        loading = sum(self._rate_of(piece).seconds for piece in pieces)
        return not computing or loading <= computing + _NEGLIGIBLE_SECONDS

    def _rate_of(self, piece: Piece) -> Rate:
        return self._shared_rate if piece.is_shared else self._disk_rate

    def _in_ram(self, arrival: Arrival) -> int:
        return self._resident.length(arrival.sequence.request.tenant, arrival.sequence.tokens[:-1])

    def _load(self, arrival: Arrival, pieces: list[Piece]) -> Steps:
        if not pieces:
            return
        tenant, tokens = arrival.sequence.request.tenant, arrival.sequence.tokens
        first = arrival.loaded.start if arrival.loaded else self._in_ram(arrival)
        unread = deque(pieces)
        reads: deque[Future[tuple[memoryview | None, float] | None]] = deque()
        try:
            for number, piece in enumerate(pieces, 1):
                while unread and len(reads) < self._resident.staged_pieces:
                    reads.append(self._worker.submit(Priority.AWAITED, partial(self._read, unread.popleft())))
                yield reads[0]
                data, seconds = reads.popleft().result() or (None, 0.0)
                start = time.perf_counter()
                if data is None or not self._resident.extend(tenant, tokens[: piece.end], piece.start, data):
                    return
                seconds += time.perf_counter() - start
                self._rate_of(piece).add(1, seconds)
                arrival.loaded = range(first, piece.end)
                arrival.load_seconds += seconds
                if piece.is_shared and arrival.shared_from is None:
                    arrival.shared_from = max(first, piece.start)
                # A network's rate changes, and is unknown before the first fetch.
                is_due = piece.is_shared and number % _PIECES_BETWEEN_DECISIONS == 0
                if is_due and not self._pays(pieces[number:], piece.end):
                    return
        finally:
            for read in reads:
                read.cancel()

    def _read(self, piece: Piece) -> tuple[memoryview | None, float]:
        start = time.perf_counter()
        return self._pieces.read(piece), time.perf_counter() - start


def _wait_for(job: Future[list[Piece] | None]) -> Steps:
    yield job
