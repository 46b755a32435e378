"""Layers with a window hold only that, whatever becomes of the sequences, and no bit changes."""

from functools import cache
from random import Random

import numpy as np
import pytest

from byheart.backends.budget import MB
from byheart.backends.native.budget import plan_kv
from byheart.backends.native.shape import Shape
from byheart.config.settings import Settings
from byheart.models.resolve import resolve
from byheart.runtime.loading import prepare
from tests.backends.helpers import load, step
from tests.backends.llamacpp import tiny

WINDOW = 70
TOKENS = Random(0).choices(range(tiny.VOCABULARY), k=8000)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    home = tmp_path_factory.mktemp("windows")
    path = tiny.gemma4(home / "model.gguf", attention__sliding_window=WINDOW, context_length=8192)
    return prepare(resolve(str(path), home), Settings(home=home))


def read(backend, handle, tokens):
    for first in range(0, len(tokens), 64):
        logits = step(backend, (handle, tokens[first : first + 64], 1))
    return logits


def test_without_a_cache_a_long_sequence_holds_only_its_window(model):
    backend = load(model, ctx_size=2048, cache=False, threads=1)
    read(backend, backend.create(), TOKENS[:2000])
    assert len(backend.slots) * 32 <= WINDOW + 200


def test_a_long_prompt_stays_resumable_at_its_ends_its_marks_and_at_intervals(model):
    backend = load(model, ctx_size=8000, threads=1)
    handle = backend.create()
    backend.snapshot_prompt(handle, TOKENS)
    backend.snapshot_at(handle, [1200])
    read(backend, handle, TOKENS)
    wanted = [5, 1000, 1200, 1900, 7000, 8000]
    assert [backend.resumable(handle, length) for length in wanted] == [5, 1000, 1200, 1536, 7000, 8000]


def test_tokens_that_are_computed_again_give_their_window_back_to_the_first_sequence(model):
    backend = load(model, ctx_size=1024, cache=False, threads=1)
    read(backend, first := backend.create(), TOKENS[:1000])
    assert backend.resumable(first, 320) == 0
    used = backend.used_tokens
    read(backend, backend.fork(first, 0), TOKENS[:320])
    assert (backend.resumable(first, 320), backend.used_tokens) == (320, used)


@pytest.mark.parametrize("seed", range(3))
def test_any_forks_cuts_and_batches_in_few_slots_give_the_same_bits(model, seed):
    random, plain = Random(seed), load(model, threads=1)
    backend = load(model, ctx_size=3400, kv_memory_mb=1, step_tokens=128, kv_type="f16", threads=1)
    assert backend.plan.slots < 24

    @cache
    def alone(tokens):
        logits = step(plain, (handle := plain.create(), tokens, 1))
        plain.release(handle)
        return logits[0]

    texts = {backend.create(): ()}
    for _ in range(60):
        handle = random.choice(list(texts))
        length = random.choice([len(texts[handle]), random.randint(0, len(texts[handle]))])
        if len(texts) > 5:
            backend.release(handle)
            del texts[handle]
        elif random.random() < 0.4 and len(texts[handle]) < 400:
            texts[backend.fork(handle, length)] = texts[handle][:length]
        else:
            backend.truncate(handle, min(length, 400))
            texts[handle] = texts[handle][: min(length, 400)]
        chunks = []
        for handle in random.sample(list(texts), min(len(texts), 3)):
            start = min(len(texts[handle]), 450)
            backend.truncate(handle, start)
            # Mostly the same text, so that sequences often come to have equal blocks.
            more = TOKENS[start + (random.random() < 0.15) :][: random.choice([1, 7, 42])]
            texts[handle] = (*texts[handle][:start], *more)
            chunks.append((handle, more, 1))
        for (handle, _, _), logits in zip(chunks, step(backend, *chunks), strict=True):
            np.testing.assert_array_equal(logits, alone(texts[handle]))
    for handle in texts:
        backend.release(handle)
    assert (backend.used_tokens, len(backend.slots), backend._named) == (0, 0, {})


@pytest.mark.parametrize("settings", [{}, {"kv_memory_mb": 1500}, {"ctx_size": 50_000}], ids=str)
def test_the_plan_counts_a_window_once_and_not_for_each_token(settings):
    keys = {
        "block_count": 30,
        "embedding_length": 2816,
        "context_length": 262144,
        "attention.head_count": 16,
        "attention.head_count_kv": [8, 8, 8, 8, 8, 2] * 5,
        "attention.key_length": 512,
        "attention.key_length_swa": 256,
        "attention.sliding_window": 1024,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    shape = Shape(
        {"general.architecture": "gemma4"} | {f"gemma4.{key}": value for key, value in keys.items()}
    )
    plan = plan_kv(shape, 1000 * MB, Settings(**settings), 2800 * MB)  # all tokens would take 220 KB each
    assert plan.kv_type == "f16" and plan.blocks * 32 >= plan.context > 25_000
    assert plan.memory <= 1500 * MB and plan.slots * 32 > 2 * 1024


def test_a_context_that_fills_its_memory_exactly_stays_in_f16():
    keys = {"block_count": 32, "embedding_length": 3072, "context_length": 4096, "attention.head_count": 32}
    keys |= {"attention.sliding_window": 2047, "attention.layer_norm_rms_epsilon": 1e-5}
    shape = Shape({"general.architecture": "phi3"} | {f"phi3.{key}": value for key, value in keys.items()})
    plan = plan_kv(shape, 1000 * MB, Settings(kv_memory_mb=1536), 8000 * MB)
    assert (plan.kv_type, plan.context, plan.memory) == ("f16", 4096, 1536 * MB)
