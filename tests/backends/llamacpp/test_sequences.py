"""However a sequence came by its tokens, its logits are those of reading them afresh."""

import random
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from byheart.backends.llamacpp import piece_format, profile
from byheart.backends.llamacpp.budget import plan_memory
from byheart.backends.llamacpp.load import load_gguf
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.protocol import Chunk, Draw
from byheart.config.settings import Settings
from tests.backends.llamacpp.tiny import VOCABULARY

ROUNDING = 0.05  # logits spread over about 20, and a lost or stale token moves them by 0.3 or more


def start(path, home, assistant=None, **changes):
    settings = Settings(home=home, threads=1, ctx_size=512, parallel=4)
    described = read_profile(path)
    plan = replace(plan_memory(described, settings, 2**32), **changes)
    return load_gguf(path, described, plan, settings, assistant).backend


def compute(backend, handle, tokens, outputs=1):
    assert backend.reserve(handle, backend.tables[handle].length + len(tokens))
    backend.forward([Chunk(handle, tokens, outputs)])


def afresh(backend, tokens, outputs=1):
    handle = backend.create()
    compute(backend, handle, tokens, outputs)
    backend.release(handle)
    return backend.logits.read()


def some_tokens(count, generator=None):
    return (generator or random.Random(count)).choices(range(3, VOCABULARY), k=count)


def copy_through_pieces(source, handle, target, length):
    copy = target.create()
    for first in range(0, length, source.piece_tokens):
        count = min(source.piece_tokens, source.tables[handle].length - first)
        if (piece := source.export_piece(handle, first, count)) is None:
            break
        assert target.reserve(copy, min(length, first + count))
        target.import_piece(copy, bytes(piece), min(count, length - first))
    return copy


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("qwen35", {}),
        ("qwen35", {"rollback": 0, "snapshots": 2}),
        ("mamba", {}),
        ("gemma4", {}),
        ("indivisible", {}),
    ],
)
def test_any_mix_of_steps_forks_cuts_and_imports(models, tmp_path, monkeypatch, name, changes):
    if name == "indivisible":
        monkeypatch.setattr(profile, "_INDIVISIBLE", {"mamba"})
    path, generator = models.get(name, models["mamba"]), random.Random(0)
    backend, reference = start(path, tmp_path, **changes), start(path, tmp_path)
    sequences = {}
    for _ in range(120):
        if len(sequences) == backend.plan.sequences - 1 or backend.used_tokens > backend.capacity // 2:
            backend.release(oldest := next(iter(sequences)))
            del sequences[oldest]
        action, handle = generator.random(), generator.choice([*sequences] or [None])
        length = generator.randint(0, len(sequences.get(handle, ())))
        if handle is None or action < 0.05:
            sequences[backend.create()] = []
        elif action < 0.3:
            length = generator.choice([length, len(sequences[handle]), backend.resumable(handle, length)])
            sequences[backend.fork(handle, length)] = sequences[handle][:length]
        elif action < 0.4:
            copy = copy_through_pieces(backend, handle, backend, length)
            sequences[copy] = sequences[handle][: backend.tables[copy].length]
        elif action < 0.5 or len(sequences[handle]) > 120:
            backend.truncate(handle, length)
            del sequences[handle][length:]

        chunks = []
        same = generator.choice([None, None, (1, 2), (1, 3)])  # only equal chunks are computed in one pass
        for handle in generator.sample([*sequences], min(3, len(sequences))):
            known, drafted = same or (generator.choice([1, 1, 2, 25]), generator.choice([0, 0, 1, 3, 7]))
            tokens = some_tokens(known + drafted, generator)
            backend.snapshot_at(handle, [len(sequences[handle]) + generator.randint(0, 40)])
            sequences[handle] += tokens
            assert backend.reserve(handle, len(sequences[handle]))
            chunks.append(Chunk(handle, tokens, 1 + drafted))
        backend.forward(chunks)
        expected = np.vstack([afresh(reference, sequences[handle], outputs) for handle, _, outputs in chunks])
        np.testing.assert_allclose(backend.logits.read(), expected, atol=ROUNDING)
        for handle, _, outputs in chunks:
            del sequences[handle][len(sequences[handle]) - generator.randrange(outputs) :]
            backend.truncate(handle, len(sequences[handle]))


@pytest.mark.parametrize("name", ["qwen35", "mamba", "gemma4"])
def test_the_tolerance_would_show_one_wrong_token(models, tmp_path, name):
    backend, tokens = start(models[name], tmp_path), some_tokens(40)
    other = [*tokens[:-6], tokens[-6] ^ 1, *tokens[-5:]]
    assert np.abs(afresh(backend, tokens) - afresh(backend, other)).max() > 4 * ROUNDING


def test_a_fork_can_start_behind_the_window_of_a_sequence_that_has_gone_on(models, tmp_path):
    backend, tokens = start(models["gemma4"], tmp_path, capacity=512), some_tokens(300)
    first = backend.create()
    compute(backend, first, tokens)
    for _ in range(4):  # each goes through all the free cells, in search of more
        afresh(backend, some_tokens(190))
        compute(backend, first, [5])
    expected = afresh(backend, tokens[:41])
    compute(backend, backend.fork(first, 40), tokens[40:41])
    np.testing.assert_allclose(backend.logits.read(), expected, atol=ROUNDING)


