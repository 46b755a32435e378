"""The Backend and Snapshotting protocols for a model whose layers, or some of them, attend to a window.

Those layers' part of a block lies in a slot of its own. A running sequence needs only the slots of its
window. Those before it stay for as long as there is room, and a fork can go on from any whole window.

    blocks   | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 |      full layers
    slots    | . | . |       | . | . |   | . | . |      window layers
                     ^               ^           ^      a fork can go on from here, with a window of 64
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from byheart.backends.branch_points import DENSE_TOKENS
from byheart.backends.budget import BLOCK_TOKENS, blocks_for
from byheart.backends.native.backend import NativeBackend
from byheart.backends.native.budget import step_slots, window_slots
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.states import History
from byheart.backends.native.window_slots import WindowSlots
from byheart.backends.protocol import Chunk, Handle
from byheart.config.settings import Settings

_WINDOWS_APART = 8  # in the middle of a prompt, one window in so many is kept
_PASSED_TOKENS = 4096  # the most that stay behind the windows for no known use
_MARGIN_TOKENS = 64  # before a window, for a sequence that is cut a little short of its end
_TOKEN_BYTES = array("i").itemsize * BLOCK_TOKENS

_Name = tuple[bytes, bytes]


@dataclass(eq=False)
class _Sequence:
    history: History
    passed: int = 0  # the blocks before this index are behind its window, or another sequence computed them
    marked: set[int] = field(default_factory=set)  # indexes of blocks that a fork is likely to need


class WindowBackend(NativeBackend):
    def __init__(self, model: PackedModel, settings: Settings, sharers: int = 1) -> None:
        super().__init__(model, settings, sharers)
        plan, most_passed = self.plan, blocks_for(_PASSED_TOKENS) if settings.cache else 0
        self._windows.number_blocks(plan.blocks)
        self.window = model.shape.window
        self.slots = WindowSlots(plan.slots, plan.mapped_slots, most_passed, self._windows.place)
        self.piece_bytes += _TOKEN_BYTES + self._windows.block_bytes
        self._step_tokens = settings.step_tokens
        self._room = plan.slots - step_slots(settings) if plan.slots < plan.blocks else None
        self._sequences: dict[Handle, _Sequence] = {}
        # Whole blocks by their tokens. Tokens that are computed again end up in the blocks that had them,
        # so every sequence with those tokens gets their slots.
        self._named: dict[_Name, int] = {}
        self._names: dict[int, _Name] = {}
        self._reserved: dict[Handle, int] = {}  # for the next step: the lengths
        self._running: set[Handle] = set()  # in the last step

    def create(self) -> Handle:
        handle = super().create()
        self._sequences[handle] = _Sequence(History(handle))
        return handle

    def fork(self, handle: Handle, length: int) -> Handle:
        fork = super().fork(handle, length)
        self._sequences[fork] = _Sequence(self._sequences[handle].history.fork(length), blocks_for(length))
        self.slots.keep(self.tables[fork].blocks[self._first_seen(length) :])
        return fork

    def truncate(self, handle: Handle, length: int) -> None:
        super().truncate(handle, length)
        sequence = self._sequences[handle]
        sequence.history.truncate(length)
        sequence.passed = min(sequence.passed, blocks_for(length))
        self._reserved.pop(handle, None)

    def release(self, handle: Handle) -> None:
        super().release(handle)
        del self._sequences[handle]
        self._running.discard(handle)

    def reserve(self, handle: Handle, length: int) -> bool:
        table = self.tables[handle]
        wanted = self._reserved | {handle: max(length, self._reserved.get(handle, 0))}
        if not self._windows_fit(wanted) or not super().reserve(handle, length):
            return False
        self._reserved = wanted
        if table.length % BLOCK_TOKENS:  # it may have been whole once
            self._unname(table.blocks[table.length // BLOCK_TOKENS])
        return True

    def could_hold(self, lengths: Mapping[Handle, int]) -> bool:
        return super().could_hold(lengths) and self._windows_fit(lengths)

    def forward(self, chunks: Sequence[Chunk]) -> None:
        self._running, self._reserved = {*self._reserved, *(chunk.handle for chunk in chunks)}, {}
        for handle, _, _ in chunks:
            self._mend(handle)
        starts = [self.tables[chunk.handle].length for chunk in chunks]
        self._compute_in_slots(chunks)
        for (handle, tokens, _), start in zip(chunks, starts, strict=True):
            self._sequences[handle].history.tokens.extend(tokens)
            self._name_whole_blocks(handle, start)

    def resumable(self, handle: Handle, length: int) -> int:
        table = self.tables[handle]
        length = min(length, table.length)
        for index in reversed(range(blocks_for(length))):
            if table.blocks[index] not in self.slots.of:
                length = index * BLOCK_TOKENS
            elif index <= self._first_seen(length):
                break
        return length

    def snapshot_at(self, handle: Handle, lengths: Iterable[int]) -> None:
        for length in lengths:
            self._sequences[handle].marked.update(range(self._first_seen(length), blocks_for(length)))

    def snapshot_prompt(self, handle: Handle, prompt: Sequence[int]) -> None:
        end, period = len(prompt), _WINDOWS_APART * BLOCK_TOKENS * blocks_for(self.window)
        self._sequences[handle].marked.update(
            range(blocks_for(min(end, DENSE_TOKENS))),
            range(self._first_seen(end - DENSE_TOKENS), blocks_for(end)),
        )
        self.snapshot_at(handle, range(period, end, period))

    def set_tenant(self, handle: Handle, tenant: str) -> None:
        """Blocks are named within a lineage, which never spans tenants."""

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview:
        """Its tokens, which name its block, then that block, and then its slot if it still has one."""
        tokens = self._sequences[handle].history.tokens[start : start + count].tobytes()
        block = self.tables[handle].blocks[start // BLOCK_TOKENS]
        parts = [self._cache.export_block(block, count).data]
        if block in self.slots.of:
            parts.append(self._windows.export_block(self.slots.of[block], count).data)
        return memoryview(b"".join((tokens.ljust(_TOKEN_BYTES, b"\0"), *parts)))

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        self._reserved.pop(handle, None)
        table, tokens = self.tables[handle], self._sequences[handle].history.tokens
        start, slot_start = table.length, _TOKEN_BYTES + self._cache.block_bytes
        tokens.frombytes(data[: count * tokens.itemsize])
        super().import_piece(handle, data[_TOKEN_BYTES:slot_start], count)
        self._name_whole_blocks(handle, start)
        block, slot = table.blocks[start // BLOCK_TOKENS], data[slot_start:]
        if (
            slot
            and block not in self.slots.of
            and self.slots.make_room(self._seen_by([*self._running, handle]))
        ):
            self._windows.import_block(self.slots.take(block), slot)

    def _copy(self, source: int, target: int) -> None:
        super()._copy(source, target)
        self.slots.share(source, target)

    def _drop(self, block: int) -> None:
        super()._drop(block)
        if not self._references[block]:
            self.slots.forget(block)
            self._unname(block)

    def _first_seen(self, length: int) -> int:
        """The index of the first block that the token after so many attends to."""
        return max(0, length + 1 - self.window) // BLOCK_TOKENS

    def _seen_by(self, handles: Iterable[Handle]) -> set[int]:
        tables = (self.tables[handle] for handle in handles)
        spans = (table.blocks[self._first_seen(table.length) : blocks_for(table.length)] for table in tables)
        return set().union(*spans)

    def _windows_fit(self, lengths: Mapping[Handle, int]) -> bool:
        """Whether the slots suffice at every step on these sequences' way to these lengths."""
        most = window_slots(self.window)
        needed = sum(min(blocks_for(length), most) for length in lengths.values())
        if self._room is None or needed <= self._room:
            return True
        tables = ((self.tables[handle], length) for handle, length in lengths.items())
        whole = [
            table.blocks[self._first_seen(length) : table.length // BLOCK_TOKENS] for table, length in tables
        ]
        return (
            needed - sum(map(len, whole)) + len(set().union(*whole)) <= self._room
        )  # shared ones count once

    def _mend(self, handle: Handle) -> None:
        """Computes a lost window again. That writes the full layers' KV that is there already."""
        table, tokens = self.tables[handle], self._sequences[handle].history.tokens
        table.length = self.resumable(handle, table.length)
        while table.length < len(tokens):
            end = (table.length + max(self._step_tokens, BLOCK_TOKENS)) // BLOCK_TOKENS * BLOCK_TOKENS
            self._compute_in_slots([Chunk(handle, tokens[table.length : end], 0)])

    def _compute_in_slots(self, chunks: Sequence[Chunk]) -> None:
        written = []
        for handle, tokens, _ in chunks:
            table = self.tables[handle]
            written += table.blocks[table.length // BLOCK_TOKENS : blocks_for(table.length + len(tokens))]
        spared = self._seen_by(self._running).union(written)
        for handle, _, _ in chunks:
            sequence, table = self._sequences[handle], self.tables[handle]
            behind = range(sequence.passed, self._first_seen(table.length - _MARGIN_TOKENS))
            self.slots.pass_by(
                [table.blocks[index] for index in behind if index not in sequence.marked], spared
            )
            sequence.passed = max(sequence.passed, behind.stop)
        for block in written:
            if not self.slots.is_own(block):
                self.slots.make_room(spared)
                shared, own = self.slots.of.get(block), self.slots.take(block)
                if shared is not None:
                    self._windows.copy_block(shared, own)
        self._compute(chunks)

    def _name_whole_blocks(self, handle: Handle, start: int) -> None:
        """Those that have become whole since the sequence had `start` tokens."""
        table, history = self.tables[handle], self._sequences[handle].history
        for index in range(start // BLOCK_TOKENS, table.length // BLOCK_TOKENS):
            block, name = table.blocks[index], history.name((index + 1) * BLOCK_TOKENS)
            twin = table.blocks[index] = self._named.setdefault(name, block)
            self._names[twin] = name
            if twin != block:
                self._references[twin] += 1
                self.slots.share(block, twin)
                self._drop(block)

    def _unname(self, block: int) -> None:
        if name := self._names.pop(block, None):
            del self._named[name]
