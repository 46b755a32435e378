"""Small random models of every architecture, saved as transformers saves real ones."""

import copy
import json
import re
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MERGES = [("Ġ", "t"), ("h", "e"), ("i", "n"), ("e", "r"), ("Ġ", "a"), ("o", "n"), ("Ġt", "he"), ("e", "s")]
VOCAB_SIZE = len(SPECIAL_TOKENS) + 256 + len(MERGES)  # odd, so it fills no whole panel of rows

_COMMON = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 128,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "bos_token_id": 0,
    "pad_token_id": 0,
    "eos_token_id": 2,
}
_GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
    "tie_word_embeddings": True,
}
_GEMMA = {
    "model_type": "gemma3_text",
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention"],
    "num_key_value_heads": 1,
    "head_dim": 64,
    "query_pre_attn_scalar": 48,
    "tie_word_embeddings": True,
}
_GEMMA4 = {
    "model_type": "gemma4_text",
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "head_dim": 32,
    "global_head_dim": 64,
    "sliding_window": 11,
    "final_logit_softcapping": 3.0,
    "vocab_size_per_layer_input": VOCAB_SIZE,
    "tie_word_embeddings": True,
}

# Two value heads share each key head, and their size fills no whole strip of the state.
_QWEN35 = {
    "num_hidden_layers": 3,
    "head_dim": 64,
    "linear_key_head_dim": 48,
    "linear_value_head_dim": 48,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 50000.0,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1, "out_hidden_size": 128}


def _rope(rope_type="default", theta=10000.0, **more):
    return {"rope_type": rope_type, "rope_theta": theta, **more}


def _gpt_oss(**yarn):
    return {
        "model_type": "gpt_oss",
        "head_dim": 64,
        "sliding_window": 40,
        "intermediate_size": 96,
        "num_local_experts": 6,
        "num_experts_per_tok": 3,
        "rope_parameters": _rope("yarn", 15000.0, factor=4.0, original_max_position_embeddings=256, **yarn),
        "max_position_embeddings": 1024,
    }


# Windows and trained lengths are short, so that a few dozen tokens show a wrong one.
_CONFIGS = {
    "llama": {"model_type": "llama", "rope_parameters": _rope(theta=50000.0)},
    "llama-bias": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "llama3": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_parameters": _rope(
            "llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=64,
        ),
    },
    "mistral": {"model_type": "mistral", "sliding_window": 11},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True},
    "qwen2-yarn": {
        "model_type": "qwen2",
        "rope_parameters": _rope("yarn", factor=4.0, original_max_position_embeddings=128),
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 64},
    "gemma3": {**_GEMMA, "sliding_window": 512},
    "gemma3-window": {
        **_GEMMA,
        "sliding_window": 11,
        "rope_parameters": {
            "full_attention": _rope("linear", theta=200000.0, factor=8.0),
            "sliding_attention": _rope(theta=5000.0),
        },
    },
    "gemma4": {
        **_GEMMA4,
        "num_key_value_heads": 1,
        "global_head_dim": 512,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 32,
    },
    "gemma4-moe": {
        **_GEMMA4,
        "sliding_window": 70,
        "hidden_size_per_layer_input": 0,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "enable_moe_block": True,
        "num_experts": 6,
        "top_k_experts": 2,
        "moe_intermediate_size": 64,
        "rope_parameters": {
            "full_attention": _rope("proportional", theta=50000.0, partial_rotary_factor=0.5),
            "sliding_attention": _rope(theta=5000.0),
        },
    },
    "gpt-oss": _gpt_oss(truncate=False),
    "gpt-oss-truncated": _gpt_oss(truncate=True),
    "phi3": {"model_type": "phi3", "sliding_window": 19, "original_max_position_embeddings": 512},
    # transformers takes the long factors once a sequence has more than 32 tokens.
    "phi3-longrope": {
        "model_type": "phi3",
        "original_max_position_embeddings": 32,
        "rope_parameters": _rope(
            "longrope",
            partial_rotary_factor=0.75,
            short_factor=[1 + pair / 10 for pair in range(12)],
            long_factor=[1.5 + pair for pair in range(12)],
        ),
    },
    "olmoe": {"model_type": "olmoe", "intermediate_size": 64, "num_experts": 6, "num_experts_per_tok": 2},
    "qwen3moe": {
        "model_type": "qwen3_moe",
        "head_dim": 64,
        "moe_intermediate_size": 96,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "norm_topk_prob": True,
    },
    # As its makers publish it: inside a model that also sees, and with a head.
    "qwen35": {
        "model_type": "qwen3_5",
        "tie_word_embeddings": True,
        "text_config": _COMMON
        | _QWEN35
        | {"layer_types": ["linear_attention"] * 2 + ["full_attention"], "tie_word_embeddings": True},
        "vision_config": _VISION | {"patch_size": 2, "num_position_embeddings": 4},
    },
    "qwen35-moe": {
        "model_type": "qwen3_5_moe_text",
        **_QWEN35,
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        "moe_intermediate_size": 64,
        "shared_expert_intermediate_size": 96,
        "num_experts": 6,
        "num_experts_per_tok": 2,
    },
    "lfm2": {
        "model_type": "lfm2",
        "num_hidden_layers": 3,
        "layer_types": ["conv", "full_attention", "conv"],
        "block_multiple_of": 32,
        "tie_word_embeddings": True,
    },
    "lfm2-bias": {"model_type": "lfm2", "full_attn_idxs": [1], "conv_bias": True, "conv_L_cache": 5},
    "lfm2-moe": {
        "model_type": "lfm2_moe",
        "num_hidden_layers": 3,
        "layer_types": ["conv", "conv", "full_attention"],
        "num_dense_layers": 1,
        "tie_word_embeddings": True,
        "moe_intermediate_size": 64,
        "num_experts": 6,
        "num_experts_per_tok": 2,
    },
    "lfm2-moe-scaled": {
        "model_type": "lfm2_moe",
        "layer_types": ["conv", "full_attention"],
        "num_dense_layers": 0,
        "moe_intermediate_size": 32,
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "norm_topk_prob": False,
        "use_expert_bias": False,
        "routed_scaling_factor": 1.5,
    },
    "granite": {"model_type": "granite", **_GRANITE},
    "granitemoe": {
        "model_type": "granitemoe",
        **_GRANITE,
        "intermediate_size": 64,
        "num_local_experts": 6,
        "num_experts_per_tok": 2,
    },
}
TINY_MODELS = tuple(_CONFIGS)


