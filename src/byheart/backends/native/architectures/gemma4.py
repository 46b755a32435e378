"""Gemma 4, dense or a mixture of experts. Its window layers and its full layers have heads of two sizes.

In the small models, each layer also reads an embedding of its own, and the later layers keep no KV: they
attend to that of an earlier one. So those layers run only for the tokens whose logits are wanted.
"""

import math
from dataclasses import replace

from byheart.backends.native._core import MAX_HEAD_SIZE, Activation, Pairing
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef
from byheart.backends.native.rotary import plain_rotary
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError


def cache_specs(shape: Shape) -> list[KvSpec]:
    specs = attention_of_layers(shape)
    own = shape.layers - shape.count("attention.shared_kv_layers", 0, least=0, most=shape.layers)
    return specs[:own] + [sharing(spec, specs[:own]) for spec in specs[own:]]


def build(g: Graph) -> BufferRef:
    shape = g.shape
    angles = angles_by_window(g)  # [tokens][head_size]: cosines, then sines
    x = g.embed(math.sqrt(shape.width))  # [tokens][width]
    g.carry(*angles.values())
    per_layer_input = _PerLayerInput(g, x) if shape.get("embedding_length_per_layer_input") else None
    for layer, kv in enumerate(g.layers()):
        add_attention_and_mlp(g, x, kv, angles[kv.window])
        if per_layer_input:
            gated = g.gate(
                per_layer_input.of(layer), g.linear(x, "inp_gate", per_layer_input.width), Activation.GELU
            )
            g.add(x, g.norm(g.linear(gated, "proj", shape.width), "post_norm"))
        g.scale(x, g.constant("layer_output_scale", 1.0))
    return g.logits(x)  # [outputs][vocabulary]


def add_attention_and_mlp(g: Graph, x: BufferRef, kv: KvSpec, angles: BufferRef) -> None:
    h = g.norm(x, "attn_norm")  # [tokens][width]
    if kv.source is None:
        # The large models' full layers make their values from their keys' matrix.
        q, k, v = g.qkv(h, values_are_keys=not g.has("attn_v.weight"))  # [tokens][heads][head_size]
        q, k = g.norm(q, "attn_q_norm", kv.head_size), g.norm(k, "attn_k_norm", kv.head_size)
        g.rotate(q, k, angles, Pairing.HALVES)
        attended = g.attend(q, k, g.bare_norm(v, "attn_v_norm", kv.head_size), scale=1)
    else:
        q = g.norm(g.queries(h), "attn_q_norm", kv.head_size)
        g.turn(q, angles, Pairing.HALVES)
        attended = g.attend_to_cache(q, scale=1)
    g.add(x, g.norm(attended, "post_attention_norm"))

    h = g.feed_forward(g.norm(x, "ffn_norm"), Activation.GELU)  # [tokens][width]
    if g.has("ffn_gate_inp.weight"):  # the experts run beside the MLP
        h = g.norm(h, "post_ffw_norm_1")
        routed = g.scale(g.norm(x, "ffn_gate_inp", kind="scale"), 1 / math.sqrt(x.width))
        mixed = g.experts(g.norm(x, "pre_ffw_norm_2"), routed_by=routed, activation=Activation.GELU)
        g.add(h, g.norm(mixed, "post_ffw_norm_2"))
    g.add(x, g.norm(h, "post_ffw_norm"))


class _PerLayerInput:
    """A layer's own embedding of each token, plus its own projection of the main embedding."""

    def __init__(self, g: Graph, embedding: BufferRef) -> None:
        self._g = g
        self.width = width = g.shape.count("embedding_length_per_layer_input")
        self._table = g.matrix("per_layer_token_embd", width, g.shape.vocabulary * g.shape.layers)
        self._projection = g.matrix("per_layer_model_proj", embedding.width, width * g.shape.layers)
        self._norm = g.vector("per_layer_proj_norm.weight", width)
        self._embedding = BufferRef("embedding", embedding.width)
        g.emit("copy", x=embedding, out=self._embedding)
        g.carry(g.scale(self._embedding, 1 / math.sqrt(embedding.width)))

    def of(self, layer: int) -> BufferRef:
        g, width = self._g, self.width
        out, own = BufferRef("per_layer_input", width), BufferRef("per_layer_token_embd", width)
        part = replace(self._projection, first_row=layer * width, rows=width)
        g.emit("linear", x=self._embedding, outputs=[(part, out)])
        g.emit("rms_norm", x=out, weight=self._norm, epsilon=g.shape.epsilon, out=out)
        g.emit("embed_part", table=self._table, parts=g.shape.layers, part=layer, out=own)
        g.add(out, own, math.sqrt(width))
        return g.scale(out, math.sqrt(0.5))  # [tokens][embedding_length_per_layer_input]


def attention_of_layers(shape: Shape) -> list[KvSpec]:
    window, narrow = shape.count("attention.sliding_window"), _window_head_size(shape)
    return [
        KvSpec(heads, narrow, window) if slides else KvSpec(heads, shape.head_size)
        for heads, slides in zip(shape.kv_heads_by_layer, shape.sliding_layers(6), strict=True)
    ]


def sharing(spec: KvSpec, earlier: list[KvSpec]) -> KvSpec:
    """A layer reads the KV of the last one of its own kind that keeps any."""
    if spec not in earlier:
        raise ModelError("one of its layers shares KV, but no layer of that kind keeps any")
    return replace(spec, source=len(earlier) - 1 - earlier[::-1].index(spec))


def angles_by_window(g: Graph) -> dict[int, BufferRef]:
    """Full layers turn only some pairs of a head, which the file says with a huge divisor for the rest."""
    shape = g.shape
    narrow = _window_head_size(shape)
    turned = shape.count("rope.dimension_count_swa", narrow, least=2, most=narrow)
    local = plain_rotary(shape, shape.number("rope.freq_base_swa", 10_000.0), turned)
    return {0: g.angles(), shape.window: g.angles(local, "local_angles")}


def _window_head_size(shape: Shape) -> int:
    return shape.count("attention.key_length_swa", most=MAX_HEAD_SIZE)
