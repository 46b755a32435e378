"""A model's files, seen the same way whether they are GGUF or safetensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Source:
    """Where a model is on this machine. Making one reads no weights."""

    name: str  # what users see: a catalog name, a repository or a file's stem
    path: Path  # a .gguf file (the first, if split) or a safetensors folder
    files: tuple[Path, ...]  # every file that opening it reads
    quant: str | None = None  # what safetensors are quantised to, such as "q8_0" or "q4_k_m"


@dataclass(frozen=True)
class Tensor:
    """A tensor in one of GGUF's encodings, read a few rows at a time to keep memory flat."""

    type: str  # "F32", "Q4_K", ...
    shape: tuple[int, ...]  # (columns,), (rows, columns) or (experts, rows, columns)
    # Rows start to stop, counted over all leading axes, as C-contiguous bytes.
    read_rows: Callable[[int, int], NDArray[np.uint8]]


@dataclass(frozen=True)
class Checkpoint:
    """Metadata and tensors under GGUF's names and conventions."""

    metadata: Mapping[str, Any]  # plain JSON values; nothing under "tokenizer."
    tensors: Mapping[str, Tensor]
    # Plain JSON values for `Tokenizer`; a call, because building them takes a moment.
    describe_tokenizer: Callable[[], Mapping[str, Any]]


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


def vocabulary_of(tensors: Mapping[str, _Shaped]) -> int:
    """How many tokens have an embedding; 0 if these tensors do not say."""
    embeddings = tensors.get("token_embd.weight")
    return embeddings.shape[0] if embeddings and embeddings.shape else 0
