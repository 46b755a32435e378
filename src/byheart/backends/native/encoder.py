"""An encoder on the C++ core: whole texts in, one row of floats for each out."""

from collections.abc import Sequence
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from byheart.backends.budget import blocks_for
from byheart.backends.native import _core
from byheart.backends.native.architectures import graph_of
from byheart.backends.native.cache_spec import allocate_cache
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.program import Compiler
from byheart.backends.native.shape import Shape
from byheart.config.settings import Settings
from byheart.models.tokenizers.encoder import EncoderInput

_USUAL_CONTEXT = 8192  # a text is one step, so its memory grows with its length


def encoder_context(shape: Shape, settings: Settings) -> int:
    return min(settings.ctx_size or max(_USUAL_CONTEXT, _makers_length(shape)), shape.trained_context)


def truncation_length(shape: Shape, settings: Settings) -> int:
    """By default the length that its makers cut texts at, which may be less than it has positions for."""
    return min(settings.ctx_size or _makers_length(shape), shape.trained_context)


def _makers_length(shape: Shape) -> int:
    return shape.count("default_context_length", _USUAL_CONTEXT)


def step_bytes(shape: Shape, settings: Settings) -> int:
    """About the most memory that a step's activations take."""
    tokens = max(encoder_context(shape, settings), settings.step_tokens)
    return 4 * tokens * (12 * shape.width + shape.count("feed_forward_length"))


class NativeEncoder:
    """A step is one text, or several of up to `step_tokens` together. One thread at a time may use it."""

    def __init__(self, model: PackedModel, context: int, step_tokens: int, isa: str, threads: int) -> None:
        graph = graph_of(model, context)
        # Texts share no block, so at worst there is one for each token. Unused ones take no memory.
        blocks = max(step_tokens, context // _core.BLOCK_TOKENS + 1)
        cache = allocate_cache(graph.cache_specs[:1], "f16", blocks)  # every layer uses the first's
        compiler = Compiler(cache, isa, threads)
        self._program = compiler.compile(graph.operations, model)
        self._outputs = compiler.buffer(graph.output)
        self._is_causal = model.shape.pooling == "last"

        self.width = self._outputs.width
        self.fingerprint = f"{model.content[:16]}-native-v{_core.NUMERICS_VERSION}"

    def encode(self, texts: Sequence[EncoderInput]) -> NDArray[np.float32]:
        """[texts][width]"""
        if self._is_causal:
            blocks = count()
            tables = [list(islice(blocks, blocks_for(len(text.tokens)))) for text in texts]
            self._program.run([(text.tokens, 0, table, 1) for text, table in zip(texts, tables, strict=True)])
        else:
            self._program.encode(texts)
        return self._outputs.read()[: len(texts)]
