import hashlib
import json
import math
import re
import shutil
from functools import cache

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import Gemma3Config

from byheart.errors import ModelError
from byheart.models.open import open_checkpoint
from byheart.models.resolve import resolve
from tests.tiny_models import TINY_MODELS, VOCAB_SIZE, make_tiny_model


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    @cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        return folder, make_tiny_model(name, folder)

    return make


@pytest.fixture
def edited(tiny, tmp_path):
    """A copy of a tiny model with other config values (None removes one), or other tensors."""

    def edit(name, tensors=None, **changes):
        folder = shutil.copytree(tiny(name)[0], tmp_path / "edited")
        config = json.loads((folder / "config.json").read_text()) | changes
        (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not None}))
        if tensors:
            save_file(tensors(load_file(tiny(name)[0] / "model.safetensors")), folder / "model.safetensors")
        return folder

    return edit


def load(folder, quant="f32"):
    return open_checkpoint(resolve(f"{folder}:{quant}", folder / "home"))


def all_bytes(tensor):
    return tensor.read_rows(0, math.prod(tensor.shape[:-1]))


def values(tensor):
    return gguf.dequantize(all_bytes(tensor), gguf.GGMLQuantizationType[tensor.type]).reshape(tensor.shape)


def contents(checkpoint):
    tensors = {name: (t.type, t.shape, all_bytes(t).tobytes()) for name, t in checkpoint.tensors.items()}
    return checkpoint.metadata, tensors


@pytest.mark.parametrize("name", TINY_MODELS)
def test_every_parameter_appears_once_under_a_name_that_gguf_knows(tiny, name):
    folder, model = tiny(name)
    checkpoint = load(folder)
    architectures = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}
    parts = gguf.MODEL_TENSORS[architectures[checkpoint.metadata["general.architecture"]]]
    parts = [*parts, *(part for part in gguf.MODEL_TENSOR if part.name.startswith("ROPE_"))]
    parts += [gguf.MODEL_TENSOR.FFN_GATE_EXP, gguf.MODEL_TENSOR.FFN_UP_EXP]  # where a file may fuse them
    parts += [
        gguf.MODEL_TENSOR.OUTPUT,
        *(part for part in gguf.MODEL_TENSOR if part.name.startswith("NEXTN_")),
    ]
    known = {gguf.TENSOR_NAMES[part].format(bid=layer) for part in parts for layer in range(4)}
    assert {re.sub(r"\.(weight|bias|scale)$", "", name) for name in checkpoint.tensors} <= known
    sizes = [math.prod(t.shape) for name, t in checkpoint.tensors.items() if not name.startswith("rope_")]
    stored = [
        x.numel() for name, x in model.named_buffers() if name.endswith(("layer_scalar", "expert_bias"))
    ]
    stored += [x.numel() for name, x in model.named_parameters() if ".visual." not in name]
    assert sum(sizes) == sum(stored)


@pytest.mark.parametrize("name", ["llama-bias", "granitemoe", "olmoe"])
def test_rows_are_the_same_however_the_reads_are_cut(tiny, name):
    for tensor in load(tiny(name)[0], "q8_0").tensors.values():
        whole = all_bytes(tensor)
        pieces = [tensor.read_rows(start, min(start + 23, len(whole))) for start in range(0, len(whole), 23)]
        assert all(piece.flags.c_contiguous for piece in pieces)
        np.testing.assert_array_equal(np.concatenate(pieces), whole)


@pytest.mark.parametrize("part", ["q", "k"])
@pytest.mark.parametrize("kind", ["weight", "bias"])
def test_llama_rotates_neighbours_and_qwen_halves(tiny, part, kind):
    def both(name):
        folder, model = tiny(name)
        stored = model.state_dict()[f"model.layers.1.self_attn.{part}_proj.{kind}"].numpy()
        return values(load(folder).tensors[f"blk.1.attn_{part}.{kind}"]), stored

    ours, stored = both("llama-bias")
    np.testing.assert_array_equal(ours[32:64:2], stored[32:48])
    np.testing.assert_array_equal(ours[33:64:2], stored[48:64])
    np.testing.assert_array_equal(*both("qwen2"))


