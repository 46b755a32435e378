import mmap
import os
from dataclasses import replace

import pytest
from filelock import FileLock

from byheart.backends.llamacpp.files import copy_stem
from byheart.backends.native.prepare import packed_path
from byheart.cli.rm import rm
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME
from byheart.models.repository import Repository, repository_folder
from byheart.models.resolve import find_local
from tests.models.ollama_store import add_model, state_of

Q4, Q8 = "model-Q4_K_M.gguf", "model-Q8_0.gguf"
SAFETENSORS = ("config.json", "1_Pooling/config.json", "model.safetensors")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    (tmp_path / "home/models/packed").mkdir(parents=True)
    return tmp_path / "home"


@pytest.fixture
def remove(home, capsys):
    def run(*models):
        rm.__wrapped__(list(models), settings=Settings(home=home))
        return capsys.readouterr().out

    return run


def download(home, name, *files, offered=()):
    id = BY_NAME[name].repository if name in BY_NAME else name
    repository = Repository(id, (*files, *offered), repository_folder(id, home))
    for file in files:
        repository.local_path(file).parent.mkdir(parents=True, exist_ok=True)
        repository.local_path(file).write_bytes(b"w" * 100)
    repository.remember()
    return repository.folder


def pack(home, model, **changes):
    path = packed_path(replace(find_local(model, home), **changes), home / "models/packed")
    path.write_bytes(b"p" * 50)
    return path


def left_in(home):
    return sorted(path.name for path in (home / "models").rglob("*"))


def test_a_model_goes_with_all_its_copies_and_its_folder(home, remove):
    download(home, "smollm2-135m", *SAFETENSORS)
    pack(home, "smollm2-135m")
    pack(home, "smollm2-135m:q4")
    stem = copy_stem(find_local("smollm2-135m", home))
    for name in (f"{stem}-1.gguf", f"{stem}.source", "other.packed"):
        (home / "models/packed" / name).touch()
    assert remove("SmolLM2:135m") == "removed SmolLM2:135m (400 bytes)\n"
    assert left_in(home) == ["other.packed", "packed"]
    with pytest.raises(ModelError, match="is not downloaded"):
        remove("smollm2-135m")


def test_a_quant_of_safetensors_takes_the_download_only_if_it_is_the_last(home, remove):
    download(home, "smollm2-135m", *SAFETENSORS)
    wide, narrow = pack(home, "smollm2-135m"), pack(home, "smollm2-135m:q4")
    with pytest.raises(ModelError, match="no prepared copy"):
        remove("smollm2-135m:f16")
    assert "still used for q8_0" in remove("smollm2-135m:q4")
    assert (wide.exists(), narrow.exists(), bool(find_local("smollm2-135m", home))) == (True, False, True)
    remove("smollm2-135m:q8_0")
    assert left_in(home) == ["packed"]


def test_each_gguf_is_removed_alone(home, remove):
    shards = ("big-f16-00001-of-00002.gguf", "big-f16-00002-of-00002.gguf")
    download(home, "tinyllama", Q4, Q8, *shards)
    kept = pack(home, "tinyllama:q8_0")
    pack(home, "tinyllama")
    assert Q8 in remove("tinyllama").partition("(150 bytes); these are still downloaded")[2]
    with pytest.raises(ModelError, match=f"tinyllama is not downloaded; .*{Q8}"):
        remove("tinyllama")
    assert "(200 bytes)" in remove("tinyllama:f16")
    assert kept.exists()
    remove(f"{BY_NAME['tinyllama'].repository}:{Q8}")
    assert left_in(home) == ["packed"]


def test_an_unfinished_download_goes_and_the_users_own_file_stays(home, remove):
    folder = download(home, "owner/repo", "notes.txt", offered=[Q4])
    (folder / f"{Q4}.1234.part").touch()
    remove("Owner/Repo")
    assert left_in(home) == ["notes.txt", "owner", "packed", "repo"]


def test_another_quants_unfinished_download_stays_and_can_be_removed(home, remove):
    first, second = "big-f16-00001-of-00002.gguf", "big-f16-00002-of-00002.gguf"
    folder = download(home, "owner/repo", Q4, first, offered=[second])
    (part := folder / f"{second}.1234.part").touch()
    assert f"owner/repo:{first} (unfinished)" in remove("owner/repo:q4_k_m")
    assert part.exists()
    remove("owner/repo:f16")
    assert left_in(home) == ["packed"]


def test_safetensors_go_by_their_listed_name_though_a_gguf_is_offered(home, remove):
    download(home, "owner/repo", "config.json", "model.safetensors", offered=[Q4])
    remove("owner/repo")
    assert left_in(home) == ["packed"]


def test_of_ollamas_model_and_of_a_path_only_the_copy_goes(home, remove, tmp_path):
    add_model(tmp_path / "ollama", "llama3.2/1b")
    (tmp_path / "own.gguf").touch()
    before = state_of(tmp_path / "ollama")
    for model, cause in (("llama3.2:1b", "`ollama rm`"), ("own.gguf", "never deleted")):
        pack(home, model)
        assert cause in remove(model)
        with pytest.raises(ModelError, match=f"no prepared copy to remove.*{cause}"):
            remove(model)
    assert left_in(home) == ["packed"]
    assert state_of(tmp_path / "ollama") == before
    assert (tmp_path / "own.gguf").exists()


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../home", "home/models", "owner/..", "owner", "packed", "packed/", "tiny", "*/*"]
)
def test_no_other_name_deletes_anything(home, remove, tmp_path, name):
    download(home, "tinyllama", Q4)
    download(home, "owner/repo", Q4)
    before = state_of(tmp_path)
    with pytest.raises(ModelError):
        remove(name)
    assert state_of(tmp_path) == before


def test_no_link_is_followed_out_of_the_models(home, remove, tmp_path):
    folder = download(home, "owner/repo", Q4)
    outside = folder.rename(tmp_path / "outside")
    folder.symlink_to(outside)
    before = state_of(outside)
    with pytest.raises(ModelError, match="leads out of"):
        remove("owner/repo")
    folder.unlink()
    download(home, "owner/repo", "notes.txt", offered=[Q4])
    (folder / Q4).symlink_to(outside / Q4)
    remove("owner/repo")
    assert not os.path.lexists(folder / Q4)
    assert state_of(outside) == before


def test_the_models_folder_may_itself_be_a_link(home, remove, tmp_path):
    (home / "models").symlink_to((home / "models").rename(tmp_path / "large disk"))
    download(home, "tinyllama", Q4)
    pack(home, "tinyllama")
    remove("tinyllama")
    assert [path.name for path in (tmp_path / "large disk").rglob("*")] == ["packed"]


def test_a_model_that_is_in_use_or_being_downloaded_stays(home, remove):
    folder = download(home, "tinyllama", Q4)
    packed = pack(home, "tinyllama")
    with FileLock(folder / ".lock"), pytest.raises(ModelError, match="is being downloaded"):
        remove("tinyllama")
    with (
        packed.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ),
        pytest.raises(ModelError, match=f"in use by process {os.getpid()};"),
    ):
        remove("tinyllama")
    assert packed.exists()
    assert find_local("tinyllama", home)
