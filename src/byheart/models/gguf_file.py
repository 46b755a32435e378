"""Reading GGUF files. The gguf package's own reader takes seconds on a large vocabulary."""

import math
import mmap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFReader, GGUFValueType
from numpy.typing import NDArray

from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint, Tensor, vocabulary_of
from byheart.models.embedders import known_embedder, pooling_of
from byheart.models.files import WeightsFile, blaming, gguf_shards
from byheart.models.tokenizers.from_gguf import describe_gguf, describe_gguf_embedder

VOCABULARY_KEY = "byheart.vocabulary"  # in an outline; few files state it, so it is read off a tensor

_VERSIONS = (2, 3)  # the same layout; 3 only allows big-endian files
_MAX_AXES = 4
_MAX_NAME_BYTES = 65535
# The smallest entries: an empty name with a one-byte value, or with a single axis.
_MIN_FIELD_BYTES = 13
_MIN_TENSOR_BYTES = 32
_TYPE_NAMES = {encoding.value: encoding.name for encoding in GGMLQuantizationType}
_NUMBER_TYPES = {kind.value: np.dtype(type_) for kind, type_ in GGUFReader.gguf_scalar_to_np.items()}


def open_gguf(path: Path) -> Checkpoint:
    """Opens a file, or all the shards of a split one."""
    files = [WeightsFile(shard) for shard in gguf_shards(path)]
    first = files[0]
    metadata, tensors = _read_header(first)
    for file in files[1:]:
        _, more = _read_header(file)
        if repeated := tensors.keys() & more.keys():
            raise ModelError(f"{file.path}: tensor {min(repeated)!r} is also in an earlier shard")
        tensors |= more
    with blaming(first.path):
        _check_whole(metadata, len(files), len(tensors))
    metadata = {key: value for key, value in metadata.items() if not key.startswith("split.")}
    describe = describe_gguf
    if pooling_of(metadata):
        describe = partial(describe_gguf_embedder, known=known_embedder(metadata))
    return Checkpoint(metadata, tensors, partial(_describe_tokenizer, first, describe))


