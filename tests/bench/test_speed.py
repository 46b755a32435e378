from types import SimpleNamespace

import pytest

from byheart.backends.native.cache_spec import KvSpec, recurrent_state
from byheart.backends.native.packed import Placed
from byheart.bench import speed
from byheart.bench.speed import Timing, decode_bytes, prompt_products, time_backend

SHAPE = SimpleNamespace(
    is_in_head=lambda name: False, layers=1, experts=8, count={"expert_used_count": 2}.get
)


class Clocked:
    """A backend on whose clock a step takes a second, and each of its tokens a tenth."""

    vocabulary = 100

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
    ("sizes", "spec", "expected"),
    [
        ({"token_embd.weight": 1000, "blk.0.ffn_up.weight": 400}, KvSpec(1, 32), 1400 + 100 * 128),
        ({"token_embd.weight": 1000, "output.weight": 700}, KvSpec(2, 32), 700 + 100 * 256),
        ({"token_embd.weight": 1000, "blk.0.ffn_up_exps.weight": 400}, KvSpec(1, 32, 512), 1100 + 100 * 128),
        ({"token_embd.weight": 1000, "per_layer_token_embd.weight": 9000}, KvSpec(1, 32, source=0), 1000),
        ({"token_embd.weight": 1000}, KvSpec(1, 32, 64), 1000 + 64 * 128),
        ({"token_embd.weight": 1000}, recurrent_state(50, inputs=1), 1000 + 200),
    ],
)
def test_a_token_reads_its_head_its_experts_and_what_its_layers_keep(monkeypatch, sizes, spec, expected):
    monkeypatch.setattr(speed, "cache_specs_of", lambda shape: [spec])
    tensors = {name: Placed("Q8_0", (), 64, 64 + size) for name, size in sizes.items()}
    assert decode_bytes(SimpleNamespace(shape=SHAPE, tensors=tensors), "f16", depth=84) == expected


def test_a_prompts_products_are_those_of_the_layers_matrices():
    shapes = {"token_embd.weight": (99, 4), "blk.0.attn_norm.weight": (4,), "blk.0.attn_q.weight": (5, 4)}
    shapes["blk.0.ffn_up_exps.weight"] = (8, 3, 4)
    tensors = {name: Placed("Q8_0", shape, 0, 0) for name, shape in shapes.items()}
    assert prompt_products(SimpleNamespace(shape=SHAPE, tensors=tensors), 10) == 10 * (20 + 2 * 12)
