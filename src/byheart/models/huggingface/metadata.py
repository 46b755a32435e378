"""A config's values under GGUF's metadata keys."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from byheart.errors import ModelError
from byheart.models.huggingface.config import Config
from byheart.models.huggingface.gemma4 import gemma4_metadata
from byheart.models.huggingface.gpt_oss import gpt_oss_metadata
from byheart.models.huggingface.lfm2 import lfm2_metadata
from byheart.models.huggingface.qwen35 import qwen35_metadata
from byheart.models.huggingface.rope import rope_metadata

_MIXTURES = ("gpt-oss", "granitemoe", "lfm2moe", "olmoe", "qwen35moe", "qwen3moe")


def gguf_metadata(config: Config) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "vocab_size": config.vocab_size,
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.kv_heads,
        "attention.key_length": config.head_size,
        "attention.value_length": config.head_size,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
    }
    fields |= rope_metadata(config)
    if config.architecture in _MIXTURES or config.enable_moe_block:
        fields |= _experts(config)
    if config.architecture in ("granite", "granitemoe"):
        fields |= {
            "attention.scale": config.attention_multiplier,
            "embedding_scale": config.embedding_multiplier,
            "residual_scale": config.residual_multiplier,
            "logit_scale": config.logits_scaling,  # a divisor, despite its name
        }
    if config.architecture == "gemma3":
        fields |= _gemma_attention(config)
    if config.architecture == "gemma4":
        fields |= gemma4_metadata(config)
    if config.architecture == "gpt-oss":
        fields |= gpt_oss_metadata(config)
    if config.architecture in ("qwen35", "qwen35moe"):
        fields |= qwen35_metadata(config)
    if config.architecture in ("lfm2", "lfm2moe"):
        fields |= lfm2_metadata(config)
    if config.final_logit_softcapping:
        fields["final_logit_softcapping"] = config.final_logit_softcapping
    # Qwen's configs carry a sliding_window too, which is not in use.
    if config.model_type in ("mistral", "phi3") and config.sliding_window:
        fields["attention.sliding_window"] = config.sliding_window
    metadata = {"general.architecture": config.architecture} | {
        # Rounded as a GGUF file would round them, so that both forms of a model give the same bits.
        f"{config.architecture}.{key}": float(np.float32(value)) if isinstance(value, float) else value
        for key, value in fields.items()
    }
    if config.backbone_hidden_size:
        return renamed(
            metadata | {"gemma4.embedding_length_out": config.backbone_hidden_size}, "gemma4-assistant"
        )
    return metadata


def renamed(metadata: Mapping[str, Any], architecture: str) -> dict[str, Any]:
    """For an architecture that is made of another's layers."""
    fields = {f"{architecture}.{key.partition('.')[2]}": value for key, value in metadata.items()}
    del fields[f"{architecture}.architecture"]
    return {"general.architecture": architecture} | fields


def _experts(config: Config) -> dict[str, Any]:
    fields = {
        "expert_count": config.num_experts,
        "expert_used_count": config.num_experts_per_tok,
        # These take their softmax over the chosen experts alone, which comes to the same.
        "expert_weights_norm": config.norm_topk_prob or config.architecture in ("granitemoe", "gemma4"),
    }
    if config.moe_intermediate_size:
        fields["expert_feed_forward_length"] = config.moe_intermediate_size
    return fields


def _gemma_attention(config: Config) -> dict[str, Any]:
    period = _global_layer_period(config)
    fields = {
        "attention.scale": 1 / math.sqrt(config.query_pre_attn_scalar),  # IEEE 754 fixes sqrt's bits
        "attention.sliding_window_pattern": period,
        "rope.freq_base_swa": config.rope_local_base_freq,
    }
    if period > 1 and config.sliding_window:
        fields["attention.sliding_window"] = config.sliding_window
    return fields


def _global_layer_period(config: Config) -> int:
    """N, where every Nth layer sees the whole context and the others see a window."""
    if config.layer_types is None:
        return config.sliding_window_pattern
    is_global = [kind == "full_attention" for kind in config.layer_types]
    period = [*is_global, True].index(True) + 1
    if is_global != [(layer + 1) % period == 0 for layer in range(len(is_global))]:
        raise ModelError("layer_types is supported only with full_attention at a regular interval")
    return period
