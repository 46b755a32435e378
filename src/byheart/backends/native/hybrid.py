"""The Backend and Snapshotting protocols for a model with recurrent layers.

A state cannot be wound back. So a step leaves it before the drafts, and keeps what each recurrent layer
got from them. Once it is known how many were right, those pass the recurrence again, which reads no matrix.

    a chunk:    known tokens . . . . . . . . . . | drafts . . . .
                     ^ a snapshot, at a mark     ^ the sequence's own state
"""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from byheart.backends.branch_points import DENSE_TOKENS, likely_branch_points
from byheart.backends.native import _core
from byheart.backends.native.backend import NativeBackend, fitted
from byheart.backends.native.hybrid_graph import HybridGraph
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.states import History, State, StateSlots
from byheart.backends.protocol import Chunk, Handle
from byheart.config.settings import Settings

SNAPSHOT_TOKENS = 64
_MARK_WORTH = 512  # against the gap that a periodic snapshot closes
_BLANK_SLOT = 0  # never written: the state before the first token


@dataclass(eq=False)
class _Sequence:
    history: History
    state: State | None = None  # its own, or the snapshot that it will go on from
    marks: dict[int, int] = field(default_factory=dict)  # lengths at which to take a snapshot: their worth
    answer_start: int | None = None  # past this length it takes every periodic snapshot


class _Advance(NamedTuple):
    """A sequence's rows in a step, and the length at which its state is to be left."""

    sequence: _Sequence
    first_row: int
    rows: int
    length: int


