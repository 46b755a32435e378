from types import SimpleNamespace

import pytest

from byheart.backends.native.packed import Placed
from byheart.bench import speed
from byheart.bench.speed import Timing, decode_bytes, time_backend


class Clocked:
    """A backend on whose clock a step takes a second, and each of its tokens a tenth."""

    vocabulary, piece_bytes, piece_tokens, snapshot_bytes = 100, 64, 32, 0

    def __init__(self):
        self.now, self.lengths, self.steps = 0.0, [], []

    def create(self):
        return self.fork(None, 0)

    def fork(self, handle, length):
        assert handle is None or length <= self.lengths[handle]
        self.lengths.append(length)
        return len(self.lengths) - 1

    def reserve(self, handle, length):
        self.reserved = length
        return True

    def forward(self, chunks):
        ((handle, tokens, outputs),) = chunks
        self.steps.append((self.lengths[handle], len(tokens), outputs))
        self.lengths[handle] += len(tokens)
        assert self.lengths[handle] <= self.reserved
        self.now += 1 + len(tokens) / 10

    def sample(self, draws):
        assert len(draws) == self.steps[-1][2]

    def release(self, handle):
        self.lengths[handle] = None


def test_the_deepest_prompt_is_read_once_and_steps_do_not_count_towards_it(monkeypatch):
    backend = Clocked()
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: backend.now))
    timings = [
        each._replace(seconds=round(each.seconds, 6))
        for each in time_backend(backend, [300, 100], [1, 8], 100)
    ]
    assert timings == [
        Timing("prompt", 0, 100, 11),
        Timing("step", 100, 1, 1.1),
        Timing("step", 100, 8, 1.8),
        Timing("prompt", 0, 300, 33),
        Timing("step", 300, 1, 1.1),
        Timing("step", 300, 8, 1.8),
    ]
    assert [step for step in backend.steps if step[1] == 100] == [(0, 100, 1), (100, 100, 0), (200, 100, 1)]
    assert backend.steps[-1] == (300, 8, 8)
    assert set(backend.lengths) == {None}


@pytest.mark.parametrize(
    ("sizes", "window", "expected"),
    [
        ({"token_embd.weight": 1000, "blk.0.ffn_up.weight": 400}, 0, 1400 + 200),
        ({"token_embd.weight": 1000, "output.weight": 700}, 0, 700 + 200),
        ({"token_embd.weight": 1000, "blk.0.ffn_up_exps.weight": 400}, 512, 1100 + 200),
        ({"token_embd.weight": 1000, "per_layer_token_embd.weight": 9000}, 0, 1000 + 200),
        ({"token_embd.weight": 1000}, 64, None),
    ],
)
def test_a_token_reads_its_head_its_experts_and_the_kv_before_it(sizes, window, expected):
    shape = SimpleNamespace(
        is_in_head=lambda name: False, window=window, experts=8, count={"expert_used_count": 2}.get
    )
    tensors = {name: Placed("Q8_0", (), 64, 64 + size) for name, size in sizes.items()}
    assert decode_bytes(SimpleNamespace(shape=shape, tensors=tensors), Clocked(), depth=84) == expected
