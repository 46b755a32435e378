"""From transformers' tensor names and arrangement to GGUF's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from byheart.errors import ModelError
from byheart.models.huggingface import gemma4, gpt_oss, lfm2, qwen35
from byheart.models.huggingface.config import Config
from byheart.models.huggingface.weights import Floats, Weight

_MODEL_PARTS = {"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output"}
_LAYER_PARTS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.qkv_proj": "attn_qkv",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.gate_up_proj": "ffn_up",  # Phi-3's stays fused
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
    "mlp.experts.gate_proj": "ffn_gate_exps",
    "mlp.experts.up_proj": "ffn_up_exps",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps",
    "mlp.experts.down_proj": "ffn_down_exps",
    "block_sparse_moe.router": "ffn_gate_inp",
    "block_sparse_moe.router.layer": "ffn_gate_inp",
    "block_sparse_moe.input_linear": "ffn_gate_up_exps",
    "block_sparse_moe.output_linear": "ffn_down_exps",
    "block_sparse_moe.experts.gate_up_proj": "ffn_gate_up_exps",
    "block_sparse_moe.experts.down_proj": "ffn_down_exps",
}
_GEMMA_LAYER_PARTS = _LAYER_PARTS | {
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
}
_OWN_LAYER_PARTS = {
    "gemma3": _GEMMA_LAYER_PARTS,
    "gemma4": _GEMMA_LAYER_PARTS | gemma4.LAYER_PARTS,
    "gpt-oss": _LAYER_PARTS | gpt_oss.LAYER_PARTS,
}
_OWN_LAYER_PARTS |= dict.fromkeys(("qwen35", "qwen35moe"), _LAYER_PARTS | qwen35.LAYER_PARTS)
_OWN_LAYER_PARTS |= dict.fromkeys(("lfm2", "lfm2moe"), _LAYER_PARTS | lfm2.LAYER_PARTS)

_NAME = re.compile(
    r"(?:model\.|language_model\.)*(?:layers\.(?P<layer>\d+)\.)?(?P<part>.*?)(?P<kind>\.weight|\.bias)?",
    re.DOTALL,
)
_EXPERT_NUMBER = re.compile(r"(?<=\.experts\.)(\d+)\.")
_UNUSED = re.compile(
    r"(?:vision|audio)_tower\.|multi_modal_projector\.|embed_(?:vision|audio)\.|vision_embedder\."
    r"|visual\.|rotary_emb\.inv_freq"
)
# GGUF rotates neighbouring dimensions in these; transformers pairs the two halves of a head.
_ROTATES_NEIGHBOURS = ("llama", "granite", "granitemoe")


def to_gguf_layout(stored: Mapping[str, Weight], config: Config) -> dict[str, Weight]:
    used = {name: weight for name, weight in stored.items() if not _UNUSED.search(name)}
    if config.architecture == "gpt-oss":
        used = gpt_oss.with_usual_experts(used)
    weights: dict[str, Weight] = {}
    for name, weight in _stack_experts(used, config.num_experts).items():
        weights.update(_rearrange(_gguf_name(name, config), weight, config))

    head, embedding = weights.get("output.weight"), weights.get("token_embd.weight")
    if not config.tie_word_embeddings and head is None:
        raise ModelError("lm_head.weight is missing, and tie_word_embeddings is not set")
    # Some tied models store the matrix twice; some fine-tunes untie it and leave the setting on.
    if config.tie_word_embeddings and head and embedding and _look_equal(head, embedding):
        del weights["output.weight"]
    return weights


def _gguf_name(name: str, config: Config) -> str:
    match = _NAME.fullmatch(name)
    assert match  # every group is optional
    if match["layer"] is None:
        prefix, parts = "", _MODEL_PARTS | gemma4.MODEL_PARTS | lfm2.MODEL_PARTS
    elif int(match["layer"]) >= config.num_hidden_layers + config.head_layers:
        raise ModelError(f"tensor {name!r} is beyond num_hidden_layers ({config.num_hidden_layers})")
    else:
        prefix = f"blk.{match['layer']}."
        parts = _OWN_LAYER_PARTS.get(config.architecture, _LAYER_PARTS)
    if match["part"] not in parts:
        raise ModelError(f"tensor {name!r} is no part of a supported {config.model_type} model")
    name = prefix + parts[match["part"]]
    return name if name.endswith((".scale", ".bias")) else name + (match["kind"] or ".weight")


def _rearrange(name: str, weight: Weight, config: Config) -> Iterator[tuple[str, Weight]]:
    if len(weight.shape) == 3 and name.endswith(("conv.weight", "conv1d.weight")):  # [channels][1][taps]
        weight = weight.slice(0, weight.rows)
    if ".ffn_gate_up_exps." in name:
        if len(weight.shape) != 3 or weight.shape[1] % 2:
            raise ModelError(f"{name} cannot have the shape {weight.shape}")
        yield name.replace("gate_up", "gate"), _half_of_each_expert(weight, 0)
        yield name.replace("gate_up", "up"), _half_of_each_expert(weight, 1)
    elif config.architecture in _ROTATES_NEIGHBOURS and (".attn_q." in name or ".attn_k." in name):
        heads = config.num_attention_heads if ".attn_q." in name else config.kv_heads
        if len(weight.shape) > 2 or weight.shape[0] != heads * config.head_size or config.head_size % 2:
            raise ModelError(
                f"{name} has shape {weight.shape}, but config.json has {heads} heads of {config.head_size}"
            )
        yield name, _interleave_halves(weight, config.head_size)
    elif config.architecture == "gemma3" and name.endswith("norm.weight"):
        yield name, Weight(weight.shape, lambda start, stop: weight.read(start, stop) + np.float32(1))
    elif config.architecture in ("qwen35", "qwen35moe"):
        yield qwen35.rearranged(name, weight, config)
    else:
        yield name, weight


def _interleave_halves(weight: Weight, head_size: int) -> Weight:
    """Reorders each head's outputs: 0 1 2 3 4 5 becomes 0 3 1 4 2 5."""
    order = np.arange(weight.shape[0]).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()
    if len(weight.shape) == 1:  # a bias, whose outputs are its columns
        return Weight(weight.shape, lambda start, stop: weight.read(start, stop)[:, order])

    def read(start: int, stop: int) -> Floats:
        first, last = start - start % head_size, stop + -stop % head_size  # whole heads
        return weight.read(first, last)[order[start:stop] - first]

    return Weight(weight.shape, read)


