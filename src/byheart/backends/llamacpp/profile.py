"""What a GGUF's header says about the memory that llama.cpp will need. It does not load llama.cpp."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from byheart.errors import ModelError
from byheart.models.files import gguf_shards

_BYTES_PER_VALUE = {"f16": 2.0, "q8_0": 34 / 32, "q4_0": 18 / 32}
_MOST_LAYERS = 4096
# llama.cpp ends the process if it is asked for the head of an architecture that it has no graph for.
_RUNS_HEAD = frozenset(
    {
        *("bailingmoe3", "cohere2moe", "deepseek2", "deepseek32", "glm-dsa", "glm4moe", "hy_v3", "mimo2"),
        *("nemotron_h_moe", "qwen35", "qwen35moe", "qwen3next", "step35"),
    }
)
# Likewise if it is asked to copy a part of a sequence in one of these.
_INDIVISIBLE = frozenset({"deepseek4", "deepseek41"})


@dataclass(frozen=True)
class Profile:
    architecture: str
    layers: int
    trained_context: int
    weight_bytes: int
    kv_values: int  # for each token
    state_bytes: int  # of one sequence's recurrent state; 0 if there is none
    has_head: bool  # for multi-token prediction
    vocabulary: int = 0

    @property
    def is_assistant(self) -> bool:
        """A head in a file of its own, which reads the KV of the model that it drafts for."""
        return self.architecture.endswith("-assistant")

    @property
    def is_divisible(self) -> bool:
        return self.architecture not in _INDIVISIBLE

    def token_bytes(self, kv_type: str) -> int:
        return round(self.kv_values * _BYTES_PER_VALUE[kv_type])


def read_profile(path: Path) -> Profile:
    from byheart.models.gguf_file import VOCABULARY_KEY, read_outline  # slow to import

    metadata, tensors = read_outline(path)
    architecture = metadata["general.architecture"]
    sizes = _Sizes(path, metadata, architecture)
    layers, head_layers = sizes.get("block_count"), sizes.get("nextn_predict_layers")
    if not 0 < layers <= _MOST_LAYERS or not sizes.get("context_length"):
        raise ModelError(
            f"cannot run {path}: its header describes no language model (architecture {architecture!r:.40})"
        )
    recurrent = [layer for layer in range(layers) if _is_recurrent(layer, tensors)]
    with_kv = set(range(layers - sizes.get("attention.shared_kv_layers"))).difference(recurrent)
    with_kv.update(layer for layer in recurrent if f"blk.{layer}.attn_k.weight" in tensors)
    head = f"blk.{layers - head_layers}.nextn.eh_proj.weight"
    return Profile(
        architecture=architecture,
        layers=layers,
        trained_context=sizes.get("context_length"),
        weight_bytes=sum(shard.stat().st_size for shard in gguf_shards(path)),
        kv_values=sum(map(sizes.kv_values, with_kv)),
        state_bytes=4 * len(recurrent) * sizes.state_values(),
        has_head=architecture in _RUNS_HEAD and head in tensors,
        vocabulary=metadata[VOCABULARY_KEY],
    )


def _is_recurrent(layer: int, tensors: Mapping[str, str]) -> bool:
    names = ("ssm_conv1d", "ssm_conv1d_q", "shortconv.conv", "time_mix_key")
    return any(f"blk.{layer}.{name}.weight" in tensors for name in names)


class _Sizes:
    def __init__(self, path: Path, metadata: Mapping[str, Any], architecture: str) -> None:
        self._path, self._metadata, self._architecture = path, metadata, architecture

    def get(self, key: str, layer: int = 0) -> int:
        """0 where the file does not say. A size may differ by layer."""
        value = self._metadata.get(f"{self._architecture}.{key}", 0)
        if isinstance(value, list):
            value = value[layer] if layer < len(value) else 0
        if not isinstance(value, int) or value < 0:
            raise ModelError(f"cannot run {self._path}: its {key} cannot be {value!r:.40}")
        return value

    def kv_values(self, layer: int) -> int:
        if rank := self.get("attention.kv_lora_rank"):  # latent attention keeps no values
            return rank + self.get("rope.dimension_count")
        heads = self.get("attention.head_count", layer)
        is_stated = f"{self._architecture}.attention.head_count_kv" in self._metadata
        kv_heads = self.get("attention.head_count_kv", layer) if is_stated else heads
        usual = self.get("embedding_length") // max(1, heads)
        is_windowed = self.get("attention.sliding_window_pattern", layer) is True
        return kv_heads * sum(
            (is_windowed and self.get(f"attention.{half}_length_swa"))
            or self.get(f"attention.{half}_length")
            or usual
            for half in ("key", "value")
        )

    def state_values(self) -> int:
        width, past = self.get("embedding_length"), max(0, self.get("ssm.conv_kernel") - 1)
        if size := self.get("wkv.head_size"):
            return width * (size + 2)
        if size := self.get("shortconv.l_cache"):
            return width * (size - 1)
        if size := self.get("kda.head_dim"):
            return self.get("attention.head_count") * size * (size + 3 * past)
        inner, size = self.get("ssm.inner_size"), self.get("ssm.state_size")
        return inner * size + past * (inner + 2 * self.get("ssm.group_count") * size)
