"""What each layer keeps of a sequence's past tokens. An architecture gives one spec for each layer.

A block of the cache holds 32 tokens of every layer, side by side:

    block    | layer 0: heads x (keys, values) | layer 1: ... | ...

Forking, saving and rolling back move whole blocks, and memory is planned in blocks. So they depend on
the layers only through `bytes_per_block` and `allocate_cache`.

Layers with a window have blocks of the same layout in a second cache, whose places are called slots.

A recurrent state has one size however many tokens it has read. All layers' lie side by side in a slot.
"""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from byheart.backends.native import _core
from byheart.backends.native.shape import Shape


@dataclass(frozen=True)
class KvSpec:
    """Keys and values, for every token or for those of a window."""

    heads: int
    head_size: int
    window: int = 0  # a token attends to this many positions, its own included; 0: to all before it
    source: int | None = None  # it keeps nothing, and attends to this earlier layer's KV
    state: int = 0  # floats of recurrent state
    state_inputs: int = 0  # floats that a token brings to that state, which are kept while it is a draft

    def with_state(self, floats: int, *, inputs: int) -> "KvSpec":
        return replace(self, state=floats, state_inputs=inputs)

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


def recurrent_state(floats: int, *, inputs: int) -> KvSpec:
    """In place of keys and values."""
    return KvSpec(heads=0, head_size=1).with_state(floats, inputs=inputs)


def convolution_state(channels: int, taps: int) -> int:
    return _rounded_up(channels * (taps - 1), _core.PANEL_ROWS)  # whole cache lines


def delta_state(heads: int, key_size: int, value_size: int) -> int:
    return heads * key_size * _rounded_up(value_size, _core.STRIP_COLUMNS)


def bytes_per_state(specs: Sequence[KvSpec]) -> int:
    return 4 * sum(spec.state for spec in specs)


def allocate_states(specs: Sequence[KvSpec], slots: int) -> NDArray[np.float32]:
    """[slots][floats] of zeros. A slot takes memory when it is first written."""
    if not slots:
        return np.empty((0, 0), np.float32)
    memory = mmap.mmap(-1, slots * bytes_per_state(specs), mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # a system without huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(slots, -1)


def keeps_window(shape: Shape, spec: KvSpec) -> bool:
    """A window that the trained context never leaves is kept like any other KV."""
    return not shape.is_encoder and 0 < spec.window == shape.window < shape.trained_context


def full_and_window_layers(shape: Shape, specs: Sequence[KvSpec]) -> tuple[list[KvSpec], list[KvSpec]]:
    """The specs of the two caches. In each, the other's layers have no heads."""
    full = [replace(spec, heads=0) if keeps_window(shape, spec) else spec for spec in specs]
    return full, [spec if keeps_window(shape, spec) else replace(spec, heads=0) for spec in specs]


def bytes_per_block(specs: Sequence[KvSpec], kv_type: str) -> int:
    return sum(spec.kept_heads * _core.kv_head_bytes(_core.KvType[kv_type], spec.head_size) for spec in specs)


def allocate_cache(specs: Sequence[KvSpec], kv_type: str, blocks: int) -> _core.KvCache:
    return _core.KvCache(_core.KvType[kv_type], blocks, [(spec.kept_heads, spec.head_size) for spec in specs])


def _rounded_up(count: int, step: int) -> int:
    return count + -count % step
