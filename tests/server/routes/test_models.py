"""Several models in one server."""

import weakref
from contextlib import closing

import psutil
import pytest

from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.runtime.language import Runtime
from byheart.runtime.models import model_info
from byheart.runtime.registry import served_models

MODEL, QUANTISED = "smollm2-135m", "smollm2-135m:q4"
SHORT = {"prompt": "The capital of France is", "max_tokens": 3, "temperature": 0}


def test_models_are_routed_by_name_and_take_turns_in_a_small_budget(start_server, fresh_home, smollm2):
    settings = {"home": fresh_home, "memory_mb": 700, "cache": False, "alias": ["gpt-4o"]}
    models = served_models([f"big={MODEL}", QUANTISED], Settings(**settings))
    with start_server(models, **settings) as http, closing(http.service.models):

        def ask(**model):
            reply = http.post("/v1/completions", json=SHORT | model).json()
            return reply["model"], reply["system_fingerprint"], reply["choices"]

        assert [card["id"] for card in http.get("/v1/models").json()["data"]] == ["gpt-4o", "big", QUANTISED]
        assert http.get(f"/v1/models/{QUANTISED}").json()["max_model_len"] == 8192
        assert list(http.service.models.loaded()) == ["gpt-4o"]
        for response in (http.post("/v1/completions", json=SHORT | {"model": "x"}), http.get("/v1/models/x")):
            error = response.json()["error"]
            assert (response.status_code, error["code"]) == (404, "model_not_found")
            assert f"gpt-4o, big, {QUANTISED}" in error["message"]
        assert http.post("/v1/completions", json=SHORT | {"model": ["big"]}).status_code == 400

        first = ask()
        assert ask(model="big") == ask(model=MODEL) == first
        backend, threads = (
            weakref.ref(http.service.models.loaded()["gpt-4o"].backend),
            psutil.Process().num_threads(),
        )
        name, fingerprint, _ = ask(model=QUANTISED)
        assert name == QUANTISED and fingerprint != first[1]
        assert list(http.service.models.loaded()) == [QUANTISED]
        assert backend() is None
        assert psutil.Process().num_threads() <= threads
        assert ask(model="big") == first


def test_an_encoder_is_loaded_on_demand_and_each_route_takes_its_own_kind(start_server, runtime, home):
    (encoder,) = served_models(["embed=all-minilm-l6-v2"], Settings(home=home))
    with start_server([runtime, encoder]) as http:
        assert [card["kind"] for card in http.get("/v1/models").json()["data"]] == ["language", "encoder"]
        assert http.post("/v1/completions", json=SHORT | {"model": "embed"}).status_code == 400
        assert http.post("/v1/embeddings", json={"input": "Hi", "model": runtime.name}).status_code == 400
        assert "embed" not in http.service.models.loaded()
        assert http.post("/v1/embeddings", json={"input": "Hi"}).json()["model"] == "embed"
        http.service.models.loaded()["embed"].close()
        assert http.get("/health").status_code == 503


@pytest.mark.parametrize("memory_mb", [550, 1500])
def test_sharing_the_memory_changes_neither_the_kv_type_nor_a_modest_context(home, smollm2, memory_mb):
    settings = Settings(home=home, memory_mb=memory_mb, cache=False)
    plans = []
    for sharers in (1, 4):
        with closing(Runtime(MODEL, settings, sharers=sharers)) as runtime:
            plans.append((runtime.fingerprint, runtime.context))
        outlined = model_info(MODEL, settings, sharers=sharers)
        assert outlined.context == runtime.context and outlined.memory <= memory_mb << 20
    assert plans[0] == plans[1]


def test_models_that_fit_in_their_shares_stay_loaded_together(home, smollm2):
    models = served_models([MODEL, QUANTISED], Settings(home=home, memory_mb=1300))
    assert sum(served.info.memory for served in models) <= 1300 << 20


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ([f"a={MODEL}", f"a={QUANTISED}"], SettingsError, "two models are named a"),
        ([f"={MODEL}"], SettingsError, "NAME=MODEL"),
        ([MODEL, "missing.gguf"], ModelError, "missing.gguf"),
    ],
)
def test_a_mistake_shows_at_the_start(home, smollm2, arguments, error, cause):
    with pytest.raises(error, match=cause):
        served_models(arguments, Settings(home=home))
