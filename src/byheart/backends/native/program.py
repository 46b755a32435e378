"""Turns a graph's records into the core's operations, on real weights and a real cache."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from byheart.backends.native import _core
from byheart.backends.native.operations import (
    BufferRef,
    CacheRef,
    MatrixRef,
    OnesRef,
    Operation,
    StateRef,
    VectorRef,
)
from byheart.backends.native.packed import PackedModel
from byheart.backends.protocol import Draw, Sample
from byheart.config import host
from byheart.errors import SettingsError

_NEVER = -1e9  # a bias


class Compiler:
    """Its programs share their threads, their buffers and the cache, so they run one at a time."""

    def __init__(
        self,
        cache: _core.KvCache,
        isa: str,
        threads: int,
        *,
        pinned: bool = False,
        states: NDArray[np.float32] | None = None,
        windows: _core.KvCache | None = None,
    ) -> None:
        self._cache, self._states, self._windows = cache, states, windows
        self._buffers: dict[BufferRef, _core.Buffer] = {}
        cpus, nodes = host.place_threads(threads) if pinned else ([], [])
        takes_turns = 2 * threads > host.default_threads()  # two such models do not fit side by side
        placement = _core.ThreadPlacement(cpus, nodes, takes_turns)
        try:
            self._threads = _core.Program([], isa, threads, placement)
        except RuntimeError as error:
            raise SettingsError(f"cannot start {threads} threads: {error}") from None

    def buffer(self, ref: BufferRef) -> _core.Buffer:
        return self._buffers.setdefault(ref, _core.Buffer(ref.width))

    def compile(self, operations: Iterable[Operation], model: PackedModel) -> _core.Program:
        ops = []
        for operation in operations:
            arguments = {key: self._resolve(value, model) for key, value in operation.arguments.items()}
            ops.append(getattr(_core, operation.name)(**arguments))
        return _core.Program(ops, self._threads)

    def _resolve(self, value: object, model: PackedModel) -> object:
        match value:
            case BufferRef():
                value = self.buffer(value)
            case VectorRef():
                value = model.vector(value.tensor)
            case OnesRef():
                value = [1.0] * value.size
            case MatrixRef():
                value = _matrix(model, value)
            case CacheRef():
                value = self._windows if value.window else self._cache
            case StateRef() if self._states is not None:
                value = _core.States(self._states[:, value.start : value.start + value.size])
            case list() | tuple():
                value = [self._resolve(each, model) for each in value]
        return value


def sample_logits(
    program: _core.Program, logits: _core.Buffer, draws: Sequence[Draw], suppressed: Sequence[int] = ()
) -> list[Sample]:
    """No draw picks a token that is `suppressed`, unless it is forced to."""
    if bias := [(token, _NEVER) for token in suppressed if token < logits.width]:
        draws = [draw._replace(bias=[*draw.bias, *bias]) for draw in draws]
    return [
        Sample(token if token >= 0 else None, logprob, top)
        for token, logprob, top in program.sample(logits, draws)
    ]


def _matrix(model: PackedModel, ref: MatrixRef) -> _core.Matrix:
    matrix = model.matrix(ref.tensor)
    if ref.bias:
        matrix = matrix.with_bias(model.vector(ref.bias.tensor))
    return matrix if ref.first_row is None else matrix.slice(ref.first_row, ref.rows)
