"""What a list of models says about one's weights."""

import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from byheart.backends.llamacpp.files import content_hash
from byheart.backends.native.packed import PackedModel
from byheart.models.checkpoint import Source
from byheart.models.files import gguf_shards


class Weights(NamedTuple):
    architecture: str = ""
    parameters: int = 0  # 0 where llama.cpp alone reads the tensors
    width: int = 0
    quant: str = ""  # the type that most tensors have
    size: int = 0
    content: str = ""  # a hash
    modified: float = 0


def describe_weights(source: Source, prepared: PackedModel | Path, packed_folder: Path) -> Weights:
    modified = source.files[0].stat().st_mtime
    if isinstance(prepared, PackedModel):
        tensors = prepared.tensors.values()
        return Weights(
            prepared.shape.architecture,
            sum(math.prod(tensor.shape) for tensor in tensors),
            prepared.shape.width,
            _commonest([tensor.type for tensor in tensors]),
            sum(tensor.end - tensor.start for tensor in tensors),
            prepared.content,
            modified,
        )
    from byheart.models.gguf_file import read_outline  # slow to import

    metadata, types = read_outline(prepared)
    architecture, files = metadata["general.architecture"], gguf_shards(prepared)
    return Weights(
        architecture,
        0,
        metadata.get(f"{architecture}.embedding_length", 0),
        _commonest(list(types.values())),
        sum(file.stat().st_size for file in files),
        content_hash(files, packed_folder),
        modified,
    )


def _commonest(types: list[str]) -> str:
    """Norms and biases are F32 in every model."""
    counts = Counter(type_ for type_ in types if type_ != "F32")
    return max(counts, key=counts.__getitem__, default="F32")
