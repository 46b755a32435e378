"""The whole engine on small random models: reuse and drafts leave the greedy text as it was."""

import json
import logging
import re
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import byheart
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.errors import ModelError, SettingsError
from byheart.runtime.language import Runtime
from byheart.runtime.models import model_info
from tests.backends.llamacpp import tiny
from tests.engine.test_equivalence import GREEDY, PERSON, accepted, run, scored_one_by_one

SYSTEM = "Copy each invoice's number, date and total. " * 3
NAMES = ["qwen35", "mamba", "gemma4"]


def start(model, home, **settings):
    usual = {"home": home, "threads": 1, "ctx_size": 512, "backend": "llamacpp"}
    return closing(Runtime(str(model), Settings(**usual | settings)))


def questions(runtime, count=6):
    """In their answers no two tokens are as close as llama.cpp's rounding could swap."""
    prompts = [f"{SYSTEM}{'ABCDEFGHIJKLMNOP'[n]} owes {(n + 1) * 49} for item {n}" for n in range(count)]
    return [Request(runtime.tokenizer.encode(prompt), 40, GREEDY) for prompt in prompts]


def texts(results):
    return [[token.id for token in tokens] for tokens, _ in results]


def one_by_one(runtime, requests):
    return [run(runtime, [request])[0] for request in requests]


@pytest.fixture(scope="module")
def cold(models, tmp_path_factory):
    answers = {}
    for name in NAMES:
        with start(models[name], tmp_path_factory.mktemp("cold"), cache=False, speculation=False) as runtime:
            answers[name] = texts(one_by_one(runtime, questions(runtime)))
        assert all(len(set(answer)) > 5 for answer in answers[name])
    return answers


@pytest.mark.parametrize("name", NAMES)
def test_a_prefix_is_reused_and_survives_a_restart(models, cold, tmp_path, name):
    with start(models[name], tmp_path, speculation=False) as runtime:
        shared = len(runtime.tokenizer.encode(SYSTEM))
        results = one_by_one(runtime, questions(runtime)[:3])
    # A recurrent state is kept where the second prompt is seen to part from the first.
    assert [end.cached_tokens for _, end in results] == [0, shared if name == "gemma4" else 0, shared]
    with start(models[name], tmp_path, speculation=False) as runtime:
        results += one_by_one(runtime, questions(runtime)[3:])
    assert (results[3][1].cached_tokens, results[3][1].disk_tokens) == (shared, shared)
    assert texts(results) == cold[name]


@pytest.mark.parametrize("name", NAMES)
def test_requests_that_come_together_compute_their_prefix_once(models, cold, tmp_path, name):
    with start(models[name], tmp_path) as runtime:
        shared = len(runtime.tokenizer.encode(SYSTEM))
        results = run(runtime, questions(runtime))
    assert texts(results) == cold[name]
    assert [end.cached_tokens for _, end in results][2:] == [shared] * 4


@pytest.mark.parametrize("name", NAMES)
def test_predictions_that_go_wrong_are_rolled_back(models, cold, tmp_path, name):
    with start(models[name], tmp_path) as runtime:
        requests = [
            replace(
                request, prediction=[5 if index % 9 == 8 else token for index, token in enumerate(answer)]
            )
            for request, answer in zip(questions(runtime), cold[name], strict=True)
        ]
        results = one_by_one(runtime, requests[:3]) + run(runtime, requests[3:])
    assert texts(results) == cold[name]
    assert accepted(results)["prediction"] > 0
    assert sum(drafted.rejected for _, end in results for drafted in end.drafts.values()) > 0


@pytest.mark.parametrize("name", NAMES)
def test_endings_have_the_logprobs_that_each_has_alone(models, tmp_path, name):
    with start(models[name], tmp_path, parallel=2) as runtime:
        endings = [runtime.tokenizer.encode_verbatim(label) for label in ("abcd", "abxy", "ax", "qrs", "qt")]
        asked = {"endings": endings, "max_tokens": 0, "top_logprobs": 0, "family": object()}
        request = replace(questions(runtime)[0], **asked)
        together, alone = run(runtime, [request])[0][0], scored_one_by_one(runtime, request)
    assert [token.logprob for token in together] == pytest.approx(
        [token.logprob for token in alone], abs=0.05
    )


@pytest.fixture
def eager_drafts(monkeypatch):
    """A small model's step takes no longer than a guess, so the controller would soon stop asking."""
    monkeypatch.setattr("byheart.drafting.controller.Controller._is_worth_waiting", lambda *_: True)
    monkeypatch.setattr("byheart.drafting.costs.StepCosts.seconds", lambda _, width: 1 + width / 100)


