"""The sampling that a model's files recommend, on a tiny random model."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

import byheart
from byheart.config.settings import Settings
from byheart.decoding.sampling import Sampling
from byheart.jobs.request_file import RequestFileTask
from byheart.models.gguf_export import export_gguf
from byheart.models.open import open_folder
from byheart.runtime.language import Runtime
from byheart.runtime.registry import ModelRegistry
from byheart.tasks.worker import Worker
from tests.tiny_models import make_tiny_model

RECOMMENDED = Sampling(temperature=0.6, top_k=20, top_p=0.8, repeat_penalty=50)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    make_tiny_model("llama", root / "plain")
    shutil.copytree(root / "plain", root / "folder")
    config = json.loads((path := root / "folder" / "generation_config.json").read_text())
    common = {"top_k": 20, "top_p": 0.8, "min_p": 7.0}  # the last is out of range
    path.write_text(json.dumps(config | common | {"temperature": 0.6, "repetition_penalty": 50}))
    checkpoint = open_folder(root / "plain", None)
    fields = common | {"temp": 0.6, "penalty_repeat": 50.0}
    metadata = {**checkpoint.metadata, **{f"general.sampling.{key}": value for key, value in fields.items()}}
    export_gguf(replace(checkpoint, metadata=metadata), root / "file.gguf")
    return root


@pytest.mark.parametrize("name", ["file.gguf", "folder"])
def test_a_request_beats_the_settings_which_beat_the_model(models, name, caplog):
    settings = Settings(home=models / "home", cache=False, top_k=3)
    with closing(Runtime(str(models / name), settings)) as runtime:
        requests = ModelRegistry(settings).request_builder(runtime, "")
    assert requests.completion("a", {}).sampling == replace(RECOMMENDED, top_k=3)
    assert requests.completion("a", {"top_k": 5, "top_p": 1}).sampling == replace(
        RECOMMENDED, top_k=5, top_p=1
    )
    assert "min_p must be from 0 to 1" in caplog.text


def test_a_chat_follows_the_model_and_a_batch_does_not(models):
    def answers(name):
        with byheart.load(models / name, home=models / "home", cache=False) as model:
            chat = model.chat("Hi", temperature=0, max_tokens=40).tokens
            rows = list(model.batch([{"text": "Hi"}], max_tokens=40))
            body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 40}
            worker = Worker(model._runtime, model._settings)
            line = RequestFileTask.from_settings(model._settings).answer(
                worker, {"url": "/v1/chat/completions", "body": body}
            )
            return chat, rows, line.values["body"]["choices"]

    plain, recommending = answers("plain"), answers("folder")
    assert plain[0] != recommending[0]
    assert plain[1:] == recommending[1:]
