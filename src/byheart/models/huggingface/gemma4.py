"""What Gemma 4 adds to a config, and to the names of tensors."""

import re
from typing import Any

from byheart.errors import ModelError
from byheart.models.huggingface.config import Config

# With these, a small assistant scores only some of the tokens. byheart scores them all, as llama.cpp does.
TOKEN_CLUSTERS = re.compile(r"^masked_embedding\.")
MODEL_PARTS = {
    "embed_tokens_per_layer": "per_layer_token_embd",
    "per_layer_model_projection": "per_layer_model_proj",
    "per_layer_projection_norm": "per_layer_proj_norm",
    "pre_projection": "nextn.pre_projection",
    "post_projection": "nextn.post_projection",
}
LAYER_PARTS = {
    "layer_scalar": "layer_output_scale",
    "per_layer_input_gate": "inp_gate",
    "per_layer_projection": "proj",
    "post_per_layer_input_norm": "post_norm",
    "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
    "post_feedforward_layernorm_1": "post_ffw_norm_1",
    "post_feedforward_layernorm_2": "post_ffw_norm_2",
    "router.proj": "ffn_gate_inp",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps",
    "experts.down_proj": "ffn_down_exps",
}


def gemma4_metadata(config: Config) -> dict[str, Any]:
    slides = _sliding_layers(config)
    full_heads, full_size = _heads_of_full_layers(config, slides)
    return {
        "attention.head_count_kv": [config.kv_heads if narrow else full_heads for narrow in slides],
        "attention.key_length": full_size,
        "attention.value_length": full_size,
        "attention.key_length_swa": config.head_size,
        "attention.value_length_swa": config.head_size,
        "attention.sliding_window": config.sliding_window,
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": config.num_kv_shared_layers,
        "embedding_length_per_layer_input": config.hidden_size_per_layer_input,
        "rope.freq_base_swa": config.rope_local_base_freq,
    }


def full_head_size(config: Config) -> int:
    return _heads_of_full_layers(config, _sliding_layers(config))[1]


def _sliding_layers(config: Config) -> list[bool]:
    layers = range(1, config.num_hidden_layers + 1)
    slides = [kind == "sliding_attention" for kind in config.layer_types or ()] or [n % 6 > 0 for n in layers]
    if len(slides) != len(layers):
        raise ModelError(f"layer_types must have {len(layers)} entries, one for each layer")
    return [*slides[:-1], False]  # transformers does the same


def _heads_of_full_layers(config: Config, slides: list[bool]) -> tuple[int, int]:
    """Their number of KV heads, and the size of one. Later versions of transformers list them by layer."""
    usual = (config.kv_heads, config.head_size)
    if config.per_layer_config is None:
        heads = config.num_global_key_value_heads if config.attention_k_eq_v else None
        return heads or config.kv_heads, config.global_head_dim
    listed = {
        layer: (own.num_key_value_heads or config.kv_heads, own.head_dim or config.head_size)
        for layer, own in config.per_layer_config.items()
    }
    full = listed.get(len(slides) - 1, usual)
    if any(listed.get(layer, usual) != (usual if narrow else full) for layer, narrow in enumerate(slides)):
        raise ModelError("per_layer_config is supported only where layers of one type have the same heads")
    return full