def count_decoded(backend, monkeypatch):
    counts, decode = [], backend.llama_context.decode

    def counting(runs):
        counts.append(sum(len(run.tokens) for run in runs))
        decode(runs)

    monkeypatch.setattr(backend.llama_context, "decode", counting)
    return counts


@pytest.mark.parametrize(
    ("name", "drafted", "computed"), [("qwen35", 3, 1), ("qwen35", 6, 3), ("mamba", 3, 3)]
)
def test_a_rejected_draft_costs_at_most_the_kept_tokens(
    models, tmp_path, monkeypatch, name, drafted, computed
):
    backend = start(models[name], tmp_path)
    handle = backend.create()
    compute(backend, handle, some_tokens(100))
    compute(backend, handle, some_tokens(1 + drafted), 1 + drafted)
    backend.truncate(handle, 102)
    counts = count_decoded(backend, monkeypatch)
    compute(backend, handle, [5])
    assert counts == [computed]


def test_snapshots_travel_with_pieces_and_stay_in_their_lineage(models, tmp_path):
    backend, tokens = start(models["qwen35"], tmp_path), some_tokens(100)
    marked, stranger = backend.create(), backend.create()
    backend.snapshot_at(marked, [32, 45])
    compute(backend, marked, tokens)
    compute(backend, stranger, tokens)
    assert [backend.resumable(marked, length) for length in (31, 44, 99, 100)] == [0, 32, 45, 100]
    assert backend.resumable(stranger, 99) == 0
    restarted = start(models["qwen35"], tmp_path)
    assert restarted.resumable(copy_through_pieces(backend, marked, restarted, 60), 60) == 45


def test_a_piece_that_llama_cpp_refuses_is_computed_again(models, tmp_path):
    source, target = start(models["qwen35"], tmp_path), start(models["gemma4"], tmp_path)
    handle, copy, tokens = source.create(), target.create(), some_tokens(17)
    compute(source, handle, tokens[:16])
    assert target.reserve(copy, 16)
    target.import_piece(copy, source.export_piece(handle, 0, 16), 16)
    assert target.resumable(copy, 16) == 0
    expected = afresh(target, tokens)
    compute(target, copy, tokens[16:])
    np.testing.assert_allclose(target.logits.read(), expected, atol=ROUNDING)


def test_refused_pieces_may_hold_more_tokens_than_a_batch(models, tmp_path):
    source, target = start(models["qwen35"], tmp_path), start(models["gemma4"], tmp_path)
    handle, copy, tokens = source.create(), target.create(), some_tokens(16)
    compute(source, handle, tokens)
    pieces = target.llama_context.batch_tokens // 16 + 1
    assert target.reserve(copy, 16 * pieces)
    for _ in range(pieces):
        target.import_piece(copy, source.export_piece(handle, 0, 16), 16)
    fresh = target.create()
    for _ in range(pieces):
        compute(target, fresh, tokens)
    compute(target, fresh, [5])
    expected = target.logits.read()
    compute(target, copy, [5])
    np.testing.assert_allclose(target.logits.read(), expected, atol=ROUNDING)


def test_a_piece_in_format_1_is_read():
    data = (Path(__file__).parent / "data" / "piece-format-1.bin").read_bytes()
    tokens, cells, states = piece = piece_format.unpack(data)
    assert (tokens, bytes(cells), states) == (array("i", [7, -2]), b"cells", {33: b"state"})
    assert (piece_format.VERSION, piece_format.pack(*piece)) == (1, data)


@pytest.mark.parametrize("name", ["qwen35", "mamba", "gemma4"])
def test_the_header_tells_the_memory_that_llama_cpp_takes(models, tmp_path, name):
    backend, described = start(models[name], tmp_path), read_profile(models[name])
    compute(backend, backend.create(), some_tokens(16))
    taken = len(backend.llama_context.save(0))
    assert 0.9 < (16 * described.token_bytes("f16") + described.state_bytes) / taken < 1.1


@pytest.mark.parametrize("assistant", [None, "gemma4_assistant"])
def test_a_head_guesses_the_same_after_rejected_drafts_and_beside_others(models, tmp_path, assistant):
    backend = start(models["gemma4" if assistant else "qwen35"], tmp_path, models.get(assistant))
    tokens, plain, drafted = some_tokens(60), backend.create(), backend.create()
    compute(backend, plain, tokens)
    compute(backend, drafted, tokens[:20])
    other = backend.create()
    for length in range(20, 60, 2):
        backend.predict(drafted, [9, 8], Draw(0))
        ahead = [*tokens[length : length + 2], *some_tokens(length % 7)]
        assert backend.reserve(drafted, length + len(ahead)) and backend.reserve(other, length)
        backend.forward([Chunk(other, [4], 1), Chunk(drafted, ahead, len(ahead))])
        backend.truncate(drafted, length + 2)

    def guess(handle, ahead):
        return dict(backend.predict(handle, ahead, Draw(0, top_logprobs=VOCABULARY)).top)

    for ahead in ([5], [5, 6], [5, 6, 7], [5, 9]):
        assert guess(drafted, ahead) == pytest.approx(guess(plain, ahead), abs=ROUNDING)
    assert guess(other, [5]) != pytest.approx(guess(plain, [5]), abs=4 * ROUNDING)