@pytest.mark.parametrize("name", ["olmoe", "qwen3moe", "granitemoe", "lfm2-moe"])
def test_experts_are_stacked_from_either_spelling(tiny, edited, name):
    folder, model = tiny(name)
    fused = {key: value.clone() for key, value in model.state_dict().items()}
    (gate_up,) = (value for key, value in fused.items() if "layers.1." in key and "gate_up_proj" in key)
    checkpoint = load(folder)
    gate, up = gate_up.chunk(2, dim=1)
    np.testing.assert_array_equal(values(checkpoint.tensors["blk.1.ffn_gate_exps.weight"]), gate)
    np.testing.assert_array_equal(values(checkpoint.tensors["blk.1.ffn_up_exps.weight"]), up)
    assert contents(load(edited(name, lambda _: fused))) == contents(checkpoint)


def test_gemma_norms_and_windows(tiny):
    folder, model = tiny("gemma3-window")
    checkpoint = load(folder)
    stored = model.model.layers[0].post_attention_layernorm.weight.detach().numpy()
    np.testing.assert_array_equal(values(checkpoint.tensors["blk.0.post_attention_norm.weight"]), stored + 1)
    expected = {
        "attention.sliding_window": 11,
        "attention.sliding_window_pattern": 3,
        "attention.scale": np.float32(48**-0.5),
        "rope.freq_base": 200000,
        "rope.freq_base_swa": 5000,
        "rope.scaling.type": "linear",
        "rope.scaling.factor": 8,
    }
    assert {key: checkpoint.metadata[f"gemma3.{key}"] for key in expected} == expected


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_multimodal_gemma_is_read_as_its_text_half(tiny, edited, prefix):
    def with_vision(tensors):
        text = {name.replace("model.", prefix, 1): value for name, value in tensors.items()}
        return text | {"vision_tower.head.weight": torch.ones(2), "multi_modal_projector.norm": torch.ones(2)}

    folder = edited("gemma3", with_vision)
    Gemma3Config(text_config=tiny("gemma3")[1].config.to_dict()).save_pretrained(folder)
    assert contents(load(folder)) == contents(load(tiny("gemma3")[0]))


def test_llama3_divisors_match_transformers(tiny):
    folder, model = tiny("llama3")
    divisors = values(load(folder).tensors["rope_freqs.weight"])
    assert len(set(divisors)) > 2  # some are blended
    unscaled = 10000.0 ** -(np.arange(16) / 16)
    np.testing.assert_allclose(unscaled / divisors, model.model.rotary_emb.inv_freq, rtol=1e-5)


def test_longrope_matches_transformers(tiny):
    folder, model = tiny("phi3-longrope")
    checkpoint, rotary = load(folder), model.model.rotary_emb
    assert checkpoint.metadata["phi3.rope.dimension_count"] == 24
    assert checkpoint.metadata["phi3.rope.scaling.attn_factor"] == np.float32(rotary.attention_scaling)
    divisors = values(checkpoint.tensors["rope_factors_short.weight"])
    np.testing.assert_allclose(10000.0 ** -(np.arange(12) / 12) / divisors, rotary.inv_freq, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "wrapper"), [("gemma4", "gemma4"), ("gemma4-moe", "gemma4"), ("gemma4-moe", "gemma4_unified")]
)
def test_gemma4_as_its_makers_saved_it(tiny, edited, name, wrapper):
    """With towers for other media, and the full layers' heads in keys of their own."""

    def with_towers(tensors):
        towers = ("vision_tower", "audio_tower", "embed_vision", "embed_audio", "vision_embedder")
        text = {key.replace("model.", "model.language_model.", 1): value for key, value in tensors.items()}
        return text | {f"model.{tower}.layers.0.input_max": torch.ones(()) for tower in towers}

    folder = edited(name, with_towers)
    text = json.loads((folder / "config.json").read_text())
    *_, full = text.pop("per_layer_config").values()
    text |= {
        "model_type": f"{wrapper}_text",
        "global_head_dim": full["head_dim"],
        "num_global_key_value_heads": full.get("num_key_value_heads"),
        "use_bidirectional_attention": "vision",
    }
    (folder / "config.json").write_text(json.dumps({"model_type": wrapper, "text_config": text}))
    assert contents(load(folder)) == contents(load(tiny(name)[0]))


def test_qwen35s_mixture_as_its_makers_saved_it(tiny, edited):
    """Inside a model that also sees. Its own experts are fused, and its head's are not."""
    original, model = tiny("qwen35-moe")
    tensors = {"model.visual.pos_embed.weight": torch.ones(2)}
    for key, value in model.state_dict().items():
        stem, _, part = key.replace("model.", "model.language_model.").rpartition(".")
        if not (key.startswith("mtp.") and stem.endswith("experts")):
            tensors[f"{stem}.{part}"] = value.clone()
            continue
        halves = {"down": value} if part == "down_proj" else {"gate": value[:, :64], "up": value[:, 64:]}
        for name, experts in halves.items():
            tensors |= {f"{stem}.{n}.{name}_proj.weight": each.clone() for n, each in enumerate(experts)}
    folder = edited("qwen35-moe", lambda _: tensors, intermediate_size=None, partial_rotary_factor=None)
    text = json.loads((folder / "config.json").read_text())
    text |= {"attn_output_gate": True, "mlp_only_layers": [], "mtp_use_dedicated_embeddings": False}
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen3_5_moe", "text_config": text}))
    assert contents(load(folder))[1] == contents(load(original))[1]


