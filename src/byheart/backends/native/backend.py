"""The Backend protocol, on the C++ core."""

import logging
from collections.abc import Sequence

from byheart.backends.blocks import PagedSequences
from byheart.backends.budget import MB
from byheart.backends.native import _core
from byheart.backends.native.architectures import graph_of
from byheart.backends.native.budget import plan_kv_share
from byheart.backends.native.cache_spec import allocate_cache
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.program import compile_graph, sample_logits
from byheart.backends.protocol import Chunk, Draw, Handle, Sample
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError

log = logging.getLogger(__name__)


def choose_instruction_set(settings: Settings) -> str:
    runnable = _core.instruction_sets()
    if settings.isa is not None and settings.isa not in runnable:
        raise SettingsError(
            f"{settings.origin('isa')} cannot be {settings.isa!r}: this CPU runs {' and '.join(runnable)}"
        )
    return settings.isa or runnable[0]


class NativeBackend(PagedSequences):
    def __init__(self, model: PackedModel, settings: Settings, sharers: int = 1) -> None:
        """`sharers` is the number of models, this one included, that the memory budget is for."""
        if model.shape.is_encoder:
            raise ModelError("it is an encoder and writes no text; `byheart serve` embeds or reranks with it")
        plan = plan_kv_share(model, settings, sharers)
        for note in plan.notes:
            log.warning("%s", note)
        graph = graph_of(model, plan.context)
        try:
            self._cache = cache = allocate_cache(graph.cache_specs, plan.kv_type, plan.blocks)
        except MemoryError:
            raise SettingsError(
                f"too little memory: the system refused {plan.memory // MB:,} MB for KV; "
                "set a lower --kv-memory-mb"
            ) from None
        super().__init__(plan.blocks, _core.BLOCK_TOKENS, cache.copy_block)
        isa, threads = choose_instruction_set(settings), settings.threads or host.default_threads()
        self._program, self.logits = compile_graph(
            graph, model, cache, isa, threads, pinned=settings.pin_threads
        )
        self.set_tile_tokens(settings.tile_tokens)
        model.settle_in_memory(lock=settings.mlock)
        log.info(
            "%s kernels on %d threads; a context of %d tokens; up to %d MB of %s KV",
            *(isa, threads, plan.context, plan.memory // MB, plan.kv_type),
        )

        self.vocabulary = self.logits.width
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
        return sample_logits(self._program, self.logits, draws)

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview:
        table = self.tables[handle]
        assert start % self.piece_tokens == 0 and start + count <= table.length
        return self._cache.export_block(table.blocks[start // self.piece_tokens], count).data

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        table = self.tables[handle]
        assert table.length % self.piece_tokens == 0 and count <= self.piece_tokens
        self._cache.import_block(table.blocks[table.length // self.piece_tokens], data)
        table.length += count