def read_outline(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The metadata, less the vocabulary, and each tensor's type, which may be one that is unknown here."""
    headers = [read_shard_outline(shard) for shard in gguf_shards(path)]
    metadata = headers[0][0] | {VOCABULARY_KEY: max(fields[VOCABULARY_KEY] for fields, _ in headers)}
    types = {name: type_ for _, more in headers for name, type_ in more.items()}
    with blaming(path):
        _check_whole(metadata, len(headers), len(types))
    return metadata, types


def read_shard_outline(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The same of one file, of which only the header need be there."""
    metadata, entries, _ = _read_entries(WeightsFile(path), _is_outline_key)
    metadata[VOCABULARY_KEY] = vocabulary_of({entry.name: entry for entry in entries})
    return metadata, {entry.name: _TYPE_NAMES.get(entry.type_id, "?") for entry in entries}


def _is_outline_key(key: str) -> bool:
    return _is_model_key(key) or key in ("tokenizer.ggml.model", "tokenizer.ggml.pre")


def _is_model_key(key: str) -> bool:
    return not key.startswith("tokenizer.")


def _is_tokenizer_key(key: str) -> bool:
    return key.startswith("tokenizer.") or key in ("general.name", "general.architecture")


def _describe_tokenizer(
    file: WeightsFile, describe: Callable[[Mapping[str, Any]], Mapping[str, Any]] = describe_gguf
) -> Mapping[str, Any]:
    # A second pass, so that the vocabulary is not held in memory while the weights are read.
    fields, _, _ = _read_entries(file, _is_tokenizer_key)
    with blaming(file.path):
        return describe(fields)


def _check_whole(metadata: dict[str, Any], shards: int, tensors: int) -> None:
    if (expected := metadata.get("split.count") or 1) != shards:
        raise ModelError(
            f"this is one of {expected} shards, but {shards} can be found; "
            "their names must end like -00001-of-00003.gguf"
        )
    if (expected := metadata.get("split.tensors.count", tensors)) != tensors:
        raise ModelError(f"its shards hold {tensors} tensors, not {expected}")
    if not tensors:
        raise ModelError("the file holds no tensors")
    if not isinstance(metadata.get("general.architecture"), str):
        raise ModelError("the file names no architecture (general.architecture)")


@dataclass(frozen=True)
class _TensorEntry:
    name: str
    shape: tuple[int, ...]
    type_id: int
    offset: int  # from the start of the data, which follows the header


class _Cursor:
    """Walks a header. A count is checked against the bytes that are left before it is believed."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.position = 0

    def require(self, length: int) -> None:
        if length > len(self.data) - self.position:
            raise ModelError(
                f"the header runs past the end of the file ({len(self.data):,} bytes); "
                "it is cut short or damaged"
            )

    def advance(self, length: int) -> int:
        self.require(length)
        self.position += length
        return self.position - length

    def integer(self, length: int) -> int:
        return int.from_bytes(self.data[self.advance(length) : self.position], "little")

    def name(self) -> str:
        length = self.integer(8)
        if length > _MAX_NAME_BYTES:
            raise ModelError(f"the header is damaged: a name of {length:,} bytes")
        return self.data[self.advance(length) : self.position].decode(errors="replace")

    def strings(self, count: int, *, keep: bool) -> list[str]:
        self.require(8 * count)
        strings = []
        for _ in range(count):
            start = self.advance(self.integer(8))
            if keep:
                strings.append(self.data[start : self.position].decode(errors="replace"))
        return strings

    def value(self, *, keep: bool) -> Any:
        """The next field's value; or, unless it is to be kept, only steps over it."""
        type_id, count = self.integer(4), 1
        is_array = type_id == GGUFValueType.ARRAY
        if is_array:
            type_id, count = self.integer(4), self.integer(8)
        if type_id == GGUFValueType.STRING:
            values: list[Any] = self.strings(count, keep=keep)
        elif type_id in _NUMBER_TYPES:
            start = self.advance(count * _NUMBER_TYPES[type_id].itemsize)
            values = (
                np.frombuffer(self.data[start : self.position], _NUMBER_TYPES[type_id]).tolist()
                if keep
                else []
            )
        else:
            raise ModelError(f"the header is damaged: a value of type {type_id}")
        if not keep:
            return None
        return values if is_array else values[0]

    def tensor_entry(self) -> _TensorEntry:
        name, axes = self.name(), self.integer(4)
        if not 1 <= axes <= _MAX_AXES:
            raise ModelError(f"the header is damaged: tensor {name[:80]!r} has {axes} axes")
        shape = tuple(self.integer(8) for _ in range(axes))[::-1]  # GGUF lists the columns first
        return _TensorEntry(name, shape, type_id=self.integer(4), offset=self.integer(8))


def _read_entries(
    file: WeightsFile, wanted: Callable[[str], bool]
) -> tuple[dict[str, Any], list[_TensorEntry], int]:
    """The fields, the tensors, and where the header ends."""
    with blaming(file.path), mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_READ) as data:
        cursor = _Cursor(data)
        _check_signature(cursor)
        tensor_count, field_count = cursor.integer(8), cursor.integer(8)
        cursor.require(tensor_count * _MIN_TENSOR_BYTES + field_count * _MIN_FIELD_BYTES)

        fields = {}
        for _ in range(field_count):
            key = cursor.name()
            if (value := cursor.value(keep=wanted(key))) is not None:
                fields[key] = value
        return fields, [cursor.tensor_entry() for _ in range(tensor_count)], cursor.position


def _read_header(file: WeightsFile) -> tuple[dict[str, Any], dict[str, Tensor]]:
    fields, entries, end = _read_entries(file, _is_model_key)
    with blaming(file.path):
        alignment = fields.get("general.alignment", GGUF_DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment <= 0:
            raise ModelError(f"general.alignment must be a positive integer, not {alignment!r}")
        data_start = end + -end % alignment
        tensors = {entry.name: _locate(file, entry, data_start) for entry in entries}
        if len(tensors) < len(entries):
            raise ModelError("the header is damaged: two tensors have the same name")
        return fields, tensors


def _check_signature(cursor: _Cursor) -> None:
    if cursor.data[:4] != b"GGUF":
        raise ModelError(f"not a GGUF file: it starts with {cursor.data[:4]!r}")
    cursor.advance(4)
    version = cursor.integer(4)
    if version >> 24 in _VERSIONS:
        raise ModelError("this GGUF file is big-endian; only little-endian ones are supported")
    if version not in _VERSIONS:
        raise ModelError(f"GGUF version {version} is not supported, only versions 2 and 3")


def _locate(file: WeightsFile, entry: _TensorEntry, data_start: int) -> Tensor:
    if entry.type_id not in GGML_QUANT_SIZES:
        raise ModelError(f"tensor {entry.name!r} has an unknown or retired weight type ({entry.type_id})")
    encoding = GGMLQuantizationType(entry.type_id)
    block_length, block_bytes = GGML_QUANT_SIZES[encoding]
    rows, columns = math.prod(entry.shape[:-1]), entry.shape[-1]
    if not rows or not columns or columns % block_length:
        raise ModelError(f"tensor {entry.name!r} cannot have the shape {entry.shape} as {encoding.name}")
    row_bytes = columns // block_length * block_bytes
    offset = data_start + entry.offset
    if (end := offset + rows * row_bytes) > file.size:
        raise ModelError(
            f"the file is cut short: it has {file.size:,} bytes, and tensor {entry.name!r} ends at {end:,}"
        )

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        count = min(stop, rows) - start
        return file.read(offset + start * row_bytes, count * row_bytes).reshape(count, row_bytes)

    return Tensor(encoding.name, entry.shape, read_rows)
