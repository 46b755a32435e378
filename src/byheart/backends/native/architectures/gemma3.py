"""Gemma 3: norms around every block, and a sliding window in most layers."""

import math

from byheart.backends.native._core import Activation, Pairing
from byheart.backends.native.cache_spec import KvSpec, alternating_windows
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef
from byheart.backends.native.rotary import plain_rotary
from byheart.backends.native.shape import Shape

_LAYERS_OF_27B = 62


def cache_specs(shape: Shape) -> list[KvSpec]:
    return alternating_windows(shape, 6)


def build(g: Graph) -> BufferRef:
    return g.logits(through_layers(g))  # [outputs][vocabulary]


def through_layers(g: Graph) -> BufferRef:
    shape = g.shape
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
    return x
