"""The Backend protocol, on the C++ core."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from byheart.backends.blocks import PagedSequences
from byheart.backends.native import _core
from byheart.backends.native.architectures import ARCHITECTURES
from byheart.backends.native.budget import KvPlan
from byheart.backends.native.graph import Graph
from byheart.backends.native.packed import PackedModel
from byheart.backends.protocol import Chunk, Draw, Handle, Sample
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError


def choose_instruction_set(settings: Settings) -> str:
    runnable = _core.instruction_sets()
    if settings.isa is not None and settings.isa not in runnable:
        raise SettingsError(
            f"{settings.origin('isa')} cannot be {settings.isa!r}: this CPU runs {' and '.join(runnable)}"
        )
    return settings.isa or runnable[0]


class NativeBackend(PagedSequences):
    def __init__(
        self, model: PackedModel, plan: KvPlan, instruction_set: str, threads: int, *, pinned: bool = False
    ) -> None:
        shape = model.shape
        if shape.is_encoder:
            raise ModelError("it is an encoder and writes no text; `byheart serve` embeds or reranks with it")
        self._cache = cache = _core.KvCache(
            _core.KvType[plan.kv_type], plan.blocks, shape.layers, shape.kv_heads, shape.head_size
        )
        super().__init__(plan.blocks, _core.BLOCK_TOKENS, cache.copy_block)
        graph = Graph(model, cache, plan.context)
        self._logits = ARCHITECTURES[shape.architecture](graph)
        placement = _core.Placement(*host.place_threads(threads)) if pinned else _core.Placement([], [])
        self._program = _core.Program(graph.ops, instruction_set, threads, placement)

        self.vocabulary = self._logits.width
        self.context = plan.context
        self.capacity = plan.blocks * _core.BLOCK_TOKENS
        self.piece_tokens = _core.BLOCK_TOKENS
        self.piece_bytes = cache.block_bytes
        parts = (model.content[:16], graph.variant, plan.kv_type, "native", f"v{_core.NUMERICS_VERSION}")
        self.fingerprint = "-".join(filter(None, parts))

    def set_tile_tokens(self, tokens: int | None) -> None:
        """None: as many as the second-level cache should hold."""
        self._program.tile_tokens = tokens or 0

    def forward(self, chunks: Sequence[Chunk]) -> None:
        batch = []
        for handle, tokens, outputs in chunks:
            table = self.tables[handle]
            batch.append((tokens, table.length, table.blocks, outputs))
            table.length += len(tokens)
        self._program.run(batch)

    def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        return [
            Sample(token if token >= 0 else None, logprob, top)
            for token, logprob, top in self._program.sample(self._logits, draws)
        ]

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview:
        table = self.tables[handle]
        assert start % self.piece_tokens == 0 and start + count <= table.length
        return self._cache.export_block(table.blocks[start // self.piece_tokens], count).data

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        table = self.tables[handle]
        assert table.length % self.piece_tokens == 0 and count <= self.piece_tokens
        self._cache.import_block(table.blocks[table.length // self.piece_tokens], data)
        table.length += count

    def logits(self) -> NDArray[np.float32]:
        """A copy of the last step's logits: [outputs][vocabulary]."""
        return self._logits.read()
