"""From a Source to its Checkpoint. It is slow to import, and a warm start does without it."""

from functools import partial
from pathlib import Path

from byheart.models.checkpoint import Checkpoint, Source
from byheart.models.files import ENCODER_TYPES, blaming, holds_encoder, read_json, safetensors_shards
from byheart.models.gguf_file import open_gguf
from byheart.models.huggingface.config import parse_config
from byheart.models.huggingface.embedder_folder import as_embedder
from byheart.models.huggingface.encoder_folder import open_encoder_folder
from byheart.models.huggingface.gemma4 import TOKEN_CLUSTERS
from byheart.models.huggingface.layout import to_gguf_layout
from byheart.models.huggingface.metadata import gguf_metadata
from byheart.models.huggingface.quantize import quantize
from byheart.models.huggingface.qwen35 import with_head_as_layer
from byheart.models.huggingface.rope import rope_factors
from byheart.models.huggingface.weights import constant, read_safetensors
from byheart.models.tokenizers.from_folder import describe_folder


def open_checkpoint(source: Source) -> Checkpoint:
    """Reads and checks the headers. Weights are read only when their rows are asked for."""
    if not source.path.is_dir():
        return open_gguf(source.path)
    if not holds_encoder(source.path):
        return open_folder(source.path, source.quant)
    if read_json(source.path / "config.json")["model_type"] in ENCODER_TYPES:
        return open_encoder_folder(source.path, source.quant)
    quant = source.quant or "f16"
    return as_embedder(open_folder(source.path, quant, has_output=False), source.path, quant)


def open_folder(folder: Path, quant: str | None, *, has_output: bool = True) -> Checkpoint:
    """For a folder that holds config.json, safetensors and a tokenizer."""
    config_path = folder / "config.json"
    with blaming(config_path):
        values = read_json(config_path)
        if not has_output and values.get("model_type") == "gemma3_text":
            del values["use_bidirectional_attention"]  # which is what makes it an embedder
        config = parse_config(values)
        computed = {name: constant(values) for name, values in rope_factors(config).items()}
    with blaming(folder):
        stored = {}
        for shard in safetensors_shards(folder):
            stored.update(read_safetensors(shard, skip=TOKEN_CLUSTERS))
        if config.architecture in ("qwen35", "qwen35moe"):
            stored, config = with_head_as_layer(stored, config)
        if not has_output:
            stored.pop("lm_head.weight", None)
            config.tie_word_embeddings = True
        weights = to_gguf_layout(stored, config) | computed
        tensors = quantize(weights, quant or "q8_0")
    with blaming(config_path):
        metadata = gguf_metadata(config)
    return Checkpoint(metadata, tensors, partial(describe_folder, folder))
