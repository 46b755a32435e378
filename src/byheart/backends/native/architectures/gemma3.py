"""Gemma 3: norms around every block, and a sliding window in most layers."""

import math

from byheart.backends.native._core import Activation, Pairing
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef
from byheart.backends.native.rotary import plain_rotary
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError

_LAYERS_OF_27B = 62


def cache_specs(shape: Shape) -> list[KvSpec]:
    return [
        KvSpec(shape.kv_heads, shape.head_size, shape.window if _slides(shape, layer) else 0)
        for layer in range(shape.layers)
    ]


def build(g: Graph) -> BufferRef:
    shape = g.shape
    if shape.get("final_logit_softcapping"):
        raise ModelError("it caps its logits, which is not supported")
    # GGUF files do not record this scale; only the largest model departs from the usual one.
    scaled_by = shape.width / shape.heads if shape.layers == _LAYERS_OF_27B else shape.head_size
    scale = shape.number("attention.scale", 1 / math.sqrt(scaled_by))
    global_angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    local_angles = g.angles(plain_rotary(shape, shape.number("rope.freq_base_swa", 10_000.0)), "local_angles")
    x = g.embed(math.sqrt(shape.width))  # [tokens][width]
    for kv in g.layers():
        q, k, v = g.qkv(g.norm(x, "attn_norm"))  # [tokens][heads or kv_heads][head_size]
        q, k = g.norm(q, "attn_q_norm", kv.head_size), g.norm(k, "attn_k_norm", kv.head_size)
        g.rotate(q, k, local_angles if kv.window else global_angles, Pairing.HALVES)
        g.add(x, g.norm(g.attend(q, k, v, scale=scale), "post_attention_norm"))
        g.add(x, g.norm(g.feed_forward(g.norm(x, "ffn_norm"), Activation.GELU), "post_ffw_norm"))
    return g.logits(x)  # [outputs][vocabulary]


def _slides(shape: Shape, layer: int) -> bool:
    """The pattern is a flag for each layer, or the period after which a layer sees everything."""
    pattern = shape.get("attention.sliding_window_pattern")
    if isinstance(pattern, list) and len(pattern) == shape.layers:
        return bool(pattern[layer])
    return (layer + 1) % shape.count("attention.sliding_window_pattern", 6) != 0
