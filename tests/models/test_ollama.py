"""Ollama's names, and the models that it has downloaded."""

import pytest

import byheart
from byheart.backends.llamacpp.files import gguf_of
from byheart.errors import ModelError
from byheart.models import ollama
from byheart.models.catalog import BY_NAME
from byheart.models.ollama import from_ollama, ollama_copies
from byheart.models.ollama_names import is_same_model, ollama_name, own_name
from byheart.models.resolve import find_local
from tests.models.ollama_store import add_model, state_of


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    return tmp_path / "ollama"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("llama3.2:1b", "llama3.2-1b"),
        ("Qwen3:4B", "qwen3-4b"),
        ("llama3.2:latest", "llama3.2-3b"),
        ("llama3.1:8b", "llama3.1-8b"),
        ("llama3.2:3b-instruct-q8_0", "llama3.2-3b:q8_0"),
        ("smollm2:135m-instruct-fp16", "smollm2-135m:f16"),
        ("gemma3:4b-it-q4_K_M", "gemma3-4b:q4_k_m"),
        ("gemma4:e2b", "gemma4-e2b"),
        ("qwen3:30b-a3b-q4_K_M", "qwen3-30b-a3b:q4_k_m"),
        ("granite3.1-moe:1b", "granite-1b-moe"),
        ("mistral:7b-instruct-v0.3-q4_0", "mistral-7b:q4_0"),
        ("all-minilm:l6-v2", "all-minilm-l6-v2"),
        ("tinyllama:latest", "tinyllama"),
        ("smollm2-135m:latest", "smollm2-135m"),
        ("registry.ollama.ai/library/qwen3:0.6b", "qwen3-0.6b"),
        ("hf.co/Owner/Repo-GGUF:Q8_0", "Owner/Repo-GGUF:Q8_0"),
        ("huggingface.co/Owner/Repo:latest", "Owner/Repo"),
    ],
)
def test_ollamas_names_have_a_meaning_here(store, theirs, ours):
    assert from_ollama(theirs) == ours
    assert is_same_model(theirs, ours)


def test_every_name_that_is_listed_for_ollamas_clients_leads_back():
    named = {ollama_name(name): name for name in BY_NAME if ollama_name(name)}
    assert len(named) > 30
    assert all(own_name(theirs) == ours for theirs, ours in named.items())


@pytest.mark.parametrize(
    "name",
    [
        "phi4:latest",
        "llama3:8b",
        "qwen2.5:14b",
        "llama3.2:1b-text-q4_0",
        "gpt-oss:20b-cloud",
        "mistral:7b-v0.2",
    ],
)
def test_another_model_is_never_given_in_its_place(store, name):
    with pytest.raises(ModelError, match="neither in the catalog"):
        find_local(name, store)


def test_byhearts_names_and_paths_keep_their_meaning_whatever_ollama_has(store, tmp_path):
    (tmp_path / "mine").mkdir()
    manifests = ("tinyllama/latest", "tinyllama/q4_0", "phi4/latest", "mine/latest", "qwen3-4b/q8_0")
    for name in (*manifests, "registry.ollama.ai/owner/repo/latest"):
        add_model(store, name)
    for name in (
        "tinyllama",
        "tinyllama:q4_0",
        "phi4",
        "mine",
        "qwen3-4b:Q8_0",
        "owner/repo",
        "owner/repo:8b",
    ):
        assert from_ollama(name) == name
    theirs = ["mine:latest", "phi4:latest", "tinyllama:latest", "owner/repo:latest"]
    assert [source.name for source in ollama_copies()] == theirs
    assert all(find_local(name, store).name == name for name in theirs)


def test_ollamas_copy_comes_before_a_download(store):
    small = add_model(store, "llama3.2/1b", b"small")
    usual = add_model(store, "llama3.2/latest", b"usual")
    hub = add_model(store, "hf.co/Owner/Repo/Q8_0", b"hub", family="gemma3")
    assert find_local("Llama3.2:1B", store).files == (small,)
    assert find_local("llama3.2", store).path == usual
    assert find_local("hf.co/owner/repo:q8_0", store).path == hub
    assert find_local("llama3.2-1b", store) is find_local("llama3.2:3b", store) is None


def test_without_the_variable_the_usual_folders_are_searched(tmp_path, monkeypatch):
    monkeypatch.delenv("OLLAMA_MODELS")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(ollama, "_SYSTEM_FOLDERS", [str(tmp_path / "absent"), str(tmp_path / "service")])
    own = add_model(tmp_path / ".ollama/models", "one/latest", b"own")
    add_model(tmp_path / "service", "one/latest", b"hidden")
    shared = add_model(tmp_path / "service", "two/latest", b"shared")
    assert [source.path for source in ollama_copies()] == [own, shared]


def rewrite(store, text):
    for manifest in store.glob("manifests/*/*/*/*"):
        manifest.write_text(text)


OUTSIDE = '{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "../../own.gguf"}]}'


@pytest.mark.parametrize(
    ("details", "damage", "cause"),
    [
        ({"family": "gemma3"}, None, "a layout of its own"),
        ({"family": "nomic-bert"}, None, "not read from GGUF"),
        ({"layers": ["adapter"]}, None, "it has an adapter"),
        ({}, lambda store, blob: blob.unlink(), "is missing"),
        ({}, lambda store, blob: rewrite(store, "{"), "not valid JSON"),
        ({}, lambda store, blob: rewrite(store, '{"layers": null}'), "no GGUF file"),
        ({}, lambda store, blob: rewrite(store, OUTSIDE), "is damaged"),
    ],
)
def test_a_copy_that_would_be_wrong_gives_way_to_the_catalog_or_says_why(store, details, damage, cause):
    add_model(store, "gemma3/1b", **details)
    blob = add_model(store, "mine/v2", **details)
    if damage:
        damage(store, blob)
    assert from_ollama("gemma3:1b") == "gemma3-1b"
    assert not list(ollama_copies())
    with pytest.raises(ModelError, match=f"copy of mine:v2 cannot be used: .*{cause}"):
        from_ollama("mine:v2")


def test_a_modelfiles_system_message_is_not_dropped_in_silence(store, caplog):
    add_model(store, "pirate/latest", layers=["system"])
    assert from_ollama("pirate") == from_ollama("pirate:latest")
    assert caplog.text.count("--system") == 1


@pytest.mark.slow
def test_a_model_runs_where_ollama_keeps_it(store, home, smollm2, tmp_path):
    add_model(store, "smollm2/135m", gguf_of(smollm2, home / "models/packed").read_bytes())
    before = state_of(store)
    with byheart.load("smollm2:135m", home=tmp_path / "home") as model:
        assert "Paris" in model.chat("What is the capital of France?", temperature=0).text
    assert state_of(store) == before
    assert [path.name for path in (tmp_path / "home/models").iterdir()] == ["packed"]
