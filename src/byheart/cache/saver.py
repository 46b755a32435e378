"""Which of the KV in RAM goes to the disk, and when."""

from array import array
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from byheart.cache.pieces import PieceStore
from byheart.cache.staging import Resident, Steps, Transfer
from byheart.cache.worker import Priority, Worker
from byheart.errors import ByheartError, RequestError
from byheart.store.protocol import Origin

_MOST_NOTES = 256  # in each queue; RAM is unlikely to hold the KV of older ones


@dataclass(eq=False)
class Note:
    """Tokens that should be on the disk. Their KV stays where it is, and may be evicted first."""

    tokens: "array[int]"
    origin: Origin
    lacks_kv: bool = False  # the backend did not give a piece


Notes = dict[tuple[str, bytes], Note]  # by tenant and tokens, oldest first


class Saver:
    def __init__(self, resident: Resident, pieces: PieceStore, worker: Worker) -> None:
        self._resident = resident
        self._pieces = pieces
        self._worker = worker
        self._shared: Notes = {}
        self._tails: Notes = {}
        self._current: tuple[Note, Transfer] | None = None

    @property
    def has_shared(self) -> bool:
        return bool(self._shared)

    @property
    def has_tails(self) -> bool:
        return bool(self._tails)

    def note(self, tokens: "array[int]", reused: int, origin: Origin) -> None:
        """The first `reused` tokens have served more than one request."""
        if whole := reused - reused % self._resident.piece_tokens:
            _add(self._shared, Note(tokens[:whole], origin))
        _add(self._tails, Note(tokens, origin))

    def write_now(self, tokens: "array[int]", origin: Origin) -> ByheartError | None:
        """Says why they are not all on the disk. A pin comes last, so a refusal leaves none."""
        self._stop()
        note = Note(tokens, origin._replace(pin=False))
        Transfer(self._write(note)).advance(None)
        if note.lacks_kv:
            return RequestError("the prompt is in RAM, but llama.cpp cannot put its state on the disk")
        return self._worker.submit(Priority.SPARE, partial(self._pieces.confirm, tokens, origin)).result()

    def write_shared(self, deadline: float | None) -> None:
        self._advance(self._shared, deadline)

    def write_tails(self, deadline: float | None) -> None:
        self._advance(self._tails, deadline)

    def forget(self, tenant: str | None) -> None:
        self._stop()
        for notes in (self._shared, self._tails):
            for name in [name for name in notes if tenant in (None, name[0])]:
                del notes[name]

    def _advance(self, notes: Notes, deadline: float | None) -> None:
        while notes:
            name, note = next(iter(notes.items()))
            if not self._current or self._current[0] is not note:
                self._stop()  # it loses nothing: a write starts after the pieces that are stored
                self._current = note, Transfer(self._write(note))
            if not self._current[1].advance(deadline):
                return
            self._current = None
            del notes[name]

    def _stop(self) -> None:
        if self._current:
            self._current[1].abandon()
            self._current = None

    def _write(self, note: Note) -> Steps:
        origin = note.origin
        renewal = self._worker.submit(Priority.SPARE, partial(self._pieces.renew, note.tokens, origin))
        yield renewal
        writes: deque[Future[bool | None]] = deque()
        for piece, parent in renewal.result() or ():
            if len(writes) == self._resident.staged_pieces:
                yield writes[0]
                if not writes.popleft().result():
                    break
            data = self._resident.export(origin.tenant, note.tokens[: piece.end], piece.start)
            if data is None:
                note.lacks_kv = True
                break
            job = partial(self._pieces.write, piece, parent, data, origin)
            writes.append(self._worker.submit(Priority.SPARE, job))
        if writes:
            yield writes[-1]


def _add(notes: Notes, note: Note) -> None:
    same = notes.setdefault((note.origin.tenant, note.tokens.tobytes()), note)
    same.origin = max(same.origin, note.origin, key=lambda origin: origin.time)
    if len(notes) > _MOST_NOTES:
        del notes[next(iter(notes))]
