import gguf
import numpy as np
import pytest

from byheart.backends.budget import MB
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.native.budget import block_bytes, plan_kv
from byheart.backends.native.shape import Shape
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.runtime.loading import prepare

GB = 1024 * MB


def smollm2_1_7b(context=8192, vocabulary=49152):
    keys = {
        "block_count": 24,
        "embedding_length": 2048,
        "context_length": context,
        "attention.head_count": 32,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    return Shape(
        {"general.architecture": "llama"} | {f"llama.{key}": value for key, value in keys.items()}, vocabulary
    )


def plan(memory, context=8192, **settings):
    shape = smollm2_1_7b(context)
    result = plan_kv(shape, GB, Settings(**settings), memory)
    assert result.blocks * 32 >= result.context
    return result, result.blocks * block_bytes(shape, result.kv_type)


def test_a_large_machine_gives_the_whole_context_in_f16_and_keeps_most_of_its_memory():
    result, size = plan(24 * GB)
    assert (result.kv_type, result.context, result.notes) == ("f16", 8192, ())
    assert size <= 6 * GB


def test_the_budget_follows_a_limit_of_2_gb():
    result, size = plan(2 * GB)
    assert GB + 300 * MB + size <= 2 * GB
    assert result.kv_type == "q8_0"
    assert "q8_0" in result.notes[0]
    assert f"{result.context:,} tokens" in result.notes[1]


def test_a_large_vocabulary_leaves_less_for_kv():
    shape = smollm2_1_7b(vocabulary=262144)
    result = plan_kv(shape, GB, Settings(), 2 * GB)
    measured = 470 * MB  # a busy server with such a vocabulary, beside its weights and KV
    assert GB + measured + result.blocks * block_bytes(shape, result.kv_type) <= 2 * GB


def test_both_backends_know_a_models_vocabulary(smollm2, home, tmp_path):
    assert prepare(smollm2, Settings(home=home)).shape.vocabulary == 49152
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "mamba")
    writer.add_block_count(1)
    writer.add_context_length(8)
    writer.add_tensor("token_embd.weight", np.zeros((262144, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert read_profile(tmp_path / "model.gguf").vocabulary == 262144


def test_a_context_that_fits_stays_in_f16():
    assert plan(2 * GB, ctx_size=2048)[0].kv_type == "f16"


def test_a_long_trained_context_is_cut_before_f16_is_given_up():
    result, _ = plan(6 * GB, context=131072)
    assert result.kv_type == "f16"
    assert 8192 <= result.context < 131072


def test_weights_larger_than_memory_run_with_a_warning():
    result, size = plan(GB)
    assert result.notes[0].startswith("too little memory")
    assert size < GB / 4


def test_a_stated_budget_is_kept():
    assert plan(24 * GB, kv_memory_mb=600, kv_type="f16")[1] == 600 * MB


@pytest.mark.parametrize(
    ("memory", "settings", "message"),
    [
        (2 * GB, {"ctx_size": 8192, "kv_type": "f16"}, "too little memory for a context of 8,192 tokens"),
        (24 * GB, {"ctx_size": 10**9}, "too little memory for a context"),
        (200 * MB, {}, "too little memory"),
        (2 * GB, {"kv_memory_mb": 4000}, "KV_MEMORY_MB is 4,000 MB"),
    ],
)
def test_what_cannot_fit_is_refused(memory, settings, message):
    with pytest.raises(SettingsError, match=message):
        plan(memory, **settings)
