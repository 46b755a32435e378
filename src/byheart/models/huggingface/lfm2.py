"""What is particular to LFM2: its tensors' names, and its settings."""

from typing import Any

from byheart.models.huggingface.config import Config

MODEL_PARTS = {"embedding_norm": "token_embd_norm"}
LAYER_PARTS = {
    "operator_norm": "attn_norm",
    "conv.in_proj": "shortconv.in_proj",
    "conv.conv": "shortconv.conv",
    "conv.out_proj": "shortconv.out_proj",
    "self_attn.q_layernorm": "attn_q_norm",
    "self_attn.k_layernorm": "attn_k_norm",
    "self_attn.out_proj": "attn_output",
    "ffn_norm": "ffn_norm",
    "feed_forward.w1": "ffn_gate",
    "feed_forward.w3": "ffn_up",
    "feed_forward.w2": "ffn_down",
    "feed_forward.gate": "ffn_gate_inp",
    "feed_forward.expert_bias": "exp_probs_b.bias",
    "feed_forward.experts.w1": "ffn_gate_exps",
    "feed_forward.experts.w3": "ffn_up_exps",
    "feed_forward.experts.w2": "ffn_down_exps",
    "feed_forward.experts.gate_up_proj": "ffn_gate_up_exps",
    "feed_forward.experts.down_proj": "ffn_down_exps",
}
_SIGMOID = 2  # GGUF's number for that kind of routing


def lfm2_metadata(config: Config) -> dict[str, Any]:
    layers = range(config.num_hidden_layers)
    attending = layers if config.full_attn_idxs is None else config.full_attn_idxs
    if config.layer_types is not None:
        attending = [layer for layer, kind in enumerate(config.layer_types) if kind != "conv"]
    fields = {
        "attention.head_count_kv": [config.kv_heads * (layer in attending) for layer in layers],
        "shortconv.l_cache": config.conv_l_cache,
    }
    if not config.num_experts:
        return fields | {"feed_forward_length": _feed_forward_length(config)}
    return fields | {
        "leading_dense_block_count": config.num_dense_layers,
        "expert_gating_func": _SIGMOID,
        "expert_weights_scale": config.routed_scaling_factor,
    }


def _feed_forward_length(config: Config) -> int:
    """The config may give the length of an ungated MLP of the same size."""
    if not config.block_auto_adjust_ff_dim:
        return config.intermediate_size
    length = 2 * config.intermediate_size // 3
    if config.block_ffn_dim_multiplier is None:
        return length
    length = int(config.block_ffn_dim_multiplier * length)
    return length + -length % config.block_multiple_of
