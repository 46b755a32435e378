"""Write a GGUF file of random weights in a real model's shapes, to time engines without its weights.

python benchmarks/random_model.py NAME FILE.gguf

The weight types are those of llama.cpp's Q4_K_M. The model writes nonsense, so it says nothing about drafts.
"""

import argparse
import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# Where a block keeps its scale. Q4_K's minimum follows it.
SCALE_AT = {Type.Q4_K: 0, Type.Q5_0: 0, Type.Q6_K: 208, Type.Q8_0: 0}
# For rows that are no multiple of 256.
FALLBACKS = {Type.Q4_K: Type.Q5_0, Type.Q6_K: Type.Q8_0}
# A layer adds little to the stream, which so stays particular to its token. A router then uses every expert.
UPDATE = 0.2


class Matrix(NamedTuple):
    shape: tuple[int, ...]
    type: Type


class Model(NamedTuple):
    architecture: str
    vocabulary: int
    metadata: dict[str, Any]
    tensors: dict[str, Matrix | np.ndarray]


def matrix(*shape: int, type_: Type = Type.Q4_K) -> Matrix:
    return Matrix(shape, FALLBACKS.get(type_, type_) if shape[-1] % 256 else type_)


def vector(size: int, value: float = 1) -> np.ndarray:
    return np.full(size, value, np.float32)


def sensitive_type(layer: int, layers: int) -> Type:
    """Values and down projections get six bits in the first and last eighth, and in every third layer."""
    eighth = layers // 8
    return Type.Q4_K if eighth <= layer < 7 * layers // 8 and (layer - eighth) % 3 != 2 else Type.Q6_K


def feed_forward(width: int, hidden: int, down: Type) -> dict[str, Matrix]:
    up = matrix(hidden, width)
    return {"ffn_gate.weight": up, "ffn_up.weight": up, "ffn_down.weight": matrix(width, hidden, type_=down)}


def gemma4(
    *,
    layers: int,
    vocabulary: int,
    width: int,
    hidden: int,
    heads: int,
    kv_heads: tuple[int, int],  # of a window layer, and of a full one
    window: int,
    period: int,
    shared: int = 0,
    per_layer: int = 0,
    experts: int = 0,
    expert_hidden: int = 0,
) -> Model:
    is_full = [(layer + 1) % period == 0 for layer in range(layers)]
    hiddens = [hidden] * (layers - shared) + [2 * hidden] * shared
    metadata = {
        "block_count": layers,
        "embedding_length": width,
        "embedding_length_per_layer_input": per_layer,
        "feed_forward_length": hiddens,
        "final_logit_softcapping": 30.0,
        "attention.head_count": heads,
        "attention.head_count_kv": [kv_heads[full] for full in is_full],
        "attention.shared_kv_layers": shared,
        "attention.sliding_window": window,
        "attention.sliding_window_pattern": [not full for full in is_full],
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        metadata |= {key: 512, f"{key}_swa": 256}
    tensors = {
        "token_embd.weight": matrix(vocabulary, width, type_=Type.Q6_K),
        "output_norm.weight": vector(width),
        "rope_freqs.weight": np.concatenate([vector(64), vector(192, 1e30)]),
    }
    if per_layer:
        tensors["per_layer_token_embd.weight"] = matrix(vocabulary, layers * per_layer, type_=Type.Q6_K)
        tensors["per_layer_model_proj.weight"] = matrix(layers * per_layer, width, type_=Type.BF16)
        tensors["per_layer_proj_norm.weight"] = vector(per_layer)
    if experts:
        metadata |= {"expert_count": experts, "expert_used_count": 8}
        metadata["expert_feed_forward_length"] = expert_hidden

    for layer, full in enumerate(is_full):
        size, sensitive = 512 if full else 256, sensitive_type(layer, layers)
        own = feed_forward(width, hiddens[layer], sensitive) | {
            "attn_norm.weight": vector(width),
            "attn_q.weight": matrix(heads * size, width),
            "attn_q_norm.weight": vector(size, 2 / math.sqrt(size)),
            "attn_output.weight": matrix(width, heads * size),
            "post_attention_norm.weight": vector(width, UPDATE),
            "ffn_norm.weight": vector(width),
            "post_ffw_norm.weight": vector(width, UPDATE),
            "layer_output_scale.weight": vector(1, 0.98),
        }
        if layer < layers - shared:
            own["attn_k.weight"] = matrix(kv_heads[full] * size, width)
            own["attn_k_norm.weight"] = vector(size)
            if not (full and experts):
                own["attn_v.weight"] = matrix(kv_heads[full] * size, width, type_=sensitive)
        if per_layer:
            own["inp_gate.weight"], own["proj.weight"] = matrix(per_layer, width), matrix(width, per_layer)
            own["post_norm.weight"] = vector(width, UPDATE)
        if experts:
            own["ffn_gate_inp.weight"] = matrix(experts, width, type_=Type.F32)
            own["ffn_gate_inp.scale"] = vector(width, math.sqrt(width))
            own["ffn_gate_up_exps.weight"] = matrix(experts, 2 * expert_hidden, width)
            own["ffn_down_exps.weight"] = matrix(experts, width, expert_hidden, type_=sensitive)
            own["ffn_down_exps.scale"] = vector(experts)
            for norm in ("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"):
                own[f"{norm}.weight"] = vector(width)
        tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in own.items()}
    return Model("gemma4", vocabulary, metadata, tensors)


