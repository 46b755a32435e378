import gc
import weakref
from dataclasses import replace

import pytest

import byheart
from byheart.backends.llamacpp import model
from byheart.backends.llamacpp.budget import plan_memory, plan_share
from byheart.backends.llamacpp.library import Gpu, llama
from byheart.backends.llamacpp.load import plan_for
from byheart.backends.llamacpp.profile import Profile
from byheart.cli.inspect import _describe
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.models.resolve import resolve
from tests.backends.llamacpp import tiny

GB = 2**30
DENSE = Profile("any", 32, 262144, 5 * GB, kv_values=16384, state_bytes=0, has_head=False)
HYBRID = replace(DENSE, state_bytes=150 * 2**20)


@pytest.mark.parametrize("profile", [DENSE, HYBRID])
@pytest.mark.parametrize("gigabytes", [8, 16, 64, 512])
@pytest.mark.parametrize("parallel", [1, 16, 500])
def test_a_plan_fits_in_memory_and_in_llama_cpps_ids(profile, gigabytes, parallel):
    plan = plan_memory(profile, Settings(parallel=parallel), gigabytes * GB)
    assert plan.memory + profile.weight_bytes < gigabytes * GB
    assert 8192 <= plan.context <= plan.capacity <= 32768
    assert 2 * plan.sequences + 1 <= 256
    assert (plan.parallel < parallel) == any("at once" in note for note in plan.notes)


def test_models_share_the_memory_unless_that_would_cramp_them():
    alone = plan_memory(DENSE, Settings(), 14 * GB)
    assert plan_share(DENSE, Settings(), 14 * GB, 2).memory < alone.memory
    assert plan_share(DENSE, Settings(), 14 * GB, 3) == alone


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(model, "find_gpus", lambda: [Gpu("CUDA0", 16, 3 * GB), Gpu("CUDA1", 32, 3 * GB)])


def test_kv_is_planned_for_the_gpus_only_if_they_have_every_layer(two_gpus):
    assert plan_for(DENSE, Settings(), 64 * GB, 1) == plan_memory(DENSE, Settings(), 6 * GB)
    assert plan_for(DENSE, Settings(gpu_layers=9), 64 * GB, 1) == plan_memory(DENSE, Settings(), 64 * GB)


def test_gpu_flags_reach_llama_cpp(two_gpus, monkeypatch, tmp_path):
    seen = []

    def refuse(path, given):
        devices = (model.ctypes.c_void_p * 3).from_address(given.devices)
        seen.extend([list(devices), given.n_gpu_layers, given.split_mode, given.tensor_split[:3]])

    monkeypatch.setattr(llama, "llama_model_load_from_file", refuse)
    flags = {"gpu_layers": "all", "devices": "cuda1,CUDA0", "split_mode": "row", "tensor_split": "3,1"}
    with pytest.raises(ModelError):
        model.LlamaModel(tmp_path / "any.gguf", Settings.load(flags))
    assert seen == [[32, 16, None], -1, llama.LLAMA_SPLIT_MODE_ROW, [3, 1, 0]]


@pytest.mark.parametrize("given", [{"tensor_split": "3,x"}, {"split_mode": "half"}, {"backend": "ggml"}])
def test_a_bad_value_is_named(given):
    with pytest.raises(SettingsError, match=f"{next(iter(given))} cannot be"):
        Settings.load(given)


@pytest.mark.parametrize(
    ("backend", "named"),
    [(None, "native"), ("llamacpp", "llamacpp; identical bits are the native backend's promise alone")],
)
def test_inspect_names_the_backend_the_state_and_the_head(models, tmp_path, backend, named):
    facts = dict(_describe(resolve(str(models["qwen35"]), tmp_path), Settings(backend=backend), 8 * GB))
    assert facts["backend"] == named
    assert facts["drafts"] == "with its own head" and "state" in facts
    assert facts["fits"].startswith("yes, with a context of 2,048 tokens in f16")


@pytest.mark.parametrize(("family", "backend"), [(b"gpt-2", "native"), (b"phi-2", "llamacpp")])
def test_a_known_architecture_goes_to_llama_cpp_only_for_what_native_lacks(tmp_path, family, backend):
    llama_model = tiny.Builder("llama", block_count=1)
    llama_model.add_ends()
    llama_model.add_attention(0, 2 * tiny.HEAD)
    llama_model.add_feed_forward(0)
    llama_model.fill(["blk.0.attn_norm", "blk.0.ffn_norm"], tiny.WIDTH)
    path = llama_model.write(tmp_path / "llama.gguf")
    path.write_bytes(path.read_bytes().replace(b"gpt-2", family))
    with byheart.load(path, home=tmp_path, threads=1) as loaded:
        assert backend in loaded.fingerprint
        assert loaded.complete("Hi", max_tokens=3, temperature=0).completion_tokens == 3


def test_the_weights_are_freed_with_the_model(models, tmp_path):
    with byheart.load(models["qwen35"], home=tmp_path, threads=1, ctx_size=256, backend="llamacpp") as loaded:
        loaded.complete("Hi", max_tokens=3)
        weights = weakref.ref(loaded._runtime.backend.llama_context.model)
    del loaded
    gc.collect()
    gc.collect()  # a context's finaliser holds the model until it has run
    assert weights() is None
