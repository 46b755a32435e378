"""EmbeddingGemma: Gemma 3's layers, in which a token attends in both directions, and then two projections."""

from dataclasses import replace

from byheart.backends.native.architectures import gemma3
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.encoder_graph import EncoderGraph
from byheart.backends.native.operations import BufferRef
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError
from byheart.models.embedders import POOLING_TYPES


def cache_specs(shape: Shape) -> list[KvSpec]:
    """Half of a window lies on each side of a token."""
    return [replace(spec, window=spec.window and spec.window // 2 + 1) for spec in gemma3.cache_specs(shape)]


def build(g: EncoderGraph) -> BufferRef:
    if g.shape.get("pooling_type", POOLING_TYPES["mean"]) != POOLING_TYPES["mean"]:
        raise ModelError("only pooling by mean is supported for it")
    x = g.norm(gemma3.through_layers(g), "output_norm")  # [tokens][width]
    g.pool(x)  # [texts][width]
    for name in ("dense_2", "dense_3"):  # llama.cpp's converter leaves them out unless it is asked
        if g.has(f"{name}.weight"):
            x = g.linear(x, name)
    return x