def _stack_experts(stored: Mapping[str, Weight], count: int) -> dict[str, Weight]:
    """Joins experts.0.X, experts.1.X, ... into experts.X, and keeps the rest."""
    weights = {}
    numbered: defaultdict[str, dict[int, Weight]] = defaultdict(dict)
    for name, weight in stored.items():
        if match := _EXPERT_NUMBER.search(name):
            numbered[_EXPERT_NUMBER.sub("", name)][int(match[1])] = weight
        else:
            weights[name] = weight
    for name, experts in numbered.items():
        shapes = {expert.shape for expert in experts.values()}
        if len(experts) != count or max(experts) != count - 1 or len(shapes) > 1:
            raise ModelError(f"{name} needs {count} experts of one shape; {len(experts)} were found")
        weights[name] = _stack([experts[number] for number in range(count)])
    return weights


def _half_of_each_expert(weight: Weight, half: int) -> Weight:
    experts, rows = weight.shape[0], weight.shape[1] // 2
    return _stack([weight.slice((2 * expert + half) * rows, rows) for expert in range(experts)])


def _stack(parts: list[Weight]) -> Weight:
    rows = parts[0].rows

    def read(start: int, stop: int) -> Floats:
        pieces = [
            parts[first // rows].read(max(start - first, 0), min(stop - first, rows))
            for first in range(start - start % rows, stop, rows)
        ]
        return np.concatenate(pieces)

    return Weight((len(parts), *parts[0].shape), read)


def _look_equal(a: Weight, b: Weight) -> bool:
    """Compares a spread of rows: training a head changes all of them."""
    sample = range(0, a.rows, a.rows // 16 + 1)
    return a.shape == b.shape and all(np.array_equal(a.read(n, n + 1), b.read(n, n + 1)) for n in sample)
