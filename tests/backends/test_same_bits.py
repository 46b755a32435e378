"""A position's logits depend on the weights, the KV type and the tokens before it, and on nothing else.

Every test reaches the last positions of TOKENS by another road, and must arrive at the same hash.
"""

import functools
import hashlib
import itertools

import numpy as np
import pytest

from byheart.backends.native import _core
from byheart.config.settings import Settings
from byheart.runtime import loading
from tests.backends.helpers import INSTRUCTION_SETS, KV_TYPES, load, pack, some_tokens, step

TOKENS = some_tokens(281)  # into attention's second span
OUTPUTS = 9
PROMPT, TAIL = TOKENS[:-OUTPUTS], TOKENS[-OUTPUTS:]
OTHER_TOKENS = some_tokens(len(TOKENS), seed=1)

TINY_QUANTS = {
    "qwen2": "q4",
    "gemma3-window": "f16",
    "olmoe": "q8_0",
    "gemma4": "q8_0",
    "gemma4-moe": "q4",
    "gpt-oss": "q8_0",
    "qwen35": "q8_0",
    "qwen35-moe": "q4",
    "lfm2": "f16",
    "lfm2-moe": "q8_0",
}
GOLDENS = {
    "smollm2": {"f16": "48f34477518c", "q8_0": "706c094ad210", "q4_0": "893c9bd32c82"},
    "smollm2-short": {"f16": "b2734dc26058", "q8_0": "99c7f8791d5e", "q4_0": "21793b683fe3"},
    "qwen2": {"f16": "8898c0f8f738", "q8_0": "d1d800907545", "q4_0": "12e43efcf787"},
    "gemma3-window": {"f16": "3f9339e9fbe9", "q8_0": "aa6969381fcb", "q4_0": "705b8d1d3069"},
    "qwen35": {"f16": "b0d099d65714", "q8_0": "4f643245ac2c", "q4_0": "5a007b975a8c"},
    "qwen35-moe": {"f16": "1d440bea6acb", "q8_0": "ea90372fc96e", "q4_0": "f330422fed05"},
    "lfm2": {"f16": "cae899804eea", "q8_0": "c8e49246c5fa", "q4_0": "93f897fac91f"},
    "lfm2-moe": {"f16": "53757a8e1d38", "q8_0": "13f4798c18ed", "q4_0": "51036697516b"},
    "olmoe": {"f16": "a3f7f63d4dfc", "q8_0": "198c7095ee3c", "q4_0": "dad2725924cd"},
    "gemma4": {"f16": "df2b7f973178", "q8_0": "921d6fbc52e2", "q4_0": "7fa55adf19be"},
    "gemma4-moe": {"f16": "54fd12a96f92", "q8_0": "a0a109bae241", "q4_0": "e177d1021cc4"},
    "gpt-oss": {"f16": "82f8b3160f96", "q8_0": "b19ae10928f6", "q4_0": "7e7a0d554d6b"},
}


@pytest.fixture(scope="module", params=["smollm2", *TINY_QUANTS])
def name(request):
    return request.param


@pytest.fixture(params=KV_TYPES)
def kv_type(request):
    return request.param


@pytest.fixture(scope="module")
def model(request, name, tiny, home):
    if name in TINY_QUANTS:
        return pack(tiny(name)[0], TINY_QUANTS[name])
    return loading.prepare(request.getfixturevalue(name), Settings(home=home))


@pytest.fixture
def start(model, kv_type):
    return functools.partial(load, model, kv_type=kv_type, kv_memory_mb=32)


@pytest.fixture
def check(name, kv_type):
    def check(logits, case=name):
        assert np.isfinite(logits).all()
        found = hashlib.sha256(logits.tobytes()).hexdigest()[:12]
        assert found == GOLDENS[case][kv_type], (
            f"{case} with {kv_type} KV now hashes to {found}. If every test finds that hash and the change "
            f"is meant, raise kNumericsVersion from {_core.NUMERICS_VERSION} and update the goldens"
        )

    return check


def computed(backend, tokens):
    handle = backend.create()
    if backend.snapshot_tokens:
        backend.snapshot_prompt(handle, tokens)
    step(backend, (handle, tokens, 0))
    return handle


