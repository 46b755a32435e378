"""An assistant: a head in a file of its own, which attends to the KV of the model that it drafts for."""

from collections.abc import Sequence
from dataclasses import replace

from byheart.backends.blocks import BlockTable, PagedSequences
from byheart.backends.native import _core
from byheart.backends.native.cache_spec import KvSpec, keeps_window
from byheart.backends.native.graph import Graph
from byheart.backends.native.head import NativeHead
from byheart.backends.native.operations import BufferRef, CacheRef, MatrixRef, Operation
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.program import Compiler
from byheart.errors import ModelError

ANOTHER_MODEL = "it is the assistant of another model"


class AssistantGraph(Graph):
    """Its token has no KV, so it attends as the token before it would, to all but that one's first position.

    Only `inputs` run at the token's own position, and they alone read the model's weights.
    """

    def __init__(self, own: PackedModel, specs: Sequence[KvSpec], model: Graph, context: int) -> None:
        self._model_shape = shape = model.shape
        fits = (own.shape.get("embedding_length_out"), own.shape.vocabulary) == (
            shape.width,
            shape.vocabulary,
        )
        if not fits or own.shape.architecture != f"{shape.architecture}-assistant":
            raise ModelError(ANOTHER_MODEL)
        super().__init__(own, [_reading(spec, model.cache_specs) for spec in specs], context)
        self.inputs: list[Operation] = []

    def emit(self, name: str, **arguments: object) -> None:
        if name == "attention" and self._kv.window:
            arguments["window"] = max(1, self._kv.window - 1)
        is_input = name in ("rotary_angles", "embed")
        (self.inputs if is_input else self.operations).append(Operation(name, arguments))

    def embed_as_the_model(self) -> BufferRef:
        out = BufferRef("embedding", self._model_shape.width)
        self.emit("embed", table=MatrixRef("token_embd.weight", self.shape.vocabulary), out=out)
        return out

    @property
    def _cache(self) -> dict[str, object]:
        return {"cache": CacheRef(keeps_window(self._model_shape, self._kv)), "layer": self._kv.source}


class AssistantHead(NativeHead):
    def __init__(
        self,
        graph: AssistantGraph,
        weights: PackedModel,
        model: PackedModel,
        compiler: Compiler,
        model_hidden: _core.Buffer,
        sequences: PagedSequences,
        context: int,
    ) -> None:
        super().__init__(graph, weights, compiler, model_hidden, sequences, context)
        self._inputs = compiler.compile(graph.inputs, model)

    def _run(self, token: int, table: BlockTable, depth: int) -> None:
        self._inputs.run([([token], table.length, table.blocks, 1)])
        self._program.run([([token], table.length - 1, table.blocks, 1)])


def _reading(spec: KvSpec, model_specs: Sequence[KvSpec]) -> KvSpec:
    """A layer reads the KV of the model's last one of its own kind that keeps any."""
    for layer, other in reversed(list(enumerate(model_specs))):
        if other.source is None and (other.head_size, bool(other.window)) == (
            spec.head_size,
            bool(spec.window),
        ):
            return replace(other, source=layer)
    raise ModelError(ANOTHER_MODEL)
