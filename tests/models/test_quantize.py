import hashlib
import math
from collections import Counter

import gguf
import numpy as np
import pytest

from byheart.models.huggingface import _k_quants
from byheart.models.huggingface.quantize import quantize
from byheart.models.huggingface.weights import Weight
from byheart.models.open import open_checkpoint
from byheart.models.resolve import resolve
from tests.models.k_quant_samples import SAMPLES, TYPES, bell_curve, encode


def round_trip(type_, values):
    return gguf.dequantize(encode(type_, values), gguf.GGMLQuantizationType[type_])


def weight_of(values):
    return Weight(values.shape, lambda start, stop: values[start:stop])


@pytest.mark.parametrize(("type_", "llama_cpps"), [("Q4_K", 0.07005), ("Q5_K", 0.03551), ("Q6_K", 0.01730)])
def test_the_error_is_below_that_of_llama_cpps_encoder_on_the_same_values(type_, llama_cpps):
    values = bell_curve(64)
    assert np.linalg.norm(round_trip(type_, values) - values) / np.linalg.norm(values) < llama_cpps


@pytest.mark.parametrize(("type_", "share"), [("Q4_K", 0.09), ("Q5_K", 0.05), ("Q6_K", 0.04)])
@pytest.mark.parametrize("sample", [name for name in SAMPLES if name != "huge"])
def test_every_value_comes_back_near_to_what_it_was(type_, share, sample):
    values = SAMPLES[sample]
    allowed = share * np.abs(values).max(axis=1, keepdims=True) + 2**-24
    assert (np.abs(round_trip(type_, values) - values) <= allowed).all()


@pytest.mark.parametrize("type_", TYPES)
def test_values_that_no_block_can_hold_stay_finite(type_):
    assert np.isfinite(round_trip(type_, SAMPLES["huge"])).all()


def test_the_bytes_never_change():
    """A model's answers, and so users' stored tasks and journals, depend on them."""
    content = b"".join(encode(type_, values).tobytes() for type_ in TYPES for values in SAMPLES.values())
    assert hashlib.sha256(content).hexdigest()[:16] == "489ec2eb9a5764e2"


@pytest.mark.parametrize(
    ("type_", "columns", "size"), [("Q4_K", 128, 72), ("Q4_K", 256, 143), ("Q8_0", 256, 272)]
)
def test_the_encoder_refuses_what_is_not_its_blocks(type_, columns, size):
    with pytest.raises(ValueError, match=r"whole blocks|only Q4_K"):
        _k_quants.encode(type_, np.zeros(columns, np.float32), np.zeros(size, np.uint8))


def test_rows_are_the_same_however_the_reads_are_cut():
    (tensor,) = quantize({"blk.0.attn_q.weight": weight_of(bell_curve(1100))}, "q4_k_m").values()
    pieces = [tensor.read_rows(start, stop) for start, stop in [(0, 1), (1, 1030), (1030, 1100)]]
    assert np.array_equal(np.concatenate(pieces), encode("Q4_K", bell_curve(1100)))


@pytest.mark.parametrize(
    ("quant", "columns", "usual", "wider"),
    [
        ("q4_k_m", 512, "Q4_K", "Q6_K"),
        ("q5_k_m", 512, "Q5_K", "Q6_K"),
        ("q6_k", 512, "Q6_K", "Q6_K"),
        ("q4_k_m", 576, "Q5_0", "Q8_0"),
        ("q5_k_m", 576, "Q5_1", "Q8_0"),
        ("q6_k", 576, "Q8_0", "Q8_0"),
        ("q4_k_m", 40, "F16", "F16"),
    ],
)
def test_the_mix_of_types_is_that_of_llama_cpp(quant, columns, usual, wider):
    parts = ("attn_q", "attn_v", "ffn_down_exps", "ffn_gate_inp")
    names = [
        "token_embd.weight",
        *sorted(f"blk.{layer}.{part}.weight" for layer in range(24) for part in parts),
    ]
    weights = dict.fromkeys(names, weight_of(np.zeros((2, columns), np.float32)))
    types = {name.removesuffix(".weight"): tensor.type for name, tensor in quantize(weights, quant).items()}
    assert types["token_embd"] == wider  # it is the output head too
    for layer in range(24):
        sensitive = wider if layer in (0, 1, 2, 5, 8, 11, 14, 17, 20, 21, 22, 23) else usual
        assert [types[f"blk.{layer}.{part}"] for part in parts] == [usual, sensitive, sensitive, "F32"]


def test_a_real_model_gets_the_types_of_llama_cpps_file(home):
    tensors = open_checkpoint(resolve("smollm2-135m:q4_k_m", home)).tensors.values()
    assert Counter(tensor.type for tensor in tensors) == {
        "F32": 61,
        "Q5_0": 166,
        "Q8_0": 15,
        "Q4_K": 16,
        "Q6_K": 14,
    }


def test_q4_keeps_the_bytes_that_it_was_released_with(home):
    content = hashlib.sha256()
    for name, tensor in sorted(open_checkpoint(resolve("smollm2-135m:q4", home)).tensors.items()):
        content.update(f"{name} {tensor.type}".encode())
        content.update(tensor.read_rows(0, min(4, math.prod(tensor.shape[:-1]))))
    assert content.hexdigest()[:16] == "6faeb28317054a9f"
