"""The half of the Backend protocol that forks, cuts and stores sequences, in llama.cpp's memory."""

from collections.abc import Collection, Iterable, Sequence

from byheart.backends import media
from byheart.backends.blocks import PagedSequences
from byheart.backends.llamacpp import piece_format
from byheart.backends.llamacpp.budget import BLOCK_TOKENS, Plan
from byheart.backends.llamacpp.cells import Cells
from byheart.backends.llamacpp.head import Head
from byheart.backends.llamacpp.snapshots import Snapshot, Snapshots
from byheart.backends.llamacpp.track import Track
from byheart.backends.protocol import Handle

_MARK_PERIOD = 512  # tokens of a prompt; the most that a fork at an unforeseen place computes again
_SHORT_END = 32  # tokens after a prompt's last mark that are not worth another


class Sequences(PagedSequences):
    """llama.cpp places the cells. The blocks only count them, and never count fewer than there are."""

    def __init__(self, cells: Cells, plan: Plan, turn_ends: Collection[int]) -> None:
        super().__init__(plan.capacity // BLOCK_TOKENS, BLOCK_TOKENS, lambda source, target: None)
        self.head: Head | None = None
        self._cells = cells
        self._turn_ends = turn_ends
        self._tracks: dict[Handle, Track] = {}
        self._slots = list(reversed(range(plan.sequences)))
        self._snapshots = Snapshots(plan.snapshots)

    def create(self) -> Handle:
        handle = super().create()
        self._tracks[handle] = Track(self._slots.pop(), lineage=handle)
        return handle

    def fork(self, handle: Handle, length: int) -> Handle:
        parent, fork = self._tracks[handle], super().fork(handle, length)
        child = self._tracks[fork]
        child.lineage, child.tokens = parent.lineage, parent.tokens[:length]
        child.filled, child.jumps = parent.filled, parent.jumps
        child.shorten(length)
        child.has_pictures = min(child.tokens, default=0) < 0
        self._cells.fork(parent.slot, child.slot, child.position(child.filled))
        if self._cells.has_state and child.filled:
            if child.filled == parent.filled and not parent.is_stale:
                self._keep_state(parent)
            child.is_stale, child.base = True, self._latest_snapshot(parent, child.filled)
            if child.base:
                self._snapshots.keep(child.lineage, child.base)
        if self.head:
            self.head.fork(parent.slot, child.slot, child.filled)
        return fork

    def truncate(self, handle: Handle, length: int) -> None:
        super().truncate(handle, length)
        track = self._tracks[handle]
        del track.tokens[length:]
        if length < track.filled:
            track.shorten(length)
            has_followed = self._cells.cut(track.slot, track.position(track.filled))
            track.is_stale = bool(track.filled) and (track.is_stale or not has_followed)
        if self.head:
            self.head.cut(track.slot, length)

    def release(self, handle: Handle) -> None:
        super().release(handle)
        track = self._tracks.pop(handle)
        self._slots.append(track.slot)
        if all(other.lineage != track.lineage for other in self._tracks.values()):
            self._snapshots.forget(track.lineage)

    def resumable(self, handle: Handle, length: int) -> int:
        track = self._tracks[handle]
        length = min(length, track.filled)
        if length and length == len(track.tokens) and track.tokens[-1] < 0:
            length -= 1  # the tile may have had more
        length = media.before_split_tile(track.tokens, length)
        if not self._cells.has_state or (length == track.filled and not track.is_stale):
            return length
        snapshot = self._latest_snapshot(track, length)
        return snapshot.length if snapshot else 0

    def mark(self, handle: Handle, lengths: Iterable[int]) -> None:
        if self._cells.has_state:
            self._tracks[handle].marks.update(lengths)

    def mark_prompt(self, handle: Handle, prompt: Sequence[int]) -> None:
        """Chats part where the last message starts, after a picture, and where the answer is opened."""
        if self._cells.has_state:
            turns = [index for index, token in enumerate(prompt[:-1], 1) if token in self._turn_ends][-2:]
            end = [] if turns and len(prompt) - turns[-1] <= _SHORT_END else [len(prompt) - 1]
            picture = [index for index, token in enumerate(prompt, 1) if token < 0][-1:]
            self.mark(handle, [*range(_MARK_PERIOD, len(prompt), _MARK_PERIOD), *turns, *picture, *end])

    def assign(self, handle: Handle, tenant: str) -> None:
        self._tracks[handle].tenant = tenant

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview | None:
        track, end = self._tracks[handle], start + count
        if end > track.filled or (track.jumps and track.jumps[0][0] < end):
            return None
        if (cells := self._cells.export(track.slot, start, end)) is None:
            return None
        snapshots = self._snapshots.along(track.lineage, track.tokens[:end].tobytes())
        states = {snapshot.length: snapshot.data for snapshot in snapshots if snapshot.length > start}
        return piece_format.pack(piece_format.Piece(track.tokens[start:end], cells, states))

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        """Tokens whose cells cannot be loaded stay past `filled`, so they are computed again."""
        track, piece = self._tracks[handle], piece_format.unpack(data)
        start, end = len(track.tokens), len(track.tokens) + count
        track.tokens += piece.tokens[:count]
        self.tables[handle].length = end
        if track.filled < start or track.jumps:
            return
        track.is_stale = self._cells.has_state
        if self._cells.append(track.slot, piece.cells, start, end):
            track.filled = end
            for length, state in piece.states.items():
                if length <= end:
                    self._snapshots.keep(track.lineage, Snapshot(track.tokens[:length].tobytes(), state))

    def _latest_snapshot(self, track: Track, length: int) -> Snapshot | None:
        found = list(self._snapshots.along(track.lineage, track.tokens[:length].tobytes()))
        if track.base and track.base.length <= length:
            found.append(track.base)
        return max(found, key=lambda snapshot: snapshot.length, default=None)

    def _save_state(self, track: Track) -> Snapshot:
        if not track.base or track.base.length != track.filled:
            track.base = Snapshot(track.tokens[: track.filled].tobytes(), self._cells.save_state(track.slot))
        return track.base

    def _keep_state(self, track: Track) -> None:
        self._snapshots.keep(track.lineage, self._save_state(track))

    def _restore_state(self, track: Track) -> None:
        """Goes back to the latest snapshot. The tokens after it are then computed again."""
        track.base = base = self._latest_snapshot(track, track.filled)
        track.shorten(base.length if base else 0)
        self._cells.cut(track.slot, track.position(track.filled))
        if base:
            self._cells.load_state(track.slot, base.data)
        track.is_stale = False
