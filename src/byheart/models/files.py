"""Which files make up a model, and reading them so that each error names its file."""

import json
import os
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byheart.errors import ModelError

# What safetensors can be quantised to, and about how many bits a weight then takes.
SAFETENSORS_QUANTS = {"q8_0": 8.5, "q6_k": 6.6, "q5_k_m": 5.8, "q4_k_m": 5, "q4": 6, "f16": 16, "f32": 32}
SAFETENSORS_INDEX = "model.safetensors.index.json"
POOLING_FILE = "1_Pooling/config.json"
DENSE_FOLDERS = ("2_Dense", "3_Dense")
ENCODER_TYPES = ("bert", "xlm-roberta")  # as config.json's model_type
_EMBEDDER_TYPES = ("qwen3",)  # language models, unless they come with a pooling
# What a safetensors folder may hold, besides weights, that changes how the model runs.
SETTINGS_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    SAFETENSORS_INDEX,
    # sentence-transformers'
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    POOLING_FILE,
    *(f"{folder}/{file}" for folder in DENSE_FOLDERS for file in ("config.json", "model.safetensors")),
)

_SHARD_SUFFIX = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")


def shard_names(name: str) -> list[str]:
    """Every shard of the split GGUF that `name` belongs to, in order; else `name` alone."""
    match = _SHARD_SUFFIX.search(name)
    count = int(match[1]) if match else 0
    return [_SHARD_SUFFIX.sub(f"-{n + 1:05}-of-{count:05}", name) for n in range(count)] or [name]


def shard_stem(name: str) -> str:
    """What the names of a GGUF's shards have in common."""
    return Path(_SHARD_SUFFIX.sub("", name)).name.removesuffix(".gguf")


def gguf_shards(path: Path) -> list[Path]:
    shards = [path.with_name(name) for name in shard_names(path.name)]
    for shard in shards:
        if len(shards) > 1 and not shard.exists():
            raise ModelError(f"{shard}: this shard is missing; all {len(shards)} must be in one folder")
    return shards


def safetensors_shards(folder: Path) -> list[Path]:
    single, index = folder / "model.safetensors", folder / SAFETENSORS_INDEX
    if single.exists():
        return [single]
    if not index.exists():
        raise ModelError(f"{folder}: no model.safetensors or {SAFETENSORS_INDEX} in this folder")
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise ModelError(f"{index}: it has no weight_map")
    shards = []
    for name in sorted(set(map(str, weight_map.values()))):
        if Path(name).name != name:
            raise ModelError(f"{index}: the shard {name!r} is outside the folder")
        if not (folder / name).exists():
            raise ModelError(f"{folder / name}: this shard is missing")
        shards.append(folder / name)
    return shards


def holds_encoder(folder: Path) -> bool:
    try:
        config = read_json(folder / "config.json")
    except ModelError:
        return False  # opening the model says what is wrong
    if (model_type := config.get("model_type")) == "gemma3_text":
        return config.get("use_bidirectional_attention") is True  # EmbeddingGemma
    return model_type in ENCODER_TYPES or (
        model_type in _EMBEDDER_TYPES and (folder / POOLING_FILE).is_file()
    )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Puts `path` in front of a ModelError, and makes one of an OSError."""
    try:
        yield
    except ModelError as error:
        if str(error).startswith(str(path)):
            raise
        raise ModelError(f"{path}: {error}") from None
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from error


def read_json(path: Path) -> dict[str, Any]:
    value = read_json_value(path)
    if not isinstance(value, dict):
        raise ModelError(f"{path}: not a JSON object")
    return value


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def read_json_value(path: Path) -> object:
    with blaming(path):
        try:
            return json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise ModelError(f"not valid JSON: {error}") from None


def read_text(path: Path) -> str:
    with blaming(path):
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise ModelError(f"not UTF-8 text: {error}") from None


class WeightsFile:
    """An open file of tensors. Reads are copies, so pages already read do not count as our memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blaming(path):
            self.descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self.descriptor)
            self.size = os.fstat(self.descriptor).st_size
            _refuse_stand_in(os.pread(self.descriptor, 64, 0))

    def read(self, offset: int, length: int) -> NDArray[np.uint8]:
        data = np.empty(length, np.uint8)
        done = 0
        with blaming(self.path):
            while done < length:  # Linux reads at most 2 GB a call
                count = os.preadv(self.descriptor, [data[done:].data], offset + done)
                if count == 0:
                    raise ModelError("the file was cut short while it was being read")
                done += count
        return data


def _refuse_stand_in(start: bytes) -> None:
    """Names what failed downloads leave in place of weights."""
    if not start:
        raise ModelError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError("this is a Git LFS pointer, not the weights; run `git lfs pull`")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise ModelError("this is a web page, not the weights; download the file itself")
