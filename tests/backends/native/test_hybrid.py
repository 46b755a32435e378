"""Recurrent states under any order of forks, cuts and drafts; their memory; and a model's own head."""

import itertools
from random import Random

import numpy as np
import pytest
import torch

from byheart.backends.native.budget import plan_kv, state_bytes
from byheart.backends.native.shape import Shape
from byheart.backends.native.states import History, StateSlots
from byheart.backends.protocol import Draw
from byheart.config.settings import Settings
from tests.backends.helpers import load, pack, relative_error, some_tokens, step

GB = 2**30
QWEN35_2B = {
    "block_count": 25,
    "nextn_predict_layers": 1,
    "embedding_length": 2048,
    "context_length": 262144,
    "attention.head_count": 8,
    "attention.head_count_kv": 2,
    "attention.key_length": 256,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
    "ssm.time_step_rank": 16,
    "ssm.inner_size": 2048,
}


@pytest.mark.parametrize("name", ["qwen35", "lfm2-bias"])
def test_any_order_of_forks_cuts_and_drafts_gives_the_same_bits(tiny, name):
    model, random = pack(tiny(name)[0], "q8_0"), Random(0)
    backend, fresh = load(model, threads=1), load(model, threads=1, speculation=False)
    backend._slots = StateSlots(range(1, 10))  # so that snapshots, and states of their own, are evicted
    known = {backend.create(): []}
    for _ in range(200):
        handle = random.choice(list(known))
        length = max(0, len(known[handle]) - random.choice([0, 0, 1, 2, 5, 40]))
        match random.choice(["fork", "cut", "release", "step", "step"]):
            case "fork" if len(known) < 6:
                known[backend.fork(handle, length)] = known[handle][:length]
            case "cut":
                backend.truncate(handle, length)
                del known[handle][length:]
            case "release" if len(known) > 2:
                backend.release(handle)
                del known[handle]
            case "step":
                chunks = []
                for each in random.sample(list(known), min(3, len(known))):
                    tokens = random.choices([3, 4], k=random.choice([1, 1, 4, 12]))
                    backend.snapshot_at(each, [len(known[each]) + random.randint(1, 6)])
                    chunks.append((each, tokens, random.randint(1, len(tokens))))
                    known[each] += tokens
                last, _, outputs = chunks[-1]
                expected = step(fresh, (other := fresh.create(), known[last], outputs))
                fresh.release(other)
                assert np.array_equal(step(backend, *chunks)[-outputs:], expected)
    for handle in known:
        backend.release(handle)
    assert sorted(backend._slots._free) == list(range(1, 10)) and not backend._slots._snapshots


def test_a_long_prompt_thins_old_snapshots_out_and_spares_one_that_is_worth_more():
    slots, history = StateSlots(range(64)), History(0)
    history.tokens.extend(range(64 * 300))
    for length in range(64, len(history.tokens) + 1, 64):
        slots.publish(history, slots.take(history, length, 5000 if length == 320 else length & -length, ()))
    kept = sorted(state.length for state in slots._taken)
    gaps = [after - before for before, after in itertools.pairwise(kept)]
    assert kept[0] == 320 and set(gaps[-24:]) == {64} and max(gaps) <= 2048


@pytest.mark.parametrize(("memory", "parallel"), [(3, 9), (4, 16), (16, 16)])
def test_the_plan_counts_the_states(memory, parallel):
    metadata = {"general.architecture": "qwen35"} | {
        f"qwen35.{key}": value for key, value in QWEN35_2B.items()
    }
    shape, weights = Shape(metadata, 248320), int(1.2 * GB)
    plan = plan_kv(shape, weights, Settings(), memory * GB)
    assert state_bytes(shape, 1) - state_bytes(shape, 0) == 4 * (18 * (16 * 128 * 128 + 3 * 6144) + 2048)
    assert plan.parallel == parallel < plan.states / 2 and plan.context >= 8192
    assert state_bytes(shape, plan.states) < plan.memory < memory * GB - weights - 0.5 * GB
    assert any("at once" in note for note in plan.notes) == (parallel < 16)


def test_weights_that_nearly_fill_the_memory_leave_room_for_the_states():
    large = QWEN35_2B | {"block_count": 64, "ssm.inner_size": 6144, "ssm.time_step_rank": 48}
    metadata = {"general.architecture": "qwen35"} | {f"qwen35.{key}": value for key, value in large.items()}
    shape = Shape(metadata, 248320)
    for tenths in range(130, 170):
        assert plan_kv(shape, tenths * GB // 10, Settings(), 16 * GB).context >= 4096


@torch.no_grad()
def head_logits(reference, tokens, known):
    """Its guess after each token past the `known`, from transformers' own parts."""
    decoder, head = reference.get_decoder(), reference.mtp
    hidden = decoder(torch.tensor([tokens[:known]])).last_hidden_state
    before = torch.cat([torch.zeros_like(hidden[:, :1]), hidden], 1)
    for length in range(known + 1, len(tokens) + 1):
        embedded = decoder.embed_tokens(torch.tensor([tokens[:length]]))
        x = head.fc(torch.cat([head.pre_fc_norm_embedding(embedded), head.pre_fc_norm_hidden(before)], -1))
        mask = torch.full((length, length), -torch.inf).triu(1)[None, None]
        x = head.layers[0](x, decoder.rotary_emb(x, torch.arange(length)[None]), mask)
        before = torch.cat([before, head.norm(x[:, -1:])], 1)
        yield reference.lm_head(before[0, -1]).numpy()


@pytest.mark.parametrize("name", ["qwen35", "qwen35-moe"])
def test_the_heads_logits_match_transformers_after_a_fork_and_a_rejected_draft(tiny, name):
    folder, reference = tiny(name)
    backend, tokens, known = load(pack(folder, "f32"), kv_type="f16"), some_tokens(66), 62
    step(backend, (parent := backend.create(), tokens[:50], 0))
    handle = backend.fork(parent, 50)
    step(backend, (handle, [*tokens[50:58], 7, 7], 5))
    backend.truncate(handle, 58)
    step(backend, (handle, [*tokens[58:known], 7], 3))
    backend.truncate(handle, known)
    assert backend.head.predict(handle, [9, 9], Draw(0))  # a guess that comes to nothing
    for length, expected in enumerate(head_logits(reference, tokens, known), known + 1):
        assert backend.head.predict(handle, tokens[known:length], Draw(0)).token == np.argmax(expected)
        assert relative_error(backend.head.logits.read()[0], expected) < 0.002
    assert backend.head.predict(parent, [9], Draw(0)) is None  # it gave no logits, so no hidden state is kept
