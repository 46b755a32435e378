"""The Backend protocol, on llama.cpp."""

from collections.abc import Collection, Sequence
from typing import Protocol

from byheart.backends import media
from byheart.backends.budget import BLOCK_TOKENS
from byheart.backends.llamacpp.budget import LlamaPlan
from byheart.backends.llamacpp.cells import Cells, IndivisibleCells
from byheart.backends.llamacpp.context import Context, TokenRun
from byheart.backends.llamacpp.profile import Profile
from byheart.backends.llamacpp.sampler import Sampler
from byheart.backends.llamacpp.sequences import LlamaSequences
from byheart.backends.llamacpp.slot import Slot
from byheart.backends.protocol import Chunk, Draw, Handle, Sample

MOST_REPLAYED = 4  # tokens that a step computes again, beside its own, after a draft was rejected
_FRESH_SNAPSHOT = 64  # tokens; the most to compute again if llama.cpp's own rollback should fail


class TileReader(Protocol):
    def decode(self, context: int, sequence: int, position: int, tile: Sequence[int], tenant: str, /) -> int:
        """Computes a picture's tile, and gives the position after it."""


class LlamaBackend(LlamaSequences):
    snapshot_tokens = snapshot_bytes = window = 0  # its pieces hold their snapshots

    def __init__(
        self,
        context: Context,
        profile: Profile,
        plan: LlamaPlan,
        fingerprint: str,
        turn_ends: Collection[int],
    ) -> None:
        cells = (Cells if profile.is_divisible else IndivisibleCells)(context, plan.sequences)
        super().__init__(cells, plan, turn_ends)
        self.llama_context = context
        self.plan = plan
        self.projector: TileReader | None = None
        self._sampler = Sampler(context.model)
        self.logits = self._sampler.logits

        self.vocabulary = context.model.vocabulary
        self.context = plan.context
        self.capacity = plan.capacity
        # llama.cpp leaves out of an export what is outside its last token's window.
        self.piece_tokens = min(BLOCK_TOKENS, context.model.window or BLOCK_TOKENS)
        self.piece_bytes = self.piece_tokens * profile.token_bytes(plan.kv_type) + profile.state_bytes + 1
        self.fingerprint = fingerprint

    def forward(self, chunks: Sequence[Chunk]) -> None:
        """One batch has all that needs logits. Tiles, replays and what ends at a mark come before it."""
        runs, slots = [], []
        for handle, tokens, outputs in chunks:
            slot = self._slots[handle]
            start = len(slot.tokens)
            slot.tokens.extend(tokens)
            slot.has_pictures |= min(tokens) < 0
            self.tables[handle].length = len(slot.tokens)
            if self._prepare(slot, start, outputs):
                runs.append(
                    TokenRun(slot.seq_id, slot.position(slot.filled), slot.tokens[slot.filled :], outputs)
                )
                slots.append(slot)
        if runs:
            if self._cells.has_state:
                self._save_states_before_drafts(runs, slots)
            self._decode(runs, slots)
        if rows := sum(run.outputs for run in runs):
            self.logits.write(self.llama_context.logits(rows))

    def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        return self._sampler.sample(draws)

    def predict(self, handle: Handle, tokens: Sequence[int], draw: Draw) -> Sample | None:
        slot = self._slots[handle]
        if self.head is None or slot.has_pictures:
            return None
        return self.head.predict(slot.seq_id, len(slot.tokens), tokens, draw)

    def _prepare(self, slot: Slot, start: int, outputs: int) -> bool:
        """Computes what cannot share the step's batch. Says whether anything is left for that."""
        end = len(slot.tokens)
        if slot.is_stale:
            self._restore_state(slot)
        first_output = end - max(1, outputs)
        if slot.has_pictures:
            text = next((index for index in range(end, slot.filled, -1) if slot.tokens[index - 1] < 0), 0)
            if text == end:  # only the next token can show that the tile is whole
                self._catch_up(slot, media.before_split_tile(slot.tokens, end - 1))
                return False
            self._catch_up(slot, text)
        if self._cells.has_state:
            self._catch_up(slot, max((mark for mark in slot.marks if mark <= first_output), default=0))
            # After a rejected draft, all that follows the snapshot is computed again.
            replayed = first_output if outputs > 1 else start
            if replayed - slot.filled > MOST_REPLAYED:
                self._catch_up(slot, replayed)
        elif start - slot.filled > MOST_REPLAYED:  # pieces that were refused can outgrow a batch
            self._catch_up(slot, start)
        return True

    def _save_states_before_drafts(self, runs: list[TokenRun], slots: list[Slot]) -> None:
        can_roll_back = self._cells.can_roll_back(runs)
        for run, slot in zip(runs, slots, strict=True):
            since_snapshot = slot.filled - (slot.base.length if slot.base else 0)
            if run.outputs > 1 and since_snapshot > (_FRESH_SNAPSHOT if can_roll_back else 0):
                self._save_state(slot)

    def _catch_up(self, slot: Slot, length: int) -> None:
        """Computes one sequence alone, stopping at each tile and each mark."""
        self._pass_marks(slot)
        while (start := slot.filled) < length:
            stop = min(length, start + self.llama_context.batch_tokens, *slot.marks)
            tokens = slot.tokens[start : media.chunk_end(slot.tokens, start, stop)]
            if tokens[0] < 0:
                self._read_tile(slot, tokens)
            else:
                self._decode([TokenRun(slot.seq_id, slot.position(start), tokens)], [slot])

    def _read_tile(self, slot: Slot, tile: Sequence[int]) -> None:
        assert self.projector is not None
        start, position = slot.filled, slot.position(slot.filled)
        after = self.projector.decode(self.llama_context.pointer, slot.seq_id, position, tile, slot.tenant)
        self._cells.note_tile(slot.seq_id, position, after)
        slot.filled += len(tile)
        if after != position + len(tile):
            slot.jumps.append((start, slot.filled, after))
        self._pass_marks(slot)

    def _decode(self, runs: list[TokenRun], slots: list[Slot]) -> None:
        self._cells.decode(runs)
        if self.head:
            self.head.follow(runs, skipped={slot.seq_id for slot in slots if slot.has_pictures})
        for run, slot in zip(runs, slots, strict=True):
            slot.filled += len(run.tokens)
            if run.outputs <= 1:  # otherwise the state has read a draft
                self._pass_marks(slot)

    def _pass_marks(self, slot: Slot) -> None:
        if slot.marks:
            if slot.filled in slot.marks and slot.filled:
                self._keep_state(slot)
            slot.marks = {mark for mark in slot.marks if mark > slot.filled}
