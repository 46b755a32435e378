"""Granite 3, dense or a mixture of experts: Llama with four constant factors."""

from byheart.backends.native._core import Pairing
from byheart.backends.native.cache_spec import full_attention
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef

cache_specs = full_attention


def build(g: Graph) -> BufferRef:
    residual_scale = g.shape.number("residual_scale", 1.0)
    angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    x = g.embed(g.shape.number("embedding_scale", 1.0))  # [tokens][width]
    for _ in g.layers():
        q, k, v = g.qkv(g.norm(x, "attn_norm"))  # [tokens][heads or kv_heads][head_size]
        g.rotate(q, k, angles, Pairing.ADJACENT)
        g.add(x, g.attend(q, k, v, scale=g.shape.number("attention.scale", 0.0)), residual_scale)
        h = g.norm(x, "ffn_norm")  # [tokens][width]
        g.add(x, g.experts(h) if g.shape.experts else g.feed_forward(h), residual_scale)
    return g.logits(x, 1 / g.shape.number("logit_scale", 1.0))  # [outputs][vocabulary]