def test_lfm2s_first_spelling_reads_the_same(tiny, edited):
    config = json.loads((tiny("lfm2")[0] / "config.json").read_text())
    old = {"block_ff_dim": config["intermediate_size"], "full_attn_idxs": [1], "tie_embedding": True}
    old |= {"rope_theta": config["rope_parameters"]["rope_theta"]}
    absent = dict.fromkeys(("intermediate_size", "layer_types", "rope_parameters", "tie_word_embeddings"))
    assert contents(load(edited("lfm2", **old | absent))) == contents(load(tiny("lfm2")[0]))


@pytest.mark.parametrize("name", ["llama", "llama3", "qwen2-yarn", "phi3-longrope", "gemma3-window"])
def test_the_spelling_of_transformers_4_reads_the_same(tiny, edited, name):
    folder, model = tiny(name)
    rope, old = dict(model.config.rope_parameters), {}
    if name == "gemma3-window":
        old = {"rope_local_base_freq": 5000.0, "sliding_window_pattern": 3, "layer_types": None}
        rope = dict(rope["full_attention"])
    old |= {key: rope.pop(key, None) for key in ("rope_theta", "partial_rotary_factor")}
    rope["type"] = rope.pop("rope_type").replace("longrope", "su")
    older = edited(name, rope_parameters=None, rope_scaling=None if name == "llama" else rope, **old)
    assert contents(load(older)) == contents(load(folder))


def test_only_a_window_in_use_is_reported(tiny, edited):
    assert load(tiny("mistral")[0]).metadata["llama.attention.sliding_window"] == 11
    assert "qwen2.attention.sliding_window" not in load(edited("qwen2", sliding_window=32768)).metadata


def test_a_head_that_was_trained_apart_is_kept_despite_the_setting(edited):
    assert "output.weight" in load(edited("llama", tie_word_embeddings=True)).tensors


