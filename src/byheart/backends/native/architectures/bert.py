"""BERT, and XLM-R, which differs only in what importing it removes: names, and two unused positions."""

from byheart.backends.native._core import Activation
from byheart.backends.native.cache_spec import full_attention
from byheart.backends.native.encoder_graph import EncoderGraph
from byheart.backends.native.operations import BufferRef

cache_specs = full_attention


def build(g: EncoderGraph) -> BufferRef:
    x = g.embed()  # [tokens][width]
    g.add(x, g.segments())
    g.add(x, g.positions())
    g.layer_norm(x, "token_embd_norm")
    for _ in g.layers():
        q, k, v = g.qkv(x)  # [tokens][heads][head_size]
        g.add(x, g.attend(q, k, v))  # each token attends to all of its text
        g.layer_norm(x, "attn_output_norm")
        hidden = g.activate(g.linear(x, "ffn_up"), Activation.EXACT_GELU)  # [tokens][feed_forward_length]
        g.add(x, g.linear(hidden, "ffn_down", x.width))
        g.layer_norm(x, "layer_output_norm")
    g.pool(x)  # [texts][width]
    if g.shape.pooling != "rank":
        return x
    score = g.linear(g.activate(g.linear(x, "cls"), Activation.TANH), "cls.output", 1)  # [texts][1]
    return g.activate(score, Activation.SIGMOID) if g.shape.get("sigmoid_scores") else score
