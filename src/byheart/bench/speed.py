"""The raw speed of byheart's backend: prompts and steps of random tokens, with nothing reused or drafted."""

import math
import time
from collections.abc import Iterator, Sequence
from random import Random
from statistics import median
from typing import Literal, NamedTuple

from byheart.backends.forecast import used_by_a_token
from byheart.backends.native._core import BLOCK_TOKENS
from byheart.backends.native.architectures import cache_specs_of
from byheart.backends.native.cache_spec import bytes_per_block, bytes_per_state
from byheart.backends.native.packed import PackedModel
from byheart.backends.protocol import Backend, Chunk, Draw, Handle

DECODED_TOKENS = 32
STEP_REPEATS = 5  # of each step that is wider than one token


class Timing(NamedTuple):
    kind: Literal["prompt", "step"]
    depth: int
    width: int
    seconds: float


def context_for(depths: Sequence[int], widths: Sequence[int]) -> int:
    """With a block to spare, which a fork copies when it first writes."""
    return max(depths) + max(DECODED_TOKENS, *widths) + BLOCK_TOKENS


def time_backend(
    backend: Backend, depths: Sequence[int], widths: Sequence[int], step_tokens: int
) -> Iterator[Timing]:
    """Reads one prompt, and stops at each depth to time steps. The way there is that prompt's figure."""
    rng = Random(0)

    def feed(handle: Handle, length: int, count: int, outputs: int) -> float:
        tokens = rng.choices(range(backend.vocabulary), k=count)
        size = max(step_tokens, outputs)
        start = time.perf_counter()
        if not backend.reserve(handle, length + count):
            raise MemoryError
        for first in range(0, count, size):
            backend.forward([Chunk(handle, tokens[first : first + size], outputs * (first + size >= count))])
        backend.sample([Draw(row) for row in range(outputs)])
        return time.perf_counter() - start

    def step(depth: int, width: int, steps: int) -> float:
        fork = backend.fork(prompt, depth)
        seconds = sum(feed(fork, depth + number * width, width, width) for number in range(steps))
        backend.release(fork)
        return seconds / steps

    prompt, reached, reading = backend.create(), 0, 0.0
    step(0, 16, 1)  # maps the weights, and wakes the threads
    for depth in sorted(depths):
        if depth:
            reading += feed(prompt, reached, depth - reached, 1)
            reached = depth
            yield Timing("prompt", 0, depth, reading)
        for width in widths:
            if width == 1:
                yield Timing("step", depth, 1, step(depth, 1, DECODED_TOKENS))
            else:
                yield Timing("step", depth, width, median(step(depth, width, 1) for _ in range(STEP_REPEATS)))
    backend.release(prompt)


def decode_bytes(model: PackedModel, kv_type: str, depth: int) -> int:
    """What one token has to read, on average over those that are timed."""
    shape, length = model.shape, depth + DECODED_TOKENS // 2
    specs = cache_specs_of(shape)[: shape.layers]
    kv = sum(bytes_per_block([spec], kv_type) * min(length, spec.window or length) for spec in specs)
    sizes = {name: tensor.end - tensor.start for name, tensor in model.tensors.items()}
    return used_by_a_token(sizes, shape) + kv // BLOCK_TOKENS + bytes_per_state(specs)


def prompt_products(model: PackedModel, tokens: int) -> int:
    """Each token times each weight of the layers' matrices, whether or not an engine can skip some."""
    counts = {
        name: math.prod(tensor.shape)
        for name, tensor in model.tensors.items()
        if name.startswith("blk.") and len(tensor.shape) > 1
    }
    return tokens * used_by_a_token(counts, model.shape)