@pytest.mark.parametrize("threads", [1, 2, 3, 5])
def test_on_any_number_of_threads(start, check, threads):
    backend = start(threads=threads)
    check(step(backend, (backend.create(), TOKENS, OUTPUTS)))


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_on_any_instruction_set(start, check, name, instruction_set):
    backend = start(isa=instruction_set)
    if name == "smollm2":  # the portable kernels would take too long over it all
        check(step(backend, (backend.create(), TOKENS[:OUTPUTS], OUTPUTS)), "smollm2-short")
    else:
        check(step(backend, (backend.create(), TOKENS, OUTPUTS)))


@pytest.mark.parametrize(
    "sizes", [[1, 2, 3, 5, 8, 13, 33, 65, 125, 1, 1, 15], [256, 16]], ids=["ragged", "aligned"]
)
def test_in_any_chunks(start, check, sizes):
    backend = start()
    handle = backend.create()
    for first, end in itertools.pairwise([0, *itertools.accumulate(sizes)]):
        step(backend, (handle, PROMPT[first:end], 1))
    check(np.concatenate([step(backend, (handle, [token], 1)) for token in TAIL]))


def test_in_a_batch_with_strangers(start, check):
    backend = start()
    before, handle, after = (backend.create() for _ in range(3))
    step(backend, (before, OTHER_TOKENS[:3], 2), (handle, TOKENS[:150], 0), (after, OTHER_TOKENS[:40], 0))
    logits = step(backend, (before, [7], 1), (handle, TOKENS[150:], OUTPUTS), (after, OTHER_TOKENS[:5], 5))
    check(logits[1 : 1 + OUTPUTS])


def test_in_a_batch_of_forks_that_share_a_whole_span(start, check):
    backend = start()
    parent = computed(backend, TOKENS[:261] + OTHER_TOKENS[:10])
    # They part from their parent inside a block, at the span's end, and just short of it.
    shared = [261, 256, 250]
    chunks = [(backend.fork(parent, length), TOKENS[length:], OUTPUTS) for length in shared]
    for logits in np.split(step(backend, (parent, OTHER_TOKENS[:2], 0), *chunks), len(shared)):
        check(logits)


def test_after_a_fork_went_its_own_way(start, check):
    backend = start()
    parent = computed(backend, PROMPT)
    step(backend, (backend.fork(parent, len(PROMPT) - 7), OTHER_TOKENS[:12], 0))
    check(step(backend, (parent, TAIL, OUTPUTS)))


def test_in_recycled_blocks_and_after_a_rollback(start, check):
    backend = start()
    backend.release(computed(backend, OTHER_TOKENS))
    handle = computed(backend, TOKENS[:245] + OTHER_TOKENS[:40])
    backend.truncate(handle, 245)
    check(step(backend, (handle, TOKENS[245:], OUTPUTS)))


@pytest.mark.parametrize("right", [0, 2, 5])
def test_after_drafts_of_which_some_were_right(start, check, right):
    backend = start()
    handle = computed(backend, PROMPT[:250])
    step(backend, (handle, PROMPT[250:] + OTHER_TOKENS[: 5 - right], 6))
    backend.truncate(handle, len(PROMPT))
    check(step(backend, (handle, TAIL, OUTPUTS)))


def test_from_kv_that_another_backend_exported(start, check):
    exporter, backend = start(), start()
    original, handle = computed(exporter, PROMPT), backend.create()
    assert backend.reserve(handle, len(PROMPT))
    for first in range(0, len(PROMPT), backend.piece_tokens):
        count = min(backend.piece_tokens, len(PROMPT) - first)
        backend.import_piece(handle, exporter.export_piece(original, first, count), count)
        if backend.snapshot_tokens and first + count == 256:
            backend.import_piece(handle, exporter.export_piece(original, 256, 0), 0)
            assert backend.resumable(handle, 256) == 256
    assert not backend.window or backend.resumable(handle, len(PROMPT)) == len(PROMPT)
    check(step(backend, (handle, TAIL, OUTPUTS)))
