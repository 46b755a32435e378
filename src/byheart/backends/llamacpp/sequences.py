"""The half of the Backend protocol that forks, cuts and stores sequences, in llama.cpp's memory."""

from collections.abc import Collection, Iterable, Sequence

from byheart.backends import media
from byheart.backends.blocks import PagedSequences
from byheart.backends.branch_points import likely_branch_points
from byheart.backends.budget import BLOCK_TOKENS
from byheart.backends.llamacpp import piece_format
from byheart.backends.llamacpp.budget import LlamaPlan
from byheart.backends.llamacpp.cells import Cells
from byheart.backends.llamacpp.head import MtpHead
from byheart.backends.llamacpp.slot import Slot
from byheart.backends.llamacpp.snapshots import Snapshot, Snapshots
from byheart.backends.protocol import Handle


class LlamaSequences(PagedSequences):
    """llama.cpp places the cells. The blocks only count them, and never count fewer than there are."""

    def __init__(self, cells: Cells, plan: LlamaPlan, turn_ends: Collection[int]) -> None:
        super().__init__(plan.capacity // BLOCK_TOKENS, BLOCK_TOKENS, lambda source, target: None)
        self.head: MtpHead | None = None
        self._cells = cells
        self._turn_ends = turn_ends
        self._slots: dict[Handle, Slot] = {}
        self._free_ids = list(reversed(range(plan.sequences)))
        self._snapshots = Snapshots(plan.snapshots)

    def create(self) -> Handle:
        handle = super().create()
        self._slots[handle] = Slot(self._free_ids.pop(), lineage=handle)
        return handle

    def fork(self, handle: Handle, length: int) -> Handle:
        parent, fork = self._slots[handle], super().fork(handle, length)
        child = self._slots[fork]
        child.lineage, child.tokens = parent.lineage, parent.tokens[:length]
        child.filled, child.jumps = parent.filled, parent.jumps
        child.shorten(length)
        child.has_pictures = min(child.tokens, default=0) < 0
        self._cells.fork(parent.seq_id, child.seq_id, child.position(child.filled))
        if self._cells.has_state and child.filled:
            if child.filled == parent.filled and not parent.is_stale:
                self._keep_state(parent)
            child.is_stale, child.base = True, self._latest_snapshot(parent, child.filled)
            if child.base:
                self._snapshots.keep(child.lineage, child.base)
        if self.head:
            self.head.fork(parent.seq_id, child.seq_id, child.filled)
        return fork

    def truncate(self, handle: Handle, length: int) -> None:
        super().truncate(handle, length)
        slot = self._slots[handle]
        del slot.tokens[length:]
        if length < slot.filled:
            slot.shorten(length)
            has_followed = self._cells.cut(slot.seq_id, slot.position(slot.filled))
            slot.is_stale = bool(slot.filled) and (slot.is_stale or not has_followed)
        if self.head:
            self.head.cut(slot.seq_id, length)

    def release(self, handle: Handle) -> None:
        super().release(handle)
        slot = self._slots.pop(handle)
        self._free_ids.append(slot.seq_id)
        if all(other.lineage != slot.lineage for other in self._slots.values()):
            self._snapshots.forget(slot.lineage)

    def resumable(self, handle: Handle, length: int) -> int:
        slot = self._slots[handle]
        length = min(length, slot.filled)
        if length and length == len(slot.tokens) and slot.tokens[-1] < 0:
            length -= 1  # the tile may have had more
        length = media.before_split_tile(slot.tokens, length)
        if not self._cells.has_state or (length == slot.filled and not slot.is_stale):
            return length
        snapshot = self._latest_snapshot(slot, length)
        return snapshot.length if snapshot else 0

    def snapshot_at(self, handle: Handle, lengths: Iterable[int]) -> None:
        if self._cells.has_state:
            self._slots[handle].marks.update(lengths)

    def snapshot_prompt(self, handle: Handle, prompt: Sequence[int]) -> None:
        self.snapshot_at(handle, likely_branch_points(prompt, self._turn_ends))

    def set_tenant(self, handle: Handle, tenant: str) -> None:
        self._slots[handle].tenant = tenant

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview | None:
        slot, end = self._slots[handle], start + count
        if end > slot.filled or (slot.jumps and slot.jumps[0][0] < end):
            return None
        if (cells := self._cells.export(slot.seq_id, start, end)) is None:
            return None
        snapshots = self._snapshots.along(slot.lineage, slot.tokens[:end].tobytes())
        states = {snapshot.length: snapshot.data for snapshot in snapshots if snapshot.length > start}
        return piece_format.pack(slot.tokens[start:end], cells, states)

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        """Tokens whose cells cannot be loaded stay past `filled`, so they are computed again."""
        slot = self._slots[handle]
        tokens, cells, states = piece_format.unpack(data)
        start, end = len(slot.tokens), len(slot.tokens) + count
        slot.tokens += tokens[:count]
        self.tables[handle].length = end
        if slot.filled < start or slot.jumps:
            return
        slot.is_stale = self._cells.has_state
        if self._cells.append(slot.seq_id, cells, start, end):
            slot.filled = end
            for length, state in states.items():
                if length <= end:
                    self._snapshots.keep(slot.lineage, Snapshot(slot.tokens[:length].tobytes(), state))

    def _latest_snapshot(self, slot: Slot, length: int) -> Snapshot | None:
        found = list(self._snapshots.along(slot.lineage, slot.tokens[:length].tobytes()))
        if slot.base and slot.base.length <= length:
            found.append(slot.base)
        return max(found, key=lambda snapshot: snapshot.length, default=None)

    def _save_state(self, slot: Slot) -> Snapshot:
        if not slot.base or slot.base.length != slot.filled:
            slot.base = Snapshot(slot.tokens[: slot.filled].tobytes(), self._cells.save_state(slot.seq_id))
        return slot.base

    def _keep_state(self, slot: Slot) -> None:
        self._snapshots.keep(slot.lineage, self._save_state(slot))

    def _restore_state(self, slot: Slot) -> None:
        """Goes back to the latest snapshot. The tokens after it are then computed again."""
        slot.base = base = self._latest_snapshot(slot, slot.filled)
        slot.shorten(base.length if base else 0)
        self._cells.cut(slot.seq_id, slot.position(slot.filled))
        if base:
            self._cells.load_state(slot.seq_id, base.data)
        slot.is_stale = False
