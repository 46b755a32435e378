"""Each architecture against transformers, on small random models."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from byheart.backends.native.architectures import ARCHITECTURES
from tests import tiny_models
from tests.backends.helpers import KV_TYPES, load, pack, relative_error, some_tokens, step

TOKENS = some_tokens(300)  # attention is merged in spans of 256
# With float32 weights the only error to speak of is from rounding keys and values, and it grows with
# the rounding's step. Random weights suffer from it far more than trained ones.
MEAN_ERRORS = {"f16": 0.001, "q8_0": 0.018, "q4_0": 0.29}
WORST_ERROR = 0.007  # with f16


def errors_by_position(backend, reference, tokens=TOKENS):
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0].numpy()
    found = step(backend, (backend.create(), tokens, len(tokens)))
    return np.array([relative_error(*rows) for rows in zip(found, expected, strict=True)])


def test_every_architecture_has_a_tiny_model(tiny):
    covered = {pack(tiny(name)[0], "f32").shape.architecture for name in tiny_models.TINY_MODELS}
    assert covered == ARCHITECTURES.keys()


def assert_matches(model, reference):
    errors = errors_by_position(load(model, kv_type="f16"), reference)
    assert np.median(errors) < MEAN_ERRORS["f16"]
    # Where two experts all but tie, rounding may pick the other one.
    ties = 3 if model.shape.experts else 0
    assert np.sum(errors > WORST_ERROR) <= ties


@pytest.mark.parametrize("name", tiny_models.TINY_MODELS)
def test_logits_match_transformers(tiny, name):
    folder, reference = tiny(name)
    assert_matches(pack(folder, "f32"), reference)


@pytest.mark.parametrize("kv_type", KV_TYPES)
@pytest.mark.parametrize("head_size", [20, 80, 128, 512])
def test_each_kv_type_holds_any_head_size(tmp_path, monkeypatch, head_size, kv_type):
    # A window that reaches from one span into the one before, and three queries for each key.
    config = {"head_dim": head_size, "num_attention_heads": 6, "sliding_window": 100}
    monkeypatch.setitem(tiny_models._CONFIGS, "mistral", {"model_type": "mistral", **config})
    reference = tiny_models.make_tiny_model("mistral", tmp_path)
    errors = errors_by_position(load(pack(tmp_path, "f32"), kv_type=kv_type), reference)
    assert errors.mean() < MEAN_ERRORS[kv_type]


def test_unused_keys_and_values_of_layers_that_share_kv_are_passed_over(tiny, tmp_path):
    """Gemma 4's makers left them in its files."""
    folder, reference = tiny("gemma4")
    tensors = load_file(shutil.copytree(folder, tmp_path / "copy") / "model.safetensors")
    for part in ("k_proj", "v_proj", "k_norm"):
        name = f"model.layers.{{}}.self_attn.{part}.weight"
        tensors[name.format(2)] = -tensors[name.format(0)]
    save_file(tensors, tmp_path / "copy" / "model.safetensors")
    assert_matches(pack(tmp_path / "copy", "f32"), reference)


def test_longrope_takes_its_long_factors_only_for_a_long_context(tiny):
    folder, reference = tiny("phi3-longrope")
    original = reference.config.original_max_position_embeddings
    model = pack(folder, "f32")
    short, long = (load(model, ctx_size=size, kv_type="f16") for size in (original, original + 1))
    for backend in (short, long):
        assert errors_by_position(backend, reference, TOKENS[: backend.context]).max() < WORST_ERROR
    assert short.fingerprint != long.fingerprint
