"""Llama, and the models that share its layers: SmolLM2, Mistral, TinyLlama and TriLM."""

from byheart.backends.native._core import Pairing
from byheart.backends.native.cache_spec import sliding_window
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef

cache_specs = sliding_window


def build(g: Graph, pairing: Pairing = Pairing.ADJACENT) -> BufferRef:
    """GGUF's converter reorders Llama's Q and K, so that adjacent dimensions turn together."""
    angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    x = g.embed()  # [tokens][width]
    for _ in g.layers():
        q, k, v = g.qkv(g.norm(x, "attn_norm"))  # [tokens][heads or kv_heads][head_size]
        g.rotate(q, k, angles, pairing)
        g.add(x, g.attend(q, k, v))
        g.add(x, g.feed_forward(g.norm(x, "ffn_norm")))  # through [tokens][feed_forward_length]
    return g.logits(x)  # [outputs][vocabulary]
