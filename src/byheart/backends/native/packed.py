"""A model in the kernels' layout: one file, mapped as it is.

    tensors, each at a multiple of 64 bytes | tokenizer, JSON | manifest, JSON | trailer

The file is made again whenever it cannot be trusted, so no older version needs to be read.
"""

import contextlib
import ctypes
import json
import logging
import mmap
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from blake3 import blake3

from byheart.backends.native import _core
from byheart.backends.native.shape import Shape
from byheart.models.checkpoint import Source, vocabulary_of

log = logging.getLogger(__name__)

# Raise the version with any change to this layout, the panels, an import or a tokenizer's description.
MAGIC = b"byheart packed 2"
TRAILER = struct.Struct("<Q32s16s")  # the manifest's length, its BLAKE3 hash, MAGIC
ALIGNMENT = 64
# Gemma 4's embeddings for each layer. They come last, and only the rows of the tokens in use are read.
SPARSE_TABLE = "per_layer_token_embd.weight"


class Placed(NamedTuple):
    type: str
    shape: tuple[int, ...]
    start: int
    end: int


class Manifest(TypedDict):
    source: list[Any]  # its signature
    modified: int  # the file's time is set to this, so that a later write to it shows
    content: str  # a hash of the metadata and the weights
    metadata: dict[str, Any]
    sampling: dict[str, Any]  # GGUF's general.sampling.* fields
    tensors: dict[str, Placed]
    tokenizer: tuple[int, int]  # start, end


class UnusableError(Exception):
    """The file is absent, damaged, or of another version."""


def signature(source: Source) -> list[Any]:
    """Changes when a file is written or replaced, even by one of the same size and date."""
    files = [(str(file.resolve()), file.stat()) for file in source.files]
    return [[name, status.st_size, status.st_mtime_ns, status.st_ctime_ns] for name, status in files]


class PackedModel:
    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                modified = os.fstat(file.fileno()).st_mtime
            length, digest, magic = TRAILER.unpack(self._map[-TRAILER.size :])
        except (OSError, ValueError, struct.error) as error:
            raise UnusableError from error
        if magic != MAGIC:
            raise UnusableError
        text = self._map[-TRAILER.size - length : -TRAILER.size]
        if blake3(text).digest() != digest:
            raise UnusableError
        self._manifest: Manifest = json.loads(text)
        if modified != self._manifest["modified"]:
            raise UnusableError

        self.source = self._manifest["source"]
        self.content = self._manifest["content"]
        self.sampling = self._manifest["sampling"]
        self.tensors = {name: Placed(*entry) for name, entry in self._manifest["tensors"].items()}
        self.shape = Shape(self._manifest["metadata"], vocabulary_of(self.tensors))
        table = self.tensors.get(SPARSE_TABLE)
        self.weight_bytes = table.start if table else self._manifest["tokenizer"][0]  # those kept in memory
        self._bytes = np.frombuffer(self._map, np.uint8)

    def describe_tokenizer(self) -> dict[str, Any]:
        start, end = self._manifest["tokenizer"]
        description: dict[str, Any] = json.loads(self._map[start:end])
        return description

    def matrix(self, name: str) -> _core.Matrix:
        type_, shape, start, end = self.tensors[name]
        if len(shape) == 1:  # GGUF drops the rows of a matrix that has one
            row = _core.repack("F32", self._bytes[start:end], 1, shape[0])
            return _core.Matrix("F32", row, 1, 1, shape[0])
        experts, rows, columns = (1, *shape)[-3:]
        return _core.Matrix(type_, self._bytes[start:end], experts, rows, columns)

    def vector(self, name: str) -> list[float]:
        tensor = self.tensors[name]
        values: list[float] = self._bytes[tensor.start : tensor.end].view(np.float32).tolist()
        return values

    def settle_in_memory(self, *, lock: bool) -> None:
        """Before the first step. Weights that cannot be locked are only worth a warning."""
        # Where the file system allows huge pages, this also reads a cold file in large pieces.
        if hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):  # a kernel built without them
                self._map.madvise(mmap.MADV_HUGEPAGE, 0, self.weight_bytes)
        if SPARSE_TABLE in self.tensors:
            self._map.madvise(mmap.MADV_RANDOM, self.weight_bytes - self.weight_bytes % mmap.PAGESIZE)
        start, size = ctypes.c_void_p(self._bytes.ctypes.data), ctypes.c_size_t(self.weight_bytes)
        if lock and ctypes.CDLL(None, use_errno=True).mlock(start, size):
            cause = os.strerror(ctypes.get_errno())
            log.warning("the weights are not locked in memory: %s; see `ulimit -l`", cause)
