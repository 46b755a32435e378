"""What each layer keeps of a sequence's past tokens. An architecture gives one spec for each layer.

A block of the cache holds 32 tokens of every layer, side by side:

    block    | layer 0: heads x (keys, values) | layer 1: ... | ...

Forking, saving and rolling back move whole blocks, and memory is planned in blocks. So they depend on
the layers only through `bytes_per_block` and `allocate_cache`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from byheart.backends.native import _core
from byheart.backends.native.shape import Shape


@dataclass(frozen=True)
class KvSpec:
    """Keys and values for every token. A layer with a window keeps them all too, so a fork can go back."""

    heads: int
    head_size: int
    window: int = 0  # a token attends to this many positions, its own included; 0: to all before it
    source: int | None = None  # it keeps nothing, and attends to this earlier layer's KV

    @property
    def kept_heads(self) -> int:
        return self.heads if self.source is None else 0


def full_attention(shape: Shape) -> list[KvSpec]:
    return [KvSpec(shape.kv_heads, shape.head_size)] * shape.layers


def sliding_window(shape: Shape) -> list[KvSpec]:
    """In every layer, if the metadata gives one."""
    return [KvSpec(shape.kv_heads, shape.head_size, shape.window)] * shape.layers


def alternating_windows(shape: Shape, period: int) -> list[KvSpec]:
    """In all but every so many layers, unless the metadata gives another pattern."""
    return [
        KvSpec(shape.kv_heads, shape.head_size, shape.window if slides else 0)
        for slides in shape.sliding_layers(period)
    ]


def bytes_per_block(specs: Sequence[KvSpec], kv_type: str) -> int:
    return sum(spec.kept_heads * _core.kv_head_bytes(_core.KvType[kv_type], spec.head_size) for spec in specs)


def allocate_cache(specs: Sequence[KvSpec], kv_type: str, blocks: int) -> _core.KvCache:
    return _core.KvCache(_core.KvType[kv_type], blocks, [(spec.kept_heads, spec.head_size) for spec in specs])
