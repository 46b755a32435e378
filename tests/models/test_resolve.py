from pathlib import Path

import pytest

from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME, CATALOG, CatalogEntry, find_entry
from byheart.models.checkpoint import Source
from byheart.models.repository import Repository
from byheart.models.resolve import find_local


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working directory with a few models in it."""
    monkeypatch.chdir(tmp_path)
    for file in ("a:b.gguf", "own.gguf", "ggufs/one.gguf", "bare/config.json"):
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).touch()
    for folder in ("tuned", "olmoe"):
        Path(folder).mkdir()
        Path(folder, "config.json").touch()
        Path(folder, "model.safetensors").touch()
    return tmp_path


def test_catalog_names_are_distinct_and_found_by_prefix_in_any_case():
    assert [find_entry(entry.name) for entry in CATALOG] == list(CATALOG)
    assert find_entry("TriLM").name == "trilm-3.9b"


def test_an_exact_name_beats_a_longer_one(monkeypatch):
    monkeypatch.setitem(BY_NAME, "olmoe-large", CatalogEntry("olmoe-large", "owner/repo", "q4_0", 9))
    assert find_entry("olmoe").name == "olmoe"


def test_local_files_and_folders(here):
    assert find_local("own.gguf", here) == Source("own", here / "own.gguf", (here / "own.gguf",))
    assert find_local("a:b.gguf", here).path == here / "a:b.gguf"
    files = (here / "tuned/model.safetensors", here / "tuned/config.json")
    assert find_local("tuned/", here) == Source("tuned", here / "tuned", files, "q8_0")
    assert find_local("tuned:Q4", here) == Source("tuned:q4", here / "tuned", files, "q4")


def test_a_folder_does_not_hide_a_catalog_name(here):
    assert find_local("olmoe", here) is None
    assert find_local("./olmoe", here).path == here / "olmoe"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("smollm2", "could be smollm2-135m, smollm2-360m, smollm2-1.7b"),
        ("tinylama", "did you mean tinyllama"),
        ("", "unknown model ''"),
        ("absent.gguf", "absent.gguf: no such file"),
        ("ggufs/absent.gguf", "absent.gguf: no such file"),
        ("./absent", "absent: no such file or folder"),
        ("https://example.com/owner/repo", "owner/repo\\[:quant\\]"),
        ("own.gguf:q4", "leave out :q4"),
        ("tuned:q2_k", "q8_0, q6_k, q5_k_m, q4_k_m, q4, f16, f32, not 'q2_k'"),
        ("tuned/model.safetensors", "give the folder"),
        ("ggufs", "give the file itself, such as one.gguf"),
        ("bare", "no model.safetensors"),
    ],
)
def test_a_wrong_name_gets_a_helpful_line(here, model, message):
    with pytest.raises(ModelError, match=message):
        find_local(model, here)


def test_an_index_cannot_point_outside_its_folder(here):
    Path("bare/model.safetensors.index.json").write_text('{"weight_map": {"a": "../own.gguf"}}')
    with pytest.raises(ModelError, match="outside the folder"):
        find_local("bare", here)


def choose(files, quant):
    return Repository("owner/repo", tuple(files.split()), Path()).choose(quant)


@pytest.mark.parametrize(
    ("files", "quant", "chosen"),
    [
        ("m-Q8_0.gguf m-Q4_0.gguf m-Q4_K_M.gguf", None, "m-Q4_K_M.gguf"),
        ("m-Q8_0.gguf m-Q4_0.gguf", "q4", "m-Q4_0.gguf"),
        ("m-Q4_0_4_4.gguf m.q4_0.gguf", "q4_0", "m.q4_0.gguf"),
        ("m-bf16.gguf m-f16.gguf mmproj-m-f16.gguf", "f16", "m-f16.gguf"),
        ("model.gguf m-imatrix.gguf", None, "model.gguf"),
        ("m-q4_0-00001-of-00002.gguf m-q4_0-00002-of-00002.gguf m-q4_0.gguf", None, "m-q4_0.gguf"),
        ("m-q4_0.gguf big-m-q4_0.gguf", "m-q4_0.gguf", "m-q4_0.gguf"),
        ("config.json model.safetensors m-q4_0.gguf", None, "m-q4_0.gguf"),
        ("config.json model.safetensors m-q4_0.gguf", "f16", "config.json model.safetensors"),
        ("m-MXFP4.gguf m-F16.gguf eagle3-m-Q8_0.gguf", None, "m-MXFP4.gguf"),
        ("m-Q8_0.gguf mtp-m-Q8_0.gguf m-assistant.Q8_0.gguf m-DFlash-Q8_0.gguf", "q8_0", "m-Q8_0.gguf"),
        ("m-UD-Q4_K_XL.gguf MTP/m-Q4_0.gguf", None, "m-UD-Q4_K_XL.gguf"),
        ("m-MTP-Q8_0.gguf mtp-m-Q4_0.gguf", None, "m-MTP-Q8_0.gguf"),
        ("config.json model.safetensors mtp-m-Q4_0.gguf", None, "config.json model.safetensors"),
        ("m-Q8_0.gguf MTP/mtp-m-Q8_0.gguf", "mtp-m-q8_0.gguf", "MTP/mtp-m-Q8_0.gguf"),
        ("mtp-m-Q8_0.gguf mtp-m-Q4_0.gguf", None, "mtp-m-Q4_0.gguf"),
    ],
)
def test_choosing_among_a_repository_s_files(files, quant, chosen):
    assert choose(files, quant) == chosen.split()


@pytest.mark.parametrize(
    ("files", "quant", "message"),
    [
        ("m-Q8_0.gguf", "q4", "no 'q4', only m-Q8_0.gguf"),
        ("m-MXFP4.gguf eagle3-m-Q8_0.gguf", "q8_0", "no 'q8_0', only .*m-MXFP4.gguf"),
        ("config.json model.safetensors", "q3_k_m", "only q8_0, q6_k, q5_k_m, q4_k_m, q4, f16, f32"),
        ("1b-q4_0.gguf 7b-q4_0.gguf", None, "owner/repo:FILE from 1b-q4_0.gguf, 7b-q4_0.gguf"),
        ("config.json pytorch_model.bin", None, "no GGUF file"),
    ],
)
def test_a_repository_without_that_model_says_what_it_has(files, quant, message):
    with pytest.raises(ModelError, match=message):
        choose(files, quant)
