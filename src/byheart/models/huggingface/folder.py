"""Opening a folder that holds config.json, safetensors and a tokenizer."""

from functools import partial
from pathlib import Path

from byheart.models.checkpoint import Checkpoint
from byheart.models.files import blaming, read_json, safetensors_shards
from byheart.models.huggingface.config import parse_config
from byheart.models.huggingface.layout import to_gguf_layout
from byheart.models.huggingface.metadata import gguf_metadata
from byheart.models.huggingface.quantize import quantize
from byheart.models.huggingface.rope import rope_factors
from byheart.models.huggingface.weights import constant, read_safetensors
from byheart.models.tokenizers.from_folder import describe_folder


def open_folder(folder: Path, quant: str | None) -> Checkpoint:
    config_path = folder / "config.json"
    with blaming(config_path):
        config = parse_config(read_json(config_path))
        metadata = gguf_metadata(config)
        computed = {name: constant(values) for name, values in rope_factors(config).items()}
    with blaming(folder):
        stored = {}
        for shard in safetensors_shards(folder):
            stored.update(read_safetensors(shard))
        weights = to_gguf_layout(stored, config) | computed
        tensors = quantize(weights, quant or "q8_0")
    return Checkpoint(metadata, tensors, partial(describe_folder, folder))
