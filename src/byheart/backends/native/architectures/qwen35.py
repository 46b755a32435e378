"""Qwen3.5 and its successors, dense or a mixture: three layers of Gated DeltaNet to one of gated attention.

Its rotary embedding has sections for time, height and width. Text has one position in all three, so
they make no difference. A head in the file is one more attention layer.
"""

from typing import NamedTuple

from byheart.backends.native._core import MAX_KEY_SIZE, Activation, Pairing
from byheart.backends.native.cache_spec import KvSpec, convolution_state, delta_state, recurrent_state
from byheart.backends.native.hybrid_graph import HybridGraph
from byheart.backends.native.operations import BufferRef, hidden_input
from byheart.backends.native.shape import Shape


class _DeltaNet(NamedTuple):
    heads: int  # of values; several may share a head of queries and keys
    key_size: int
    value_size: int
    channels: int  # of all queries, keys and values
    taps: int

    @classmethod
    def of(cls, shape: Shape) -> "_DeltaNet":
        values, key_size = shape.count("ssm.inner_size"), shape.count("ssm.state_size", most=MAX_KEY_SIZE)
        heads, taps = shape.count("ssm.time_step_rank", most=values), shape.count("ssm.conv_kernel", least=2)
        return cls(
            heads, key_size, values // heads, 2 * shape.count("ssm.group_count") * key_size + values, taps
        )


def cache_specs(shape: Shape) -> list[KvSpec]:
    net = _DeltaNet.of(shape)
    state = convolution_state(net.channels, net.taps) + delta_state(net.heads, net.key_size, net.value_size)
    delta_net = recurrent_state(state, inputs=net.channels + 2 * net.heads)
    attention = KvSpec(shape.kv_heads, shape.head_size)
    # The head also keeps the model's last hidden state, which goes with the next token.
    head = attention.with_state(convolution_state(shape.width, 2), inputs=shape.width)
    heads = [head] if shape.head_layers == 1 else []
    return [delta_net if recurs else attention for recurs in _recurrent_layers(shape)] + heads


def build(g: HybridGraph) -> BufferRef:
    angles = g.angles()  # [tokens][rotary dimensions]: cosines, then sines
    x = g.embed()  # [tokens][width]
    for spec in g.layers():
        h = g.norm(x, "attn_norm")
        g.add(x, _attention(g, h, angles) if spec.heads else _delta_net(g, h))
        _add_feed_forward(g, x)
    if g.runs_head:  # which attends to every token, so their keys and values are stored as they pass
        hidden = g.norm(x, "output_norm")
        with g.head_layer():
            h = g.norm(_head_input(g, g.delay(hidden)), "attn_norm")
            k, v = g.projections(h, "attn_qkv", _attention_rows(g.shape), ["attn_k", "attn_v"])
            g.store_kv(_normed_and_turned(g, k, "attn_k_norm", angles), v)
            g.drop_unread()
    return g.logits(x)  # [outputs][vocabulary]


def build_head(g: HybridGraph) -> BufferRef:
    angles = g.angles()
    with g.head_layer():
        x = _head_input(g, hidden_input(g.shape.width))  # [1][width]
        g.add(x, _attention(g, g.norm(x, "attn_norm"), angles))
        _add_feed_forward(g, x)
        with g.own_or_shared("nextn.shared_head_norm", "output_norm") as name:
            g.hidden = g.norm(x, name)
        if g.has("nextn.shared_head_head.weight"):
            return g.linear(g.hidden, "nextn.shared_head_head", g.shape.vocabulary)
    return g.output_head(g.hidden)  # [1][vocabulary]


def _delta_net(g: HybridGraph, x: BufferRef) -> BufferRef:
    net = _DeltaNet.of(g.shape)
    rows = {"attn_qkv": net.channels, "attn_gate": net.heads * net.value_size}
    qkv, gates = g.projections(x, "attn_qkv_gate", rows)
    if g.has("ssm_beta_alpha.weight"):  # [tokens][heads] each
        beta, alpha = g.split(g.linear(x, "ssm_beta_alpha", 2 * net.heads), net.heads)
    else:
        beta, alpha = (g.linear(x, name, net.heads) for name in ("ssm_beta", "ssm_alpha"))
    qkv = g.convolve(qkv, "ssm_conv1d", net.taps, Activation.SILU)
    out = g.delta_rule(qkv, alpha, beta, net.key_size, net.value_size)  # [tokens][heads][value_size]
    g.drop_unread(out, gates)
    out = g.gate(g.norm(out, "ssm_norm", net.value_size), gates, Activation.SILU)
    return g.linear(out, "ssm_out", g.shape.width)


def _attention(g: HybridGraph, x: BufferRef, angles: BufferRef) -> BufferRef:
    q_and_gates, k, v = g.projections(x, "attn_qkv", _attention_rows(g.shape))
    q, gates = g.split(q_and_gates, g.shape.head_size)  # [tokens][heads][head_size] each
    q, k = _normed_and_turned(g, q, "attn_q_norm", angles), _normed_and_turned(g, k, "attn_k_norm", angles)
    return g.attend(q, k, v, gates=gates)


def _attention_rows(shape: Shape) -> dict[str, int]:
    keys = shape.kv_heads * shape.head_size
    return {"attn_q": 2 * shape.heads * shape.head_size, "attn_k": keys, "attn_v": keys}


def _normed_and_turned(g: HybridGraph, x: BufferRef, norm: str, angles: BufferRef) -> BufferRef:
    x = g.norm(x, norm, g.shape.head_size)
    g.turn(x, angles, Pairing.HALVES)
    return x


def _add_feed_forward(g: HybridGraph, x: BufferRef) -> None:
    h = g.norm(x, "post_attention_norm")  # [tokens][width]
    if not g.shape.experts:
        g.add(x, g.feed_forward(h))
        return
    g.add(x, g.experts(h))
    share = g.linear(h, "ffn_gate_inp_shexp", 1)  # [tokens][1]
    g.add(x, g.gate(g.feed_forward(h, suffix="_shexp"), share, Activation.SIGMOID))


def _head_input(g: HybridGraph, hidden_before: BufferRef) -> BufferRef:
    both = g.join(g.norm(g.head_embedding(), "nextn.enorm"), g.norm(hidden_before, "nextn.hnorm"))
    return g.linear(both, "nextn.eh_proj", g.shape.width)


def _recurrent_layers(shape: Shape) -> list[bool]:
    """The metadata has a flag for each layer, or the period after which one attends."""
    flags = shape.get("attention.recurrent_layers")
    if isinstance(flags, list) and len(flags) >= shape.layers:
        return list(map(bool, flags[: shape.layers]))
    period = shape.count("full_attention_interval", 4)
    return [(layer + 1) % period != 0 for layer in range(shape.layers)]
