"""Turns a graph's records into the core's operations, on real weights and a real cache."""

from collections.abc import Sequence

from byheart.backends.native import _core
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef, CacheRef, MatrixRef, OnesRef, VectorRef
from byheart.backends.native.packed import PackedModel
from byheart.backends.protocol import Draw, Sample
from byheart.config import host
from byheart.errors import SettingsError


def compile_graph(
    graph: Graph, model: PackedModel, cache: _core.KvCache, isa: str, threads: int, *, pinned: bool = False
) -> tuple[_core.Program, _core.Buffer]:
    """The program, and the buffer in which each run leaves its outputs."""
    buffers: dict[BufferRef, _core.Buffer] = {}

    def resolve(value: object) -> object:
        match value:
            case BufferRef():
                return buffers.setdefault(value, _core.Buffer(value.width))
            case VectorRef():
                return model.vector(value.tensor)
            case OnesRef():
                return [1.0] * value.size
            case MatrixRef():
                return _matrix(model, value)
            case CacheRef():
                return cache
            case list() | tuple():
                return list(map(resolve, value))
        return value

    ops = [
        getattr(_core, operation.name)(**{key: resolve(value) for key, value in operation.arguments.items()})
        for operation in graph.operations
    ]
    placement = _core.ThreadPlacement(*(host.place_threads(threads) if pinned else ([], [])))
    try:
        return _core.Program(ops, isa, threads, placement), buffers[graph.output]
    except RuntimeError as error:
        raise SettingsError(f"cannot start {threads} threads: {error}") from None


def sample_logits(program: _core.Program, logits: _core.Buffer, draws: Sequence[Draw]) -> list[Sample]:
    return [
        Sample(token if token >= 0 else None, logprob, top)
        for token, logprob, top in program.sample(logits, draws)
    ]


def _matrix(model: PackedModel, ref: MatrixRef) -> _core.Matrix:
    matrix = model.matrix(ref.tensor)
    if ref.bias:
        matrix = matrix.with_bias(model.vector(ref.bias.tensor))
    return matrix if ref.first_row is None else matrix.slice(ref.first_row, ref.rows)
