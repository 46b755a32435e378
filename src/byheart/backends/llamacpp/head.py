"""Multi-token-prediction heads, as llama.cpp runs them.

A head in the model's file is one more layer with KV of its own. An assistant is a file with several
layers, which read the model's KV.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from byheart.backends.guesses import Guesses
from byheart.backends.llamacpp.context import Context, Floats, TokenRun
from byheart.backends.llamacpp.sampler import Sampler
from byheart.backends.protocol import Draw, Sample


class _HeadSlot(Guesses):
    length = 0  # where the head's own KV ends, guesses aside


class MtpHead:
    """An assistant. It needs the model's state only where a draft can start."""

    _outputs_only = True

    def __init__(self, context: Context, target: Context) -> None:
        self._context, self._target = context, target
        self._sampler = Sampler(context.model)
        self._slots: defaultdict[int, _HeadSlot] = defaultdict(_HeadSlot)
        context.keep_hidden(outputs_only=True)
        target.keep_hidden(outputs_only=self._outputs_only)

    def follow(self, runs: Sequence[TokenRun], skipped: Collection[int]) -> None:
        """The model has just computed these runs."""
        counts = [run.outputs for run in runs]
        for run, states in zip(runs, self._states_of(counts), strict=True):
            self._note(run, states)

    def fork(self, source: int, seq_id: int, length: int) -> None:
        pass

    def cut(self, seq_id: int, length: int) -> None:
        self._slots[seq_id].cut(length)

    def predict(self, seq_id: int, length: int, tokens: Sequence[int], draw: Draw) -> Sample | None:
        """What may follow `tokens`, which follow the `length` that the model has computed."""

        def run_head(token: int, before: Floats, depth: int) -> Floats:
            self._context.decode([TokenRun(seq_id, self._place(seq_id, length, depth), [token], 1, before)])
            return self._context.hidden(1)

        if not self._slots[seq_id].read(length, tokens, run_head):
            return None
        self._sampler.logits.write(self._context.logits(1))
        return self._sampler.sample([draw._replace(position=length + len(tokens))])[0]

    def _place(self, seq_id: int, length: int, depth: int) -> int:
        """The position for a guess. An assistant was trained to make them all at one."""
        return length

    def _states_of(self, counts: list[int]) -> list[Floats]:
        width = self._target.model.hidden_width
        states = self._target.hidden(sum(counts)) if any(counts) else np.empty((0, width), np.float32)
        return np.split(states, np.cumsum(counts)[:-1])

    def _note(self, run: TokenRun, states: Floats) -> None:
        self._slots[run.id].note(run.position + len(run.tokens), states)


class LayerMtpHead(MtpHead):
    """A head in the model's file. Its KV mirrors the model's, except that none of it is on the disk."""

    _outputs_only = False

    def follow(self, runs: Sequence[TokenRun], skipped: Collection[int]) -> None:
        own_runs = []
        for run, states in zip(runs, self._states_of([len(run.tokens) for run in runs]), strict=True):
            slot, end = self._slots[run.id], run.position + len(run.tokens)
            if run.id in skipped or end <= slot.length:  # the model is computing tokens again
                continue
            start = max(run.position, slot.length)
            self._cut_cells(run.id, start)
            # Where a sequence was forked, the model's state is not known.
            before = np.vstack([slot.states.get(run.position, np.zeros_like(states[0])), states[:-1]])
            known = start - run.position
            own_runs.append(TokenRun(run.id, start, run.tokens[known:], 0, before[known:]))
            self._note(run, states)
            slot.length = end
        if own_runs:
            self._context.decode(own_runs)

    def fork(self, source: int, seq_id: int, length: int) -> None:
        self._slots[seq_id].length = length = min(length, self._slots[source].length)
        self._context.share(source, seq_id, 0, length)

    def cut(self, seq_id: int, length: int) -> None:
        super().cut(seq_id, length)
        self._cut_cells(seq_id, min(length, self._slots[seq_id].length))

    def _place(self, seq_id: int, length: int, depth: int) -> int:
        if not depth:
            self._cut_cells(seq_id, length)
        return length + depth

    def _cut_cells(self, seq_id: int, length: int) -> None:
        """Makes `length` the next position. Cells can have no gap, so the head may have to start afresh."""
        slot = self._slots[seq_id]
        if length > slot.length or not self._context.cut(seq_id, length):
            self._context.cut(seq_id)
        slot.length = length
