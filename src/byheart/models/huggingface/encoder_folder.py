"""Opening a folder that holds a BERT or XLM-R model, under GGUF's names for BERT's tensors."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint
from byheart.models.files import blaming, safetensors_shards
from byheart.models.huggingface.config import read_settings
from byheart.models.huggingface.encoder_config import (
    EncoderConfig,
    has_sigmoid_scores,
    read_pooling,
    read_prompts,
    read_text_settings,
)
from byheart.models.huggingface.quantize import quantize
from byheart.models.huggingface.weights import Weight, read_safetensors
from byheart.models.tokenizers.encoder_from_folder import describe_encoder

_PARTS = {
    "embeddings.word_embeddings": "token_embd",
    "embeddings.position_embeddings": "position_embd",
    "embeddings.token_type_embeddings": "token_types",
    "embeddings.LayerNorm": "token_embd_norm",
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
}
_HEAD_PARTS = {
    "bert": {"pooler.dense": "cls", "classifier": "cls.output"},
    "xlm-roberta": {"classifier.dense": "cls", "classifier.out_proj": "cls.output"},
}
_KINDS = {"weight": "weight", "bias": "bias", "gamma": "weight", "beta": "bias"}  # the first BERTs' names

_NAME = re.compile(
    r"(?:bert\.|roberta\.)?(?:encoder\.layer\.(?P<layer>\d+)\.)?(?P<part>.*)\.(?P<kind>weight|bias|gamma|beta)"
)
# Heads from pretraining, and tables of integers.
_UNUSED = re.compile(r"^(cls|lm_head)\.|\.(position|token_type)_ids$")


def open_encoder_folder(folder: Path, quant: str | None) -> Checkpoint:
    config = read_settings(EncoderConfig, folder / "config.json")
    with blaming(folder):
        text, pooling = read_text_settings(folder), read_pooling(folder, config)
        positions = config.max_position_embeddings - config.first_position
        fields: dict[str, Any] = {
            "block_count": config.num_hidden_layers,
            "context_length": positions,
            "default_context_length": min(positions, text.max_seq_length or positions),
            "embedding_length": config.hidden_size,
            "feed_forward_length": config.intermediate_size,
            "attention.head_count": config.num_attention_heads,
            "attention.layer_norm_epsilon": config.layer_norm_eps,
            "pooling": pooling,
            "sigmoid_scores": pooling == "rank" and has_sigmoid_scores(folder, config),
        }
        tensors = quantize(_read_weights(folder, config, pooling), quant or "f16")
    metadata = {"general.architecture": "bert"} | {f"bert.{key}": value for key, value in fields.items()}
    describe = partial(
        describe_encoder,
        folder,
        vocabulary=config.vocab_size,
        segments=config.type_vocab_size,
        lower_case=text.do_lower_case,
        prompts=read_prompts(folder, pooling),
    )
    return Checkpoint(metadata, tensors, describe)


def _read_weights(folder: Path, config: EncoderConfig, pooling: str) -> dict[str, Weight]:
    parts = _PARTS | (_HEAD_PARTS[config.model_type] if pooling == "rank" else {})
    weights = {}
    for shard in safetensors_shards(folder):
        for name, weight in read_safetensors(shard, skip=_UNUSED).items():
            match = _NAME.fullmatch(name)
            if match and match["part"] in parts:
                prefix = f"blk.{match['layer']}." if match["layer"] else ""
                weights[f"{prefix}{parts[match['part']]}.{_KINDS[match['kind']]}"] = weight
            elif not match or match["part"] != "pooler.dense":  # saved whether or not it is used
                raise ModelError(f"tensor {name!r} is no part of a supported {config.model_type} model")

    if (head := weights.get("cls.output.weight")) and head.rows != 1:
        raise ModelError(f"it has {head.rows} labels, but a model for reranking gives one score")
    if table := weights.get("position_embd.weight"):
        weights["position_embd.weight"] = table.slice(
            config.first_position, table.rows - config.first_position
        )
    return weights
