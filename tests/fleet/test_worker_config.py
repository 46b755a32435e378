from functools import partial

import pytest

from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.fleet.placement import WorkerPlacement
from byheart.fleet.worker_config import WorkerConfig
from tests.backends.llamacpp import tiny
from tests.engine.caching import start


def test_a_worker_with_other_memory_answers_alike_or_is_refused(smollm2, home):
    small = {"cache": False, "kv_memory_mb": 20, "threads": 1}
    with start(smollm2.path, home, **small) as runtime:
        config = WorkerConfig.like(
            runtime, str(smollm2.path), Settings(home=home, api_key="secret", cache=False)
        )
    assert "q8_0" in config.fingerprint and "api_key" not in config.given
    theirs = config.at(WorkerPlacement(4, 1, 4)).settings()
    with start(config.model, **theirs.model_dump(exclude={"model"})) as worker:
        config.check(worker)
        assert worker.context == runtime.context
    with (
        start(config.model, home, cache=False, threads=1) as stranger,
        pytest.raises(SettingsError, match="f16"),
    ):
        config.check(stranger)


def test_a_worker_finds_models_that_were_named_by_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    config = WorkerConfig.of("mine:q4", Settings(embedder="mine", reranker="ms-marco-minilm-l6-v2"), "")
    assert config.model == f"{tmp_path}/mine:q4"
    assert config.given["embedder"] == f"{tmp_path}/mine"
    assert config.given["reranker"] == "ms-marco-minilm-l6-v2"


@pytest.mark.parametrize("make", [partial(tiny.gemma4, attention__sliding_window=1000), tiny.qwen35])
def test_a_workers_least_memory_holds_the_context_beside_windows_and_states(make, tmp_path):
    model, settings = make(tmp_path / "model.gguf"), {"cache": False, "threads": 1, "ctx_size": 60_000}
    with start(model, tmp_path, **settings) as runtime:
        least, _ = WorkerConfig.like(runtime, str(model), Settings(home=tmp_path)).kv_megabytes
    with start(model, tmp_path, **settings, kv_type="f16", kv_memory_mb=least) as runtime:
        assert runtime.context == 60_000


def test_workers_get_this_machines_quant_whatever_their_own_homes_hold(tmp_path):
    config = WorkerConfig.of("granite", Settings(home=tmp_path, draft_model="smollm2-135m"), "")
    assert (config.model, config.given["draft_model"]) == ("granite-1b-moe:q4_k_m", "smollm2-135m")
