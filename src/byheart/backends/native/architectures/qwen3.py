"""Qwen3, dense or a mixture of experts, and Qwen3-Embedding: a norm on each head of Q and K."""

from byheart.backends.native._core import Pairing
from byheart.backends.native.cache_spec import full_attention
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef

cache_specs = full_attention


def build(g: Graph) -> BufferRef:
    angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    x = g.embed()  # [tokens][width]
    for kv in g.layers():
        q, k, v = g.qkv(g.norm(x, "attn_norm"))  # [tokens][heads or kv_heads][head_size]
        q, k = g.norm(q, "attn_q_norm", kv.head_size), g.norm(k, "attn_k_norm", kv.head_size)
        g.rotate(q, k, angles, Pairing.HALVES)
        g.add(x, g.attend(q, k, v))
        h = g.norm(x, "ffn_norm")  # [tokens][width]
        g.add(x, g.experts(h) if g.shape.experts else g.feed_forward(h))
    if g.shape.is_encoder:
        return g.norm(x, "output_norm")  # [texts][width], of each one's last token
    return g.logits(x)  # [outputs][vocabulary]
