"""The raw speed of byheart's backend: prompts and steps of random tokens, with nothing reused or drafted."""

import time
from collections.abc import Iterator, Sequence
from random import Random
from statistics import median
from typing import Literal, NamedTuple

from byheart.backends.native._core import BLOCK_TOKENS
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


def decode_bytes(model: PackedModel, backend: Backend, depth: int) -> int | None:
    """What one token has to read, on average over those that are timed. None with a sliding window."""
    shape, length = model.shape, depth + DECODED_TOKENS // 2
    if 0 < shape.window < length:  # which layers have one is up to the architecture
        return None
    sizes = {
        name: tensor.end - tensor.start
        for name, tensor in model.tensors.items()
        if not shape.is_in_head(name)
    }
    if "output.weight" in sizes:  # otherwise the embeddings are the output head too
        del sizes["token_embd.weight"]
    sizes.pop("per_layer_token_embd.weight", None)  # a token reads only its own rows
    for name in sizes:
        if "_exps." in name:
            sizes[name] = sizes[name] * shape.count("expert_used_count") // shape.experts
    return sum(sizes.values()) + length * backend.piece_bytes // backend.piece_tokens + backend.snapshot_bytes