def make_tiny_model(name, folder, **changes):
    """Saves the model called `name` in `folder` as float32, and returns it."""
    config = AutoConfig.for_model(**copy.deepcopy(_COMMON | _CONFIGS[name] | changes))
    kind = AutoModelForImageTextToText if "vision_config" in _CONFIGS[name] else AutoModelForCausalLM
    model = kind.from_config(config, dtype=torch.float32, attn_implementation="eager")
    if name.startswith("qwen35"):
        model.mtp = _head_of(model)
    _randomise(model)
    model.save_pretrained(folder)
    _save_tokenizer(Path(folder))
    return model.eval()


def make_tiny_assistant(name, folder):
    """The same for an assistant of the Gemma 4 called `name`."""
    unused = {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "enable_moe_block": False}
    own = {"hidden_size": 96, "num_kv_shared_layers": 4, "use_double_wide_mlp": False}
    text = copy.deepcopy(_COMMON | _CONFIGS[name] | unused | own | {"final_logit_softcapping": None})
    clusters = {"use_ordered_embeddings": True, "num_centroids": 3, "centroid_intermediate_top_k": 3}
    config = AutoConfig.for_model("gemma4_assistant", text_config=text, backbone_hidden_size=128, **clusters)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32, attn_implementation="eager")
    _randomise(model)
    model.masked_embedding.token_ordering = torch.arange(VOCAB_SIZE).flip(0)
    model.save_pretrained(folder)
    _save_tokenizer(Path(folder))
    return model.eval()


def save_with_mxfp4_experts(original, folder):
    """A copy of a gpt-oss with random experts as its makers store them. Returns what transformers reads."""
    tensors = load_file(shutil.copytree(original, folder, dirs_exist_ok=True) / "model.safetensors")
    model = AutoModelForCausalLM.from_pretrained(original, attn_implementation="eager")
    generator = torch.Generator().manual_seed(0)
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, columns, rows = tensors.pop(name).shape
        groups = (experts, rows, columns // 32)
        blocks = tensors[f"{name}_blocks"] = torch.randint(256, (*groups, 16), generator=generator).byte()
        scales = tensors[f"{name}_scales"] = torch.randint(120, 123, groups, generator=generator).byte()
        model.get_parameter(name).data = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "mxfp4"}})
    )
    return model


def _head_of(model):
    """transformers ignores Qwen3.5's head, but has all of its parts."""
    decoder = model.get_decoder()
    layer = next(layer for layer in decoder.layers if hasattr(layer, "self_attn"))
    width = decoder.config.hidden_size
    norms = dict.fromkeys(("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"), decoder.norm)
    parts = {"fc": torch.nn.Linear(2 * width, width, bias=False), "layers": torch.nn.ModuleList([layer])}
    return torch.nn.ModuleDict({name: copy.deepcopy(part) for name, part in (parts | norms).items()})


@torch.no_grad()
def _randomise(model):
    """transformers starts norms at one and biases at zero, where leaving one out would not show."""
    generator = torch.Generator().manual_seed(0)
    norm_centre = 0 if model.config.model_type == "gemma3_text" else 1
    is_gemma4 = model.config.model_type.startswith("gemma4")
    for name, scalar in model.named_buffers():
        if name.endswith("layer_scalar"):
            scalar.fill_(torch.randint(48, 80, (), generator=generator) / 64)
        elif name.endswith("expert_bias"):
            scalar.copy_(torch.randint(-16, 16, scalar.shape, generator=generator) / 64)
    for name, parameter in sorted(model.named_parameters()):
        # Integers, because torch's normal samples differ between instruction sets.
        noise = torch.randint(-(2**15), 2**15, parameter.shape, generator=generator) / 2**15
        if name.endswith("A_log"):  # some heads forget within a few tokens, and others remember hundreds
            parameter.copy_(torch.arange(len(noise)) * -2 + noise)
        elif model.config.model_type.startswith("qwen3_5") and "norm" in name:
            parameter.copy_(name.endswith("linear_attn.norm.weight") + noise / 2)
        elif re.search(r"conv(1d)?\.weight$", name):
            parameter.copy_(noise)
        elif is_gemma4 and name.endswith("q_norm.weight"):  # which stands in for the scores' usual scale
            parameter.copy_((1 + noise / 2) / len(noise) ** 0.5)
        elif re.search(r"norm(_\d)?\.weight$|scale$", name):
            parameter.copy_(norm_centre + noise / 2)
        elif name.endswith(("gate_up_proj_bias", "sinks")):  # past the experts' clamp, and the usual scores
            parameter.copy_(noise * 8)
        elif name.endswith("bias"):
            parameter.copy_(noise / 2)
        else:
            parameter.copy_(noise * (3 / 16))  # keeps activations and logits near unit size


def _save_tokenizer(folder):
    pieces = [*SPECIAL_TOKENS, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|endoftext|>", eos_token="<|im_end|>", chat_template=CHATML
    ).save_pretrained(folder)