def test_shards_read_like_one_file(tiny, tmp_path):
    folder, model = tiny("olmoe")
    model.save_pretrained(tmp_path, max_shard_size="300KB")
    assert contents(load(tmp_path)) == contents(load(folder))
    last = max(tmp_path.glob("model-*.safetensors"))
    last.unlink()
    with pytest.raises(ModelError, match=f"{last.name}: this shard is missing"):
        load(tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_widened_exactly(tiny, edited, dtype):
    folder = edited("llama", lambda tensors: {name: value.to(dtype) for name, value in tensors.items()})
    expected = tiny("llama")[1].lm_head.weight.detach().to(dtype).float()
    np.testing.assert_array_equal(values(load(folder).tensors["output.weight"]), expected)


@pytest.mark.parametrize(
    ("quant", "expected"),
    [
        ("q8_0", "Q8_0 Q8_0 Q8_0 Q8_0 F32 F32"),
        ("q4", "Q8_0 Q4_0 Q8_0 Q5_0 F32 F32"),
        ("f16", "F16 F16 F16 F16 F32 F32"),
    ],
)
def test_weight_types_and_their_error(tiny, quant, expected):
    folder, _ = tiny("granitemoe")
    exact, tensors = load(folder).tensors, load(folder, quant).tensors
    parts = ["attn_q", "attn_v", "ffn_down_exps", "ffn_gate_inp", "attn_norm"]
    names = ["token_embd.weight", *(f"blk.0.{part}.weight" for part in parts)]
    assert [tensors[name].type for name in names] == expected.split()
    for name, tensor in tensors.items():
        step = {"Q4_0": 1 / 8, "Q5_0": 1 / 16, "Q8_0": 1 / 127, "F16": 1 / 1024, "F32": 0}[tensor.type]
        np.testing.assert_allclose(values(tensor), values(exact[name]), rtol=0, atol=step * 0.19)


def test_a_width_that_fills_no_whole_block_stays_f16(edited):
    name = "model.layers.0.mlp.down_proj.weight"
    folder = edited("llama", lambda tensors: tensors | {name: torch.ones(128, 40)})
    assert load(folder, "q4").tensors["blk.0.ffn_down.weight"].type == "F16"


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("llama", {"model_type": "mamba"}, "model_type 'mamba' is not supported"),
        ("llama", {"hidden_act": "relu"}, "hidden_act = 'relu' is not supported"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config is not supported"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic"}}, "rope_type cannot be 'dynamic'"),
        ("llama", {"rope_parameters": {"rope_type": "linear"}}, "needs a factor"),
        ("llama", {"rope_parameters": "yarn"}, "rope_parameters must be an object"),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads cannot be 0"),
        ("llama", {"num_key_value_heads": 4}, "attn_k.*4 heads of 32"),
        ("llama", {"num_hidden_layers": 1}, "beyond num_hidden_layers"),
        ("llama", {"hidden_size": None}, "hidden_size is missing"),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("qwen2", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("qwen2", {"rope_parameters": {"rope_type": "yarn", "factor": 2, "beta_fast": 8}}, "beta_fast"),
        ("olmoe", {"clip_qkv": 8.0}, "clip_qkv"),
        ("olmoe", {"num_experts": 7}, "needs 7 experts"),
        ("qwen3moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("granitemoe", {"shared_intermediate_size": 64}, "shared_intermediate_size"),
        ("llama", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gpt-oss", {"swiglu_limit": 9.0}, "swiglu_limit"),
        ("gpt-oss", {"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4", {"per_layer_config": {"1": {"head_dim": 64}}}, "layers of one type have the same heads"),
        ("gemma4", {"per_layer_config": {"3": {"sliding_window": 9}}}, "per_layer_config.3.sliding_window"),
        ("gemma3", {"layer_types": ["full_attention"] + 3 * ["sliding_attention"]}, "regular interval"),
        ("lfm2", {"architectures": ["Lfm2BidirectionalModel"]}, "both directions"),
        ("lfm2", {"layer_types": ["conv", "sliding_attention", "conv"]}, "sliding_attention"),
        ("qwen35-moe", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("qwen35-moe", {"linear_num_value_heads": 6}, "by config.json it should be"),
        ("phi3-longrope", {"head_dim": 64}, "must have 24 values"),
    ],
)
def test_a_config_that_would_run_wrongly_is_refused_by_name(edited, name, changes, cause):
    with pytest.raises(ModelError, match=rf"\A\S*edited\S*: .*{cause}.*\Z"):
        load(edited(name, **changes))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("model.layers.0.mlp.shared_expert.up_proj.weight", torch.ones(2), "shared_expert.* is no part"),
        ("model.norm.weight", torch.ones(128, dtype=torch.int8), "is I8"),
        ("model.norm.weight", torch.full((128,), torch.nan), "holds NaN"),
    ],
)
def test_a_tensor_that_would_run_wrongly_is_refused_by_name(edited, name, value, cause):
    with pytest.raises(ModelError, match=cause):
        contents(load(edited("llama", lambda tensors: tensors | {name: value})))


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.safetensors", lambda data: b"", "empty"),
        ("model.safetensors", lambda data: data[: len(data) // 2], "cut short"),
        ("model.safetensors", lambda data: b"\xff" * 8 + data[8:], "damaged"),
        ("model.safetensors", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("config.json", lambda data: data[:100], "not valid JSON"),
        ("config.json", lambda data: b"[]", "not a JSON object"),
    ],
)
def test_a_damaged_file_is_named(edited, file, damage, cause):
    path = edited("llama") / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=rf"\A\S*{file}: .*{cause}.*\Z"):
        load(path.parent)


def test_a_config_saved_on_windows(edited):
    path = edited("llama") / "config.json"
    path.write_text(path.read_text() + "\r\n", encoding="utf-8-sig")
    assert load(path.parent).metadata["llama.vocab_size"] == VOCAB_SIZE


def test_the_tokenizer_is_described_or_its_absence_reported(edited):
    folder = edited("llama")
    assert "<|im_start|>" in json.dumps(load(folder).describe_tokenizer())
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match=r"edited.*tokenizer\.json"):
        load(folder).describe_tokenizer()


def test_a_real_model_gives_the_bytes_of_the_llama_cpp_converter(smollm2):
    tensors = open_checkpoint(smollm2).tensors
    digest = hashlib.sha256()
    for name in sorted(name for name in tensors if name.startswith("blk.0.")):
        digest.update(all_bytes(tensors[name]))
    assert digest.hexdigest() == "d57fec48ad4732d44ccff04dcf5c32d5cda436847a3de8351ab6ee1e57270cbe"
