"""LFM2, dense or a mixture: a short convolution between two gates, and attention in a few layers."""

from byheart.backends.native._core import Pairing
from byheart.backends.native.cache_spec import KvSpec, convolution_state, recurrent_state
from byheart.backends.native.hybrid_graph import HybridGraph
from byheart.backends.native.operations import BufferRef
from byheart.backends.native.shape import Shape


def cache_specs(shape: Shape) -> list[KvSpec]:
    convolution = recurrent_state(convolution_state(shape.width, _taps(shape)), inputs=shape.width)
    return [
        KvSpec(heads, shape.head_size, shape.window) if heads else convolution
        for heads in shape.kv_heads_by_layer
    ]


def build(g: HybridGraph) -> BufferRef:
    angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    x = g.embed()  # [tokens][width]
    for spec in g.layers():
        h = g.norm(x, "attn_norm")
        g.add(x, _attention(g, h, angles) if spec.heads else _short_convolution(g, h))
        h = g.norm(x, "ffn_norm")
        if g.has("ffn_gate_inp.weight"):  # a mixture's first layers are dense
            g.add(x, g.experts(h, sigmoid=True), g.shape.number("expert_weights_scale", 1.0))
        else:
            g.add(x, g.feed_forward(h))
    # The converter has always given the final norm this name.
    return g.output_head(g.norm(x, "token_embd_norm"))  # [outputs][vocabulary]


def _short_convolution(g: HybridGraph, x: BufferRef) -> BufferRef:
    rows = dict.fromkeys(("gates_before", "gates_after", "channels"), x.width)
    before, after, channels = g.projections(x, "shortconv.in_proj", rows)  # [tokens][width] each
    channels = g.convolve(g.gate(channels, before), "shortconv.conv", _taps(g.shape))
    g.drop_unread(channels, after)
    return g.linear(g.gate(channels, after), "shortconv.out_proj", x.width)


def _attention(g: HybridGraph, x: BufferRef, angles: BufferRef) -> BufferRef:
    q, k, v = g.qkv(x)  # [tokens][heads or kv_heads][head_size]
    q, k = g.norm(q, "attn_q_norm", g.shape.head_size), g.norm(k, "attn_k_norm", g.shape.head_size)
    g.rotate(q, k, angles, Pairing.HALVES)
    return g.attend(q, k, v)


def _taps(shape: Shape) -> int:
    return shape.count("shortconv.l_cache", least=2)