def qwen35_2b() -> Model:
    layers, vocabulary, width, hidden = 24, 248_320, 2048, 6144
    heads, kv_heads, size = 8, 2, 256
    delta_heads, delta_size, taps = 16, 128, 4
    inner = delta_heads * delta_size
    metadata = {
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "full_attention_interval": 4,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": size,
        "attention.value_length": size,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "rope.freq_base": 1e7,
        "ssm.conv_kernel": taps,
        "ssm.state_size": delta_size,
        "ssm.group_count": delta_heads,
        "ssm.time_step_rank": delta_heads,
        "ssm.inner_size": inner,
    }
    tensors = {
        "token_embd.weight": matrix(vocabulary, width, type_=Type.Q6_K),
        "output_norm.weight": vector(width),
    }
    for layer in range(layers):
        sensitive = sensitive_type(layer, layers)
        own = feed_forward(width, hidden, sensitive)
        own |= {"attn_norm.weight": vector(width), "post_attention_norm.weight": vector(width)}
        if (layer + 1) % 4:
            own |= {
                "attn_qkv.weight": matrix(3 * inner, width, type_=sensitive),
                "attn_gate.weight": matrix(inner, width),
                "ssm_conv1d.weight": matrix(3 * inner, taps, type_=Type.F32),
                "ssm_alpha.weight": matrix(delta_heads, width),
                "ssm_beta.weight": matrix(delta_heads, width),
                "ssm_a": vector(delta_heads, -0.1),
                "ssm_dt.bias": vector(delta_heads, 0),
                "ssm_norm.weight": vector(delta_size),
                "ssm_out.weight": matrix(width, inner),
            }
        else:
            own |= {
                "attn_q.weight": matrix(2 * heads * size, width),  # and their gates
                "attn_k.weight": matrix(kv_heads * size, width),
                "attn_v.weight": matrix(kv_heads * size, width, type_=sensitive),
                "attn_q_norm.weight": vector(size),
                "attn_k_norm.weight": vector(size),
                "attn_output.weight": matrix(width, heads * size),
            }
        tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in own.items()}
    return Model("qwen35", vocabulary, metadata, tensors)


# fmt: off
MODELS = {
    "gemma4-e2b": partial(
        gemma4, layers=35, vocabulary=262_144, width=1536, hidden=6144, heads=8, kv_heads=(1, 1), window=512,
        period=5, shared=20, per_layer=256,
    ),
    # A fifth of the layers and of the vocabulary, so that the output head keeps its share of a step.
    "gemma4-26b-a4b-fifth": partial(
        gemma4, layers=6, vocabulary=52_480, width=2816, hidden=2112, heads=16, kv_heads=(8, 2), window=1024,
        period=6, experts=128, expert_hidden=704,
    ),
    "qwen3.5-2b": qwen35_2b,
}
# fmt: on


def random_blocks(random: np.random.Generator, type_: Type, count: int, scale: float) -> np.ndarray:
    size, at = gguf.GGML_QUANT_SIZES[type_][1], SCALE_AT[type_]
    words = random.bit_generator.random_raw(count * size // 8 + 1)
    blocks = words.view(np.uint8)[: count * size].reshape(count, size)
    # Scales of either sign make the weights' mean zero.
    scales = blocks.view(np.float16)[:, at // 2 :]
    signs = random.integers(0, 2, count, np.uint8)
    scales[:, 0] = np.float16([scale, -scale])[signs]
    if type_ == Type.Q4_K:
        scales[:, 1] = np.float16([7.5 * scale, -7.5 * scale])[signs]
    return blocks


def encoded(random: np.random.Generator, tensor: Matrix) -> np.ndarray:
    """Weights whose products are about as large as their inputs."""
    deviation = 1 / math.sqrt(tensor.shape[-1])
    if tensor.type not in SCALE_AT:
        return gguf.quantize(random.standard_normal(tensor.shape, np.float32) * deviation, tensor.type)
    unit = gguf.dequantize(random_blocks(random, tensor.type, 64, 1), tensor.type).std()
    count = math.prod(tensor.shape) // gguf.GGML_QUANT_SIZES[tensor.type][0]
    return random_blocks(random, tensor.type, count, deviation / unit)


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {f"▁{token}": kinds.NORMAL for token in range(len(tokens), size)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * size)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def write(model: Model, path: Path) -> None:
    writer = gguf.GGUFWriter(path, model.architecture)
    for key, value in (model.metadata | {"context_length": 32768}).items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}[type(value)]
        add(f"{model.architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    add_tokenizer(writer, model.vocabulary)
    for name, tensor in model.tensors.items():
        type_ = tensor.type if isinstance(tensor, Matrix) else Type.F32
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, type_))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, type_)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    random = np.random.default_rng(0)
    for tensor in model.tensors.values():
        writer.write_tensor_data(encoded(random, tensor) if isinstance(tensor, Matrix) else tensor)
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    if arguments.file.exists():
        parser.error(f"{arguments.file} exists already")
    write(MODELS[arguments.name](), arguments.file)
