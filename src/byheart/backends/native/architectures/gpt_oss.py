"""gpt-oss: a mixture of experts with biases throughout, and a short window in every other layer.

Each head has a sink: a score that joins its softmax, so that it can attend to nothing.
"""

from byheart.backends.native._core import Activation, Pairing
from byheart.backends.native.cache_spec import KvSpec, alternating_windows
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef
from byheart.backends.native.shape import Shape


def cache_specs(shape: Shape) -> list[KvSpec]:
    return alternating_windows(shape, 2)


def build(g: Graph) -> BufferRef:
    angles = g.angles()  # [tokens][head_size]: cosines, then sines
    x = g.embed()  # [tokens][width]
    for _ in g.layers():
        q, k, v = g.qkv(g.norm(x, "attn_norm"))  # [tokens][heads or kv_heads][head_size]
        g.rotate(q, k, angles, Pairing.HALVES)
        g.add(x, g.attend(q, k, v))  # with the tensor attn_sinks
        g.add(x, g.experts(g.norm(x, "post_attention_norm"), activation=Activation.CLAMPED_SWISH))
    return g.logits(x)  # [outputs][vocabulary]
