"""A model's hyperparameters, checked as they are read from its metadata."""

import math
from collections.abc import Mapping
from typing import Any

from byheart.backends.budget import MAX_CONTEXT
from byheart.backends.native import _core
from byheart.errors import ModelError
from byheart.models.embedders import pooling_of


class Shape:
    def __init__(self, metadata: Mapping[str, Any], vocabulary: int = 0) -> None:
        self.vocabulary = vocabulary
        self.architecture = str(metadata.get("general.architecture"))
        self.pooling = pooling_of(metadata)
        self.is_encoder = self.pooling is not None
        self.is_assistant = self.architecture.endswith("-assistant")
        self._metadata = metadata
        blocks = self.count("block_count", most=1024)
        # A head in the model's file comes after its layers, and is counted with them.
        self.head_layers = self.count("nextn_predict_layers", 0, least=0) % blocks
        self.layers = blocks - self.head_layers
        self.width = self.count("embedding_length")
        self.trained_context = self.count("context_length", most=MAX_CONTEXT)
        self.heads = self.count("attention.head_count", most=1024)
        self.kv_heads_by_layer = self.counts("attention.head_count_kv", self.heads, least=0)  # 0: recurrent
        self.kv_heads = self._whole("attention.head_count_kv", max(self.kv_heads_by_layer), 1, 2**20)
        self.head_size = self.count(
            "attention.key_length", self.width // self.heads, most=_core.MAX_HEAD_SIZE
        )
        norm = "layer_norm" if self.architecture == "bert" else "layer_norm_rms"
        self.epsilon = self.number(f"attention.{norm}_epsilon")
        self.experts = self.count("expert_count", 0, least=0)
        self.window = self.count("attention.sliding_window", 0, least=0, most=2**32)
        if uneven := [heads for heads in self.kv_heads_by_layer if heads and self.heads % heads]:
            raise ModelError(f"its {self.heads} heads cannot share {uneven[0]} KV heads evenly")
        if self.count("attention.value_length", self.head_size) != self.head_size:
            raise ModelError("its keys and values differ in size, which is not supported")

    def is_in_head(self, tensor: str) -> bool:
        layers = range(self.layers, self.layers + self.head_layers)
        return tensor.startswith(tuple(f"blk.{layer}." for layer in layers))

    def get(self, key: str, default: Any = None) -> Any:
        return self._metadata.get(f"{self.architecture}.{key}", default)

    def count(self, key: str, default: int | None = None, *, least: int = 1, most: int = 2**20) -> int:
        return self._whole(key, self.get(key, default), least, most)

    def counts(self, key: str, default: int, *, least: int = 1) -> list[int]:
        """For each layer. The metadata gives one for them all, or a list."""
        value = self.get(key, default)
        values = value if isinstance(value, list) and len(value) == self.layers else [value] * self.layers
        return [self._whole(key, each, least, 2**20) for each in values]

    def sliding_layers(self, period: int) -> list[bool]:
        """The pattern is a flag for each layer, or the period after which a layer sees everything."""
        pattern = self.get("attention.sliding_window_pattern")
        if isinstance(pattern, list) and len(pattern) == self.layers:
            return list(map(bool, pattern))
        period = self.count("attention.sliding_window_pattern", period)
        return [(layer + 1) % period != 0 for layer in range(self.layers)]

    def number(self, key: str, default: float | None = None) -> float:
        """A positive number. Converters write 0 for one that is not set, so that means the default."""
        value = self.get(key)
        if not value and default is not None:
            return default
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise self._refusal(key, value, "a positive number")
        return float(value)

    def _whole(self, key: str, value: object, least: int, most: int) -> int:
        if not isinstance(value, int) or not least <= value <= most:
            raise self._refusal(key, value, f"a whole number from {least} to {most}")
        return value

    def _refusal(self, key: str, value: object, wanted: str) -> ModelError:
        name = f"{self.architecture}.{key}"
        if value is None:
            return ModelError(f"its metadata lacks {name}")
        return ModelError(f"its {name} is {value!r:.40}, but must be {wanted}")
