"""The Backend protocol, on the C++ core."""

import logging
from collections.abc import Sequence

from byheart.backends.blocks import PagedSequences
from byheart.backends.budget import MB
from byheart.backends.native import _core
from byheart.backends.native.architectures import assistant_graph_of, graph_of, has_head, head_graph_of
from byheart.backends.native.assistant import AssistantHead
from byheart.backends.native.budget import plan_kv_share
from byheart.backends.native.cache_spec import allocate_cache, allocate_states, full_and_window_layers
from byheart.backends.native.head import NativeHead
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.program import Compiler, sample_logits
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


def fitted(data: bytes | memoryview, size: int) -> bytes | memoryview:
    """A head's part of a block or a state comes last. Only a process that drafts with it has that part."""
    return data[:size] if len(data) >= size else bytes(data).ljust(size, b"\0")


class NativeBackend(PagedSequences):
    """For a model whose layers all keep every token. `open_backend` chooses."""

    snapshot_tokens = snapshot_bytes = window = 0
    suppressed_tokens: Sequence[int] = ()  # never sampled

    def __init__(self, model: PackedModel, settings: Settings, sharers: int = 1) -> None:
        """`sharers` is the number of models, this one included, that the memory budget is for."""
        if model.shape.is_encoder:
            raise ModelError("it is an encoder and writes no text; `byheart serve` embeds or reranks with it")
        self._model = model
        self.plan = plan = plan_kv_share(model, settings, sharers)
        for note in plan.notes:
            log.warning("%s", note)
        with_head = has_head(model) and settings.drafts_are_on and not settings.draft_model
        self._graph = graph = graph_of(model, plan.context, with_head=with_head)
        full_layers, window_layers = full_and_window_layers(model.shape, graph.cache_specs)
        try:
            self._cache = cache = allocate_cache(full_layers, plan.kv_type, plan.blocks)
            self._windows = allocate_cache(window_layers, plan.kv_type, plan.mapped_slots)
            self._states = allocate_states(graph.cache_specs, plan.states)
        except (MemoryError, OSError):
            raise SettingsError(
                f"too little memory: the system refused {plan.memory // MB:,} MB for KV; "
                "set a lower --kv-memory-mb"
            ) from None
        super().__init__(plan.blocks, _core.BLOCK_TOKENS, cache.copy_block)
        isa, threads = choose_instruction_set(settings), settings.threads or host.default_threads()
        self._compiler = compiler = Compiler(
            cache, isa, threads, pinned=settings.pin_threads, states=self._states, windows=self._windows
        )
        self._program, self._logits = compiler.compile(graph.operations, model), compiler.buffer(graph.output)
        self.head: NativeHead | None = None
        if with_head:
            hidden = compiler.buffer(graph.hidden)
            self.head = NativeHead(
                head_graph_of(model, plan.context), model, compiler, hidden, self, plan.context
            )
        self.set_tile_tokens(settings.tile_tokens)
        model.settle_in_memory(lock=settings.mlock)
        log.info(
            "%s kernels on %d threads; a context of %d tokens; up to %d MB of %s KV",
            *(isa, threads, plan.context, plan.memory // MB, plan.kv_type),
        )

        self.vocabulary = self._logits.width
        self.context = plan.context
        self.parallel = plan.parallel
        self.capacity = plan.blocks * _core.BLOCK_TOKENS
        self.piece_tokens = _core.BLOCK_TOKENS
        self.piece_bytes = cache.block_bytes
        parts = (model.content[:16], graph.variant, plan.kv_type, "native", f"v{_core.NUMERICS_VERSION}")
        self.fingerprint = "-".join(filter(None, parts))

    @property
    def logits(self) -> _core.Buffer:
        """All of the last step's. Drawing tokens computes only those that it needs."""
        self._program.finish_logits()
        return self._logits

    def draft_with(self, assistant: PackedModel) -> None:
        graph, compiler = assistant_graph_of(assistant, self._graph, self.context), self._compiler
        hidden = compiler.buffer(self._graph.hidden)
        self.head = AssistantHead(graph, assistant, self._model, compiler, hidden, self, self.context)

    def set_tile_tokens(self, tokens: int | None) -> None:
        """None: as many as the second-level cache should hold."""
        self._program.tile_tokens = tokens or 0

    def truncate(self, handle: Handle, length: int) -> None:
        super().truncate(handle, length)
        if self.head:
            self.head.cut(handle, length)

    def forward(self, chunks: Sequence[Chunk]) -> None:
        self._compute(chunks)

    def _compute(self, chunks: Sequence[Chunk], runs: Sequence[_core.Run] = ()) -> None:
        batch = []
        for handle, tokens, outputs in chunks:
            table = self.tables[handle]
            batch.append((tokens, table.length, table.blocks, outputs))
            table.length += len(tokens)
        self._program.run(batch, runs)
        if self.head:
            self.head.follow(chunks)

    def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        return sample_logits(self._program, self._logits, draws, self.suppressed_tokens)

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview | None:
        table = self.tables[handle]
        assert start % self.piece_tokens == 0 and start + count <= table.length
        return self._cache.export_block(table.blocks[start // self.piece_tokens], count).data

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        table = self.tables[handle]
        assert table.length % self.piece_tokens == 0 and count <= self.piece_tokens
        block = table.blocks[table.length // self.piece_tokens]
        self._cache.import_block(block, fitted(data, self._cache.block_bytes))
        table.length += count
