"""A sequence's KV cells and its recurrent state, as two things that can be moved apart.

llama.cpp moves them together, and has four habits that are hidden here:

- It refuses to cut a sequence that has a recurrent state. One whose state was blanked can be cut.
- It can roll a state back by a few tokens, but the states that it keeps for that stay behind when it
  moves a sequence, and it then rolls back to another's. Any later pass may move one.
- It overwrites a cell that has left the sliding window of its only sequence, though a later fork
  may need it. So each sequence of such a model has a twin id, which holds the same cells.
- It saves and loads only whole sequences. So a range goes through a scratch id.
"""

from collections.abc import Sequence

from byheart.backends.llamacpp.context import Bytes, Context, TokenRun
from byheart.errors import EngineError

_NOWHERE = 2**31 - 2  # a position that no cell has


def count_ids(sequences: int, window: int) -> int:
    return sequences * (2 if window else 1) + 1


class Cells:
    """A sequence is named by its id in llama.cpp, from 0 to `sequences` - 1."""

    def __init__(self, context: Context, sequences: int) -> None:
        self._context = context
        self._twin_offset = sequences if context.model.window else 0
        self._scratch = context.dimensions.ids - 1
        self.has_state = context.model.is_recurrent
        self._in_last_pass: set[int] = set()
        self._blank = context.save(self._scratch, state_only=True) if self.has_state else b""

    def can_roll_back(self, runs: Sequence[TokenRun]) -> bool:
        """Whether the states could go back to any of these tokens. Unequal runs take several passes."""
        length = len(runs[0].tokens)
        return length <= 1 + self._context.rollback and all(len(run.tokens) == length for run in runs)

    def decode(self, runs: Sequence[TokenRun]) -> None:
        self._context.decode(runs)
        for run in runs if self._twin_offset else ():
            self._hold(run.id, run.position, run.position + len(run.tokens))
        if self.has_state and self._context.rollback:
            self._in_last_pass = {run.id for run in runs} if self.can_roll_back(runs) else set()

    def note_tile(self, seq_id: int, start: int, end: int) -> None:
        """For cells that a projector has computed."""
        self._in_last_pass = set()
        self._hold(seq_id, start, end)

    def _hold(self, seq_id: int, start: int, end: int) -> None:
        """Keeps cells that were just computed from being overwritten."""
        if self._twin_offset:
            self._share(seq_id, seq_id + self._twin_offset, start, end)

    def fork(self, source: int, seq_id: int, end: int) -> None:
        """The new sequence has no state."""
        self._share(source, seq_id, 0, end)
        self._hold(seq_id, 0, end)

    def cut(self, seq_id: int, start: int) -> bool:
        """Says whether the state went back too. If not, the sequence is left with none."""
        has_followed = (not self.has_state or seq_id in self._in_last_pass) and self._context.cut(
            seq_id, start
        )
        self._in_last_pass.discard(seq_id)
        if not has_followed:
            self._drop_state(seq_id)
            self._context.cut(seq_id, start)
        if self._twin_offset:
            self._context.cut(seq_id + self._twin_offset, start)
        return has_followed

    def export(self, seq_id: int, start: int, end: int) -> memoryview | None:
        self._share(seq_id, self._scratch, start, end)
        data = self._context.save(self._scratch)
        self._context.cut(self._scratch)
        return data

    def append(self, seq_id: int, data: Bytes, start: int, end: int) -> bool:
        """The exported cells that come before `end`. The sequence is left with no state."""
        is_loaded = self._context.load(self._scratch, data)
        self._context.share(self._scratch, seq_id, start, end)
        self._context.cut(self._scratch)
        self._hold(seq_id, start, end)
        return is_loaded

    def save_state(self, seq_id: int) -> memoryview:
        if not self._twin_offset:
            return self._context.save(seq_id, state_only=True)
        # To llama.cpp the window's cells are part of the state, so it is read where there are none.
        self._context.share(seq_id, self._scratch, _NOWHERE, _NOWHERE + 1)
        data = self._context.save(self._scratch, state_only=True)
        self._context.cut(self._scratch)
        return data

    def load_state(self, seq_id: int, data: Bytes) -> None:
        if not self._context.load(seq_id, data, state_only=True):
            raise EngineError("llama.cpp could not restore a recurrent state")

    def _share(self, source: int, target: int, start: int, end: int) -> None:
        self._context.share(source, target, start, end)
        self._drop_state(target)

    def _drop_state(self, seq_id: int) -> None:
        if self.has_state:
            self.load_state(seq_id, self._blank)


class IndivisibleCells(Cells):
    """For a memory that llama.cpp copies only whole: all of it is taken for state, and none is shared."""

    def __init__(self, context: Context, sequences: int) -> None:
        self._context = context
        self._twin_offset = 0
        self.has_state = True

    def fork(self, source: int, seq_id: int, end: int) -> None:
        pass

    def cut(self, seq_id: int, start: int) -> bool:
        self._context.cut(seq_id)
        return False

    def export(self, seq_id: int, start: int, end: int) -> memoryview | None:
        return None

    def save_state(self, seq_id: int) -> memoryview:
        return self._context.save(seq_id)

    def load_state(self, seq_id: int, data: Bytes) -> None:
        if not self._context.load(seq_id, data):
            raise EngineError("llama.cpp could not restore a sequence")