@pytest.mark.parametrize(
    ("name", "drafter", "source"),
    [("qwen35", None, "head"), ("gemma4", "gemma4_assistant", "head"), ("mamba", "mamba", "model")],
)
def test_heads_and_draft_models_leave_the_text_alone(
    models, cold, tmp_path, eager_drafts, name, drafter, source
):
    with start(models[name], tmp_path, draft_model=drafter and str(models[drafter])) as runtime:
        requests = questions(runtime)
        alone, together = one_by_one(runtime, requests[:2]), run(runtime, requests[2:])
    assert texts(alone + together) == cold[name]
    assert accepted(alone)[source] > 10 and accepted(together)[source] > 10
    assert source == "model" or all(end.drafts[source].rejected for _, end in alone)


def test_without_a_head_the_other_sources_carry_on(cold, tmp_path):
    with start(tiny.qwen35(tmp_path / "headless.gguf", head=False), tmp_path) as runtime:
        results = run(runtime, [replace(questions(runtime)[0], prediction=cold["qwen35"][0])])
    assert texts(results) == cold["qwen35"][:1]
    assert accepted(results)["prediction"] and "head" not in results[0][1].drafts


@pytest.mark.parametrize("name", NAMES)
def test_more_requests_than_sequence_ids_or_cells(models, tmp_path, name):
    with start(models[name], tmp_path, ctx_size=128, parallel=3) as runtime:
        requests = [Request([3 + n] * (20 + n), 8, GREEDY) for n in range(60)]
        assert [end.completion_tokens for _, end in run(runtime, requests)] == [8] * 60


def test_a_chat_on_a_hybrid_resumes_at_its_last_message(models, tmp_path):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "One"}]
    with byheart.load(models["qwen35"], home=tmp_path, threads=1, ctx_size=1024, backend="llamacpp") as model:
        model.chat(messages, max_tokens=4)
        second = model.chat([messages[0], {"role": "user", "content": "Two"}], max_tokens=4)
        assert second.cached_tokens >= len(SYSTEM)
        voted = model.chat("Who?", json_schema=PERSON, best_of=3, seed=1, max_tokens=200)
        assert json.loads(voted.text)["town"] in ("Oslo", "Lima")


def test_an_adapter_changes_the_answer_and_shares_no_cache(models, cold, tmp_path):
    seen = []
    for seed in (None, 1, 2):  # one name, so that only the content can tell them apart
        lora = seed and tiny.adapter(tmp_path / "adapter.gguf", "gemma4", seed)
        with start(models["gemma4"], tmp_path, lora=lora) as runtime:
            results = run(runtime, questions(runtime, 1))
            seen.append((runtime.fingerprint, tuple(texts(results)[0])))
        assert results[0][1].cached_tokens == 0
    assert list(seen[0][1]) == cold["gemma4"][0]
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [3, 3]


def test_the_log_and_the_fingerprint_name_the_backend(models, tmp_path, caplog):
    caplog.set_level(logging.INFO, "byheart")
    with start(models["gemma4"], tmp_path, kv_type="q8_0", gpu_layers=0) as runtime:
        assert runtime.fingerprint.endswith("-q8_0-llamacpp")
        assert (
            model_info(str(models["gemma4"]), Settings(home=tmp_path, ctx_size=512, gpu_layers=0)).context
            == runtime.context
        )
    assert "identical bits are the native backend's promise alone" in caplog.text


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("mamba", {"backend": "native"}, "its architecture, 'mamba', is not one of"),
        ("gemma4", {"backend": "native", "gpu_layers": 9}, "GPU_LAYERS needs the llamacpp backend"),
        ("gemma4", {"devices": ["TPU7"]}, "cannot be 'TPU7': llama.cpp finds"),
        ("gemma4", {"lora": "missing.gguf"}, "missing.gguf: No such file"),
        ("gemma4", {"lora": "mamba"}, "cannot use the adapter"),
        ("gemma4", {"ctx_size": 2**40}, "too little memory for a context"),
        ("gemma4_assistant", {}, "only drafts for another model"),
        ("qwen35", {"draft_model": "gemma4_assistant"}, "is the assistant of another model"),
    ],
)
def test_a_wrong_setting_is_named(models, tmp_path, name, settings, cause):
    settings = {
        key: str(models.get(value, value)) if isinstance(value, str) else value
        for key, value in settings.items()
    }
    with pytest.raises((ModelError, SettingsError), match=cause):
        start(models[name], tmp_path, **settings)


def test_a_damaged_or_unknown_file_is_refused_with_the_cause(models, tmp_path):
    whole, path = models["mamba"].read_bytes(), tmp_path / "bad.gguf"
    for data, cause in [(whole[:-999], "not within the file"), (whole.replace(b"mamba", b"cobra"), "cobra")]:
        path.write_bytes(data)
        with pytest.raises(ModelError, match=cause):
            start(path, tmp_path)


def test_without_the_extra_the_error_gives_the_install_command(models, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    for name in ("library", "load"):
        monkeypatch.delitem(sys.modules, f"byheart.backends.llamacpp.{name}", raising=False)
    monkeypatch.delitem(sys.modules, "byheart.backends.llamacpp.model", raising=False)
    with pytest.raises(ModelError, match=re.escape("pip install 'byheart[llamacpp]'")):
        start(models["gemma4"], tmp_path)
