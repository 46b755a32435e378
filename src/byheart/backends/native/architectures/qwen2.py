"""Qwen2 and Qwen2.5. Their Q, K and V matrices come with biases."""

from byheart.backends.native._core import Pairing
from byheart.backends.native.cache_spec import full_attention
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef

cache_specs = full_attention


def build(g: Graph) -> BufferRef:
    angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    x = g.embed()  # [tokens][width]
    for _ in g.layers():
        q, k, v = g.qkv(g.norm(x, "attn_norm"))  # [tokens][heads or kv_heads][head_size]
        g.rotate(q, k, angles, Pairing.HALVES)
        g.add(x, g.attend(q, k, v))
        g.add(x, g.feed_forward(g.norm(x, "ffn_norm")))  # through [tokens][feed_forward_length]
    return g.logits(x)  # [outputs][vocabulary]