class HybridBackend(NativeBackend):
    snapshot_tokens = SNAPSHOT_TOKENS

    def __init__(self, model: PackedModel, settings: Settings, sharers: int = 1) -> None:
        super().__init__(model, settings, sharers)
        self.turn_ends: Collection[int] = ()  # the tokens that end a chat's message
        assert isinstance(self._graph, HybridGraph)
        self._replay = self._compiler.compile(self._graph.replayed, model)
        self._slots = StateSlots(range(_BLANK_SLOT + 1, len(self._states)))
        self._sequences: dict[Handle, _Sequence] = {}
        self._lineages: Counter[int] = Counter()  # how many sequences each has
        self._drafts: dict[Handle, tuple[int, int]] = {}  # of the last step: the first's row and position
        # Those that had room reserved for the last step, and for the next. Their states are not evicted.
        self._running: set[Handle] = set()
        self._starting: set[Handle] = set()
        self.snapshot_bytes = self._states[0].nbytes
        self.piece_bytes += array("i").itemsize * self.piece_tokens

    def create(self) -> Handle:
        handle = super().create()
        self._sequences[handle] = _Sequence(History(handle))
        self._lineages[handle] += 1
        return handle

    def fork(self, handle: Handle, length: int) -> Handle:
        self._settle_drafts()
        parent, fork = self._sequences[handle], super().fork(handle, length)
        history = parent.history.fork(length)
        del self._lineages[fork]
        self._lineages[history.lineage] += 1
        self._sequences[fork] = child = _Sequence(history)
        if state := self._latest_state(parent, length):
            child.state = self._slots.publish(history, state)
            # The periodic snapshot before it is the one that goes to the disk.
            for used in (self._slots.latest(history, length - length % SNAPSHOT_TOKENS), child.state):
                if used:
                    used.worth = max(used.worth, used.length)
                    self._slots.renew(used)
        return fork

    def truncate(self, handle: Handle, length: int) -> None:
        super().truncate(handle, length)
        sequence = self._sequences[handle]
        sequence.history.truncate(length)
        if sequence.state and sequence.state.length > length:
            self._give_state(sequence, None)

    def release(self, handle: Handle) -> None:
        super().release(handle)
        lineage = self._sequences.pop(handle).history.lineage
        self._lineages[lineage] -= 1
        if not self._lineages[lineage]:
            del self._lineages[lineage]
            self._slots.forget(lineage)

    def reserve(self, handle: Handle, length: int) -> bool:
        if length > self.tables[handle].length and self._sequences[handle].state:
            self._starting.add(handle)
        return super().reserve(handle, length)

    def forward(self, chunks: Sequence[Chunk]) -> None:
        self._settle_drafts()
        self._running, self._starting = self._starting | {chunk.handle for chunk in chunks}, set()
        whole_chunks, advances, row, draft_row = [], [], 0, 0
        for handle, tokens, outputs in chunks:
            sequence, table = self._sequences[handle], self.tables[handle]
            # Tokens past the latest state are computed again. They write the KV that is there already.
            self._give_state(sequence, self._latest_state(sequence, table.length))
            table.length = sequence.state.length if sequence.state else 0
            sequence.history.tokens.extend(tokens)
            computed, drafts = sequence.history.tokens[table.length :], max(0, outputs - 1)
            known = len(sequence.history.tokens) - drafts
            whole_chunks.append(Chunk(handle, computed, outputs))
            advances.append(_Advance(sequence, row, len(computed), known))
            if drafts:
                self._drafts[handle] = draft_row, known
            row, draft_row = row + len(computed), draft_row + drafts
        self._compute(whole_chunks, self._plan_runs(advances))

    def resumable(self, handle: Handle, length: int) -> int:
        self._settle_drafts()
        state = self._latest_state(self._sequences[handle], min(length, self.tables[handle].length))
        return state.length if state else 0

    def snapshot_at(self, handle: Handle, lengths: Iterable[int]) -> None:
        """The periodic snapshot before each is taken too, since only such a one goes to the disk."""
        marks = self._sequences[handle].marks
        for length in lengths:
            marks[length] = marks[length - length % SNAPSHOT_TOKENS] = _MARK_WORTH

    def snapshot_prompt(self, handle: Handle, prompt: Sequence[int]) -> None:
        sequence, end = self._sequences[handle], len(prompt)
        sequence.answer_start = end
        for length in _periodic(0, end):
            if min(length, end - length) <= DENSE_TOKENS:
                sequence.marks.setdefault(length, _gap(length))
        self.snapshot_at(handle, likely_branch_points(prompt, self.turn_ends))

    def set_tenant(self, handle: Handle, tenant: str) -> None:
        """Snapshots stay within a lineage, which never spans tenants."""

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview | None:
        """A piece starts with its tokens, which name the snapshots."""
        self._settle_drafts()
        history = self._sequences[handle].history
        if count:
            tokens, kv = history.tokens[start : start + count], super().export_piece(handle, start, count)
            return kv and memoryview(b"".join((tokens.tobytes().ljust(self._token_bytes, b"\0"), kv)))
        snapshot = self._slots.find(history, start)
        return self._states[snapshot.slot].view(np.uint8).copy().data if snapshot else None

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        self._settle_drafts()
        self._starting.discard(handle)
        history = self._sequences[handle].history
        if count:
            history.tokens.frombytes(data[: count * history.tokens.itemsize])
            super().import_piece(handle, data[self._token_bytes :], count)
        elif not self._slots.find(history, length := len(history.tokens)) and (
            state := self._slots.take(history, length, length, self._states_in_use())
        ):
            self._states[state.slot] = np.frombuffer(fitted(data, self.snapshot_bytes), np.float32)
            self._slots.publish(history, state)

    @property
    def _token_bytes(self) -> int:
        return self.piece_bytes - self._cache.block_bytes

    def _latest_state(self, sequence: _Sequence, length: int) -> State | None:
        own = sequence.state
        if own and (own.is_freed or own.length > length):
            own = None
        if own and own.length == length:
            return own
        found = filter(None, (own, self._slots.latest(sequence.history, length)))
        return max(found, key=lambda state: state.length, default=None)

    def _give_state(self, sequence: _Sequence, state: State | None) -> None:
        if sequence.state and sequence.state is not state and not sequence.state.name:
            self._slots.free(sequence.state)
        sequence.state = state

    def _states_in_use(self) -> set[State]:
        sequences = filter(None, map(self._sequences.get, self._running | self._starting))
        return {sequence.state for sequence in sequences if sequence.state}

    def _settle_drafts(self) -> None:
        """Takes each state past those of the last step's drafts that have not been truncated since."""
        advances = []
        for handle, (row, position) in self._drafts.items():
            sequence = self._sequences.get(handle)
            if sequence and (length := len(sequence.history.tokens)) > position:
                advances.append(_Advance(sequence, row, length - position, length))
        self._drafts = {}
        if advances:
            self._replay.replay(self._plan_runs(advances))

    def _plan_runs(self, advances: Sequence[_Advance]) -> list[_core.Run]:
        """Finds slots for the states that the rows lead to: first the sequences' own, then the snapshots."""
        spared = self._states_in_use()
        starts = [sequence.state for sequence, *_ in advances]
        sources = [(state.length, state.slot) if state else (0, _BLANK_SLOT) for state in starts]
        for sequence, _, _, length in advances:
            if sequence.state and not sequence.state.name:
                sequence.state.length = length
                self._slots.renew(sequence.state)
            else:
                sequence.state = self._slots.take(sequence.history, length, _MARK_WORTH, spared)
                assert sequence.state, "the plan has two slots for each running sequence"
                spared.add(sequence.state)
        runs = []
        for (sequence, first_row, rows, _), (start, source) in zip(advances, sources, strict=True):
            saved = self._take_snapshots(sequence, start, spared)
            saves = [(state.length - start, state.slot) for state in saved]
            runs.append(_core.Run(first_row, rows, source, saves))
        return runs

    def _take_snapshots(self, sequence: _Sequence, start: int, spared: set[State]) -> list[State]:
        """Those that are due on the way from `start` to its own state, and then that one."""
        history, own = sequence.history, sequence.state
        assert own
        due = {length: worth for length, worth in sequence.marks.items() if start < length <= own.length}
        sequence.marks = {length: worth for length, worth in sequence.marks.items() if length > own.length}
        if sequence.answer_start is not None:
            answered = _periodic(max(start, sequence.answer_start), own.length)
            due = {length: _gap(length) for length in answered} | due
        saved = []
        for length, worth in sorted(due.items()):
            if known := self._slots.find(history, length):
                self._slots.renew(known)
            elif length == own.length:
                self._slots.publish(history, own).worth = worth
            elif state := self._slots.take(history, length, worth, spared):
                saved.append(self._slots.publish(history, state))
                spared.add(state)
        return [*saved, own]


def _periodic(after: int, end: int) -> range:
    return range(after - after % SNAPSHOT_TOKENS + SNAPSHOT_TOKENS, end + 1, SNAPSHOT_TOKENS)


def _gap(length: int) -> int:
    """The largest power of two that divides it. Thinning by this leaves the snapshots evenly spaced."""
    return length & -length
