"""A multi-token-prediction head: a second graph, which runs on the model's threads and KV blocks."""

from collections import defaultdict
from collections.abc import Sequence

from byheart.backends.blocks import BlockTable, PagedSequences
from byheart.backends.guesses import Guesses, Hidden
from byheart.backends.native import _core
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import hidden_input
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.program import Compiler, sample_logits
from byheart.backends.protocol import Chunk, Draw, Handle, Sample


class NativeHead:
    """Its graph goes from a token and `hidden_input` to logits, and to the `hidden` for its next guess.

    A guess writes the head's own KV past the sequence's end, where the model's next step writes again.
    """

    def __init__(
        self,
        graph: Graph,
        weights: PackedModel,
        compiler: Compiler,
        model_hidden: _core.Buffer,
        sequences: PagedSequences,
        context: int,
    ) -> None:
        self._program = compiler.compile(graph.operations, weights)
        self._input = compiler.buffer(hidden_input(model_hidden.width))
        self.logits, self._own_hidden = compiler.buffer(graph.output), compiler.buffer(graph.hidden)
        self._model_hidden, self._sequences, self._context = model_hidden, sequences, context
        self._guesses: defaultdict[Handle, Guesses] = defaultdict(Guesses)

    def follow(self, chunks: Sequence[Chunk]) -> None:
        """The model has just computed these. A draft can start wherever it gave logits."""
        states, row = self._model_hidden.read(), 0
        for handle, _, outputs in chunks:
            self._guesses[handle].note(self._sequences.tables[handle].length, states[row : row + outputs])
            row += outputs

    def cut(self, handle: Handle, length: int) -> None:
        if not length:
            self._guesses.pop(handle, None)
        elif handle in self._guesses:
            self._guesses[handle].cut(length)

    def predict(self, handle: Handle, tokens: Sequence[int], draw: Draw) -> Sample | None:
        """What may follow `tokens`, which follow those that the model has computed."""
        table = self._sequences.tables[handle]
        end = table.length + len(tokens)

        def run_head(token: int, before: Hidden, depth: int) -> Hidden:
            self._input.write(before)
            self._run(token, table, depth)
            return self._own_hidden.read()

        has_room = end <= self._context and self._sequences.reserve(handle, end)
        if not has_room or not self._guesses[handle].read(table.length, tokens, run_head):
            return None
        return sample_logits(self._program, self.logits, [draw._replace(position=end)])[0]

    def _run(self, token: int, table: BlockTable, depth: int) -> None:
        self._program.run([([token], table.length + depth, table.blocks, 1)])
