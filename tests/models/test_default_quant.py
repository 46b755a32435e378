"""A catalog name keeps its meaning for those who have the model, and in what they stored."""

import json
import shutil
import threading

import pytest

from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME
from byheart.models.repository import repository_folder
from byheart.models.resolve import find_local, resolve, with_quant
from byheart.tasks.definition import Definition
from byheart.tasks.stored.library import TaskLibrary
from byheart.tasks.stored.record import Revision, TaskRecord
from tests.models.fake_hub import FakeHub
from tests.models.test_download import point_at

NAME = "smollm2-1.7b"
REPOSITORY = BY_NAME[NAME].repository
FILES = {"config.json": b"{}", "tokenizer.json": b"{}", "model.safetensors": b"weights"}


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    with FakeHub() as server:
        server.repositories[REPOSITORY] = FILES
        point_at(server.url, monkeypatch)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def new_home(tmp_path):
    return tmp_path / "new"


@pytest.fixture
def old_home(tmp_path):
    """As version 0.1.0 left it."""
    folder = repository_folder(REPOSITORY, tmp_path / "old")
    folder.mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    (folder / ".listing.json").write_text(json.dumps({"id": REPOSITORY, "files": list(FILES)}))
    return tmp_path / "old"


@pytest.mark.parametrize(
    "first", [NAME, "smollm2:1.7b", "SmolLM2-1.", f"{NAME}:q4", f"{NAME}:q8_0", REPOSITORY]
)
def test_a_new_download_gets_the_new_default_under_any_name(new_home, first):
    resolve(first, new_home)
    assert (find_local(NAME, new_home).name, find_local(NAME, new_home).quant) == (NAME, "q4_k_m")
    assert find_local(f"{NAME}:q4", new_home).quant == "q4"
    assert find_local(REPOSITORY, new_home).quant == "q8_0"


def test_an_interrupted_download_is_still_a_new_one(hub, new_home, monkeypatch):
    monkeypatch.setattr("byheart.models.transfer.RETRY_SECONDS", 0)
    hub.budget = 3
    with pytest.raises(ModelError, match="resume"):
        resolve(NAME, new_home)
    hub.budget = None
    assert resolve(NAME, new_home).quant == "q4_k_m"


@pytest.mark.parametrize("lost", [".listing.json", "model.safetensors", "tokenizer.json"])
def test_a_model_keeps_its_quant_when_its_download_is_repaired(old_home, new_home, lost):
    for home, quant in ((old_home, "q8_0"), (new_home, "q4_k_m")):
        assert resolve(NAME, home).quant == quant
        (repository_folder(REPOSITORY, home) / lost).unlink()
        assert resolve(NAME, home).quant == find_local(NAME, home).quant == quant


def test_a_model_that_was_removed_comes_back_as_a_new_one(old_home):
    shutil.rmtree(repository_folder(REPOSITORY, old_home))
    assert resolve(NAME, old_home).quant == "q4_k_m"


def test_a_damaged_note_is_named_and_not_guessed_at(new_home):
    (resolve(NAME, new_home).path / ".quant").write_bytes(b"\xff")
    with pytest.raises(ModelError, match=r"\.quant should name the quant"):
        resolve(NAME, new_home)


@pytest.mark.parametrize("model", ["smollm2-135m", f"{NAME}:q4", REPOSITORY, "./smollm2-1.7b", "unknown"])
def test_other_names_mean_the_same_everywhere_already(new_home, model):
    assert with_quant(model, new_home) == model


@pytest.mark.parametrize("model", [NAME, "smollm2:1.7b"])
def test_a_task_takes_its_quant_to_another_machine(old_home, new_home, model):
    for home, other, quant in ((old_home, new_home, "q8_0"), (new_home, old_home, "q4_k_m")):
        revision = Revision.of(model, Definition(prompt="{text}"), Settings(home=home))
        exported = TaskRecord(revisions=[revision], taught=[]).model_dump_json()
        imported = TaskLibrary(Settings(home=other)).add_exported("task", exported, "file")
        assert resolve(imported.revision.model, other).quant == quant


@pytest.mark.parametrize("model", [NAME, "SmolLM2-1."])
def test_a_task_from_before_the_default_changed_keeps_q8_0_on_a_new_machine(new_home, model):
    revision = {"model": model, "definition": {"prompt": "{text}"}, "settings": {}}
    exported = json.dumps({"format": 1, "revisions": [revision], "taught": []})
    imported = TaskLibrary(Settings(home=new_home)).add_exported("task", exported, "file")
    assert resolve(imported.revision.model, new_home).quant == "q8_0"
