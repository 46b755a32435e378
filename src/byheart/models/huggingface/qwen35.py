"""What is particular to Qwen3.5: its DeltaNet's tensors and settings, and its head."""

import re
from collections.abc import Mapping
from decimal import Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byheart.errors import ModelError
from byheart.models.huggingface.config import Config
from byheart.models.huggingface.weights import Floats, Weight, constant

LAYER_PARTS = {
    "post_attention_layernorm": "post_attention_norm",
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.out_proj": "ssm_out",
    "mlp.shared_expert.gate_proj": "ffn_gate_shexp",
    "mlp.shared_expert.up_proj": "ffn_up_shexp",
    "mlp.shared_expert.down_proj": "ffn_down_shexp",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
    "fc": "nextn.eh_proj",
    "pre_fc_norm_embedding": "nextn.enorm",
    "pre_fc_norm_hidden": "nextn.hnorm",
    "norm": "nextn.shared_head_norm",
}
_HEAD = re.compile(r"^(?:model\.)?mtp\.(?:layers\.(\d+)\.)?")
_PRECISE = Context(prec=20)


def with_head_as_layer(stored: Mapping[str, Weight], config: Config) -> tuple[dict[str, Weight], Config]:
    """GGUF has the head as one more layer. Fine-tunes drop it and leave its setting, so tensors decide."""
    depths = {int(match[1]) for name in stored if (match := _HEAD.match(name)) and match[1]}
    has_head, layer = depths == {0}, f"layers.{config.num_hidden_layers}."
    weights = {
        _HEAD.sub(layer, name): weight for name, weight in stored.items() if has_head or not _HEAD.match(name)
    }
    return weights, config.model_copy(update={"head_layers": int(has_head)})


def qwen35_metadata(config: Config) -> dict[str, Any]:
    layers, period = config.num_hidden_layers, config.full_attention_interval
    recurrent = [(layer + 1) % period != 0 for layer in range(layers)]
    if config.layer_types is not None:
        recurrent = [kind == "linear_attention" for kind in config.layer_types]
    if config.linear_num_value_heads % config.linear_num_key_heads:
        raise ModelError("linear_num_value_heads must be a multiple of linear_num_key_heads")
    fields = {
        "block_count": layers + config.head_layers,
        "nextn_predict_layers": config.head_layers,
        "attention.recurrent_layers": recurrent + [False] * config.head_layers,
        "rope.dimension_sections": [*config.rope_parameters.mrope_section, 0, 0, 0, 0][:4],
        "ssm.conv_kernel": config.linear_conv_kernel_dim,
        "ssm.state_size": config.linear_key_head_dim,
        "ssm.group_count": config.linear_num_key_heads,
        "ssm.time_step_rank": config.linear_num_value_heads,
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
    }
    if config.num_experts:
        fields["expert_shared_feed_forward_length"] = config.shared_expert_intermediate_size
    return fields


def rearranged(name: str, weight: Weight, config: Config) -> tuple[str, Weight]:
    """transformers has the value heads that share a key head together. GGUF deals them out in rotation."""
    heads, size = config.linear_num_value_heads, config.linear_value_head_dim
    by_head = np.arange(heads).reshape(config.linear_num_key_heads, -1).T.ravel()
    by_value = (by_head[:, None] * size + np.arange(size)).ravel()
    keys = 2 * config.linear_num_key_heads * config.linear_key_head_dim
    match name.split(".")[-2]:
        case "attn_qkv" | "ssm_conv1d":
            return name, _with_rows(name, weight, np.concatenate([np.arange(keys), keys + by_value]))
        case "attn_gate":
            return name, _with_rows(name, weight, by_value)
        case "ssm_alpha" | "ssm_beta":
            return name, _with_rows(name, weight, by_head)
        case "ssm_out":
            return name, _with_columns(name, weight, by_value)
        case "ssm_dt":
            return name.replace(".weight", ".bias"), _with_columns(name, weight, by_head)
        case "ssm_a":  # through `decimal`, because NumPy's last bit differs between CPUs
            logarithms = np.minimum(_with_columns(name, weight, by_head).read(0, 1)[0], 80).tolist()
            return name.removesuffix(".weight"), constant(
                [-float(_PRECISE.exp(Decimal(x))) for x in logarithms]
            )
        case part if part.endswith("norm") and part != "ssm_norm":  # stored as the difference from 1
            return name, Weight(weight.shape, lambda start, stop: weight.read(start, stop) + np.float32(1))
    return name, weight


def _with_rows(name: str, weight: Weight, order: NDArray[np.intp]) -> Weight:
    _check_size(name, weight.rows, order)

    def read(start: int, stop: int) -> Floats:
        rows = order[start:stop]
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return np.concatenate([weight.read(int(run[0]), int(run[-1]) + 1) for run in runs])

    return Weight(weight.shape, read)


def _with_columns(name: str, weight: Weight, order: NDArray[np.intp]) -> Weight:
    _check_size(name, weight.shape[-1], order)
    return Weight(weight.shape, lambda start, stop: weight.read(start, stop)[:, order])


def _check_size(name: str, size: int, order: NDArray[np.intp]) -> None:
    if size != len(order):
        raise ModelError(f"{name} has a size of {size}, but by config.json it should be {len(order)}")
