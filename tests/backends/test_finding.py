"""A download is refused before the weights, and a prepared copy does not outlive its model."""

import json
import shutil
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

from byheart.backends import finding
from byheart.backends.finding import find_model
from byheart.backends.llamacpp.files import gguf_of
from byheart.cli.cache import cache
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models import download
from byheart.runtime.loading import prepare
from tests.models import test_download
from tests.models.test_download import FILE, WEIGHTS

hub = test_download.hub  # a fixture


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "home", threads=1)


@pytest.fixture
def llamacpp(monkeypatch):
    state = SimpleNamespace(is_installed=False)
    monkeypatch.setattr(finding, "find_spec", lambda _: state.is_installed or None)
    return state


def free_space(monkeypatch, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=size))


def test_the_room_for_the_packed_copy_counts(hub, settings, llamacpp, monkeypatch):
    free_space(monkeypatch, 150_000)
    with pytest.raises(ModelError, match=r"needs 200.0 kB .* 100.0 kB of it for the prepared copy"):
        find_model("owner/repo", settings)
    assert not hub.downloads
    llamacpp.is_installed = True  # it needs no copy
    assert find_model("owner/repo", settings.model_copy(update={"backend": "llamacpp"})).path.name == FILE


@pytest.mark.parametrize("quant", ["q8_0", "f16"])
def test_the_copy_of_safetensors_is_foreseen(hub, settings, smollm2, monkeypatch, quant):
    config = (smollm2.path / "config.json").read_bytes()
    hub.repositories["owner/plain"] = {"config.json": config, "model.safetensors": WEIGHTS}
    free_space(monkeypatch, 150_000)
    with pytest.raises(ModelError, match={"q8_0": "53.1 kB of it", "f16": "100.0 kB of it"}[quant]):
        find_model(f"owner/plain:{quant}", settings)
    assert hub.downloads == [("config.json", 0)]


@pytest.mark.parametrize("quant", ["TQ1_0", "UD-TQ1_0", "nvfp4"])
def test_a_quant_that_needs_llamacpp_is_refused_by_its_name(hub, settings, llamacpp, quant):
    hub.repositories["owner/small"] = {f"model-{quant}.gguf": WEIGHTS}
    with pytest.raises(ModelError, match=r"not downloaded: it has \w+ weights.*byheart\[llamacpp\]"):
        find_model("owner/small", settings)
    llamacpp.is_installed = True
    with pytest.raises(ModelError, match="is native"):
        find_model("owner/small", settings.model_copy(update={"backend": "native"}))
    assert not hub.downloads
    assert find_model("owner/small", settings).path.read_bytes() == WEIGHTS


@pytest.mark.parametrize("quant", ["Q4_K_L", "UD-Q3_K_XL", "UD-IQ3_XXS", "iq3_m", "BF16", "MXFP4_MOE"])
def test_other_quants_need_no_llamacpp(hub, settings, llamacpp, quant):
    hub.repositories["owner/usual"] = {f"model-{quant}.gguf": WEIGHTS}
    assert find_model("owner/usual", settings).path.read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("architecture", "type_", "cause"),
    [("mamba", "Q8_0", "architecture 'mamba'"), ("llama", "TQ1_0", "TQ1_0 weights")],
)
def test_what_a_name_hides_is_found_in_the_header(
    hub,
    settings,
    llamacpp,
    monkeypatch,
    tmp_path,
    architecture,
    type_,
    cause,
):
    writer, type_ = gguf.GGUFWriter(tmp_path / FILE, architecture), gguf.GGMLQuantizationType[type_]
    writer.add_tensor(
        "output.weight", np.zeros((40_000, gguf.GGML_QUANT_SIZES[type_][1]), np.uint8), raw_dtype=type_
    )
    for step in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        step()
    content = hub.repositories["owner/repo"][FILE] = (tmp_path / FILE).read_bytes()
    monkeypatch.setattr(download, "HEADER_BYTES", 1000)
    with pytest.raises(ModelError, match=cause):
        find_model("owner/repo", settings)
    (start,) = settings.home.rglob("*.part")
    assert start.stat().st_size < len(content) / 4
    llamacpp.is_installed = True
    assert find_model("owner/repo", settings).path.read_bytes() == content


def test_quantised_safetensors_are_refused_after_their_config(hub, settings, smollm2):
    config = json.loads((smollm2.path / "config.json").read_text()) | {"quantization_config": {"bits": 4}}
    hub.repositories["owner/awq"] = {"config.json": json.dumps(config).encode(), "model.safetensors": WEIGHTS}
    with pytest.raises(ModelError, match=r"not downloaded: .*quantization_config"):
        find_model("owner/awq", settings)
    assert hub.downloads == [("config.json", 0)]


@pytest.mark.parametrize("occasion", ["start", "prune"])
def test_both_backends_copies_go_with_their_model(tiny, settings, tmp_path, occasion):
    kept, deleted = (
        find_model(str(shutil.copytree(tiny("llama")[0], tmp_path / name)), settings) for name in "ab"
    )
    prepare(kept, settings)
    gguf_of(kept, settings.packed_folder)
    before = set(settings.packed_folder.iterdir())
    prepare(deleted, settings)
    gguf_of(deleted, settings.packed_folder)
    shutil.rmtree(deleted.path)
    if occasion == "start":
        prepare(kept, settings)
    else:
        cache.__wrapped__(prune=True, settings=settings)
    assert set(settings.packed_folder.iterdir()) == before
