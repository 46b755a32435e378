"""Writes the file that packed.py describes, a few rows at a time, so that memory stays flat."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

from byheart.backends.native import _core
from byheart.backends.native.packed import ALIGNMENT, MAGIC, SPARSE_TABLE, TRAILER, Manifest, Placed
from byheart.models.checkpoint import Checkpoint, Tensor
from byheart.models.recommended import GGUF_PREFIX

_PIECE_WEIGHTS = 2**20
_MOST_THREADS = 4  # more would raise the peak of memory, and the disk sets the pace by then
_HUGE_PAGE = 2**21


def packed_bytes(tensor: Tensor) -> int:
    """Vectors are stored as float32, and matrices in panels, each expert's apart."""
    if len(tensor.shape) == 1:
        return 4 * tensor.shape[0]
    *experts, rows, columns = tensor.shape
    return math.prod(experts) * _core.packed_bytes(tensor.type, rows, columns)


def write_packed(checkpoint: Checkpoint, source: list[Any], path: Path, threads: int) -> None:
    tokenizer = json.dumps(checkpoint.describe_tokenizer()).encode()  # first, since it may be refused
    tensors: dict[str, Placed] = {}
    # Names and licences do not change an answer, so they stay out of the hash.
    prefix = f"{checkpoint.metadata['general.architecture']}."
    metadata = {
        k: v for k, v in checkpoint.metadata.items() if k.startswith((prefix, "general.architecture"))
    }
    threads = min(threads, _MOST_THREADS)
    with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        writer = _Writer(file)
        for name, tensor in sorted(checkpoint.tensors.items(), key=_place_in_file):
            start = writer.position
            for piece in _pack_tensor(tensor, pool, threads):
                writer.write(piece.data)
            tensors[name] = Placed(tensor.type, tensor.shape, start, writer.position)
            writer.write(bytes(-writer.position % ALIGNMENT))
        writer.hash.update(json.dumps([metadata, tensors], sort_keys=True).encode())
        manifest = Manifest(
            source=source,
            modified=int(time.time()) // 2 * 2 - 2,  # some file systems count in steps of two seconds
            content=writer.hash.hexdigest(),
            metadata=metadata,
            sampling={k: v for k, v in checkpoint.metadata.items() if k.startswith(GGUF_PREFIX)},
            tensors=tensors,
            tokenizer=(writer.position, writer.position + len(tokenizer)),
        )
        text = json.dumps(manifest).encode()
        file.writelines(
            [writer.pending, tokenizer, text, TRAILER.pack(len(text), blake3(text).digest(), MAGIC)]
        )
        file.flush()
        os.fsync(file.fileno())
    os.utime(path, (manifest["modified"], manifest["modified"]))


def _place_in_file(entry: tuple[str, Tensor]) -> tuple[bool, str]:
    return entry[0] == SPARSE_TABLE, entry[0]


class _Writer:
    """Writes whole huge pages, which Linux can then keep, and later map, as such."""

    def __init__(self, file: BinaryIO) -> None:
        self.position = 0
        self.hash = blake3()
        self.pending = bytearray()
        self._file = file

    def write(self, data: bytes | memoryview) -> None:
        self.position += len(data)
        self.hash.update(data)
        self.pending += data
        if whole := len(self.pending) // _HUGE_PAGE * _HUGE_PAGE:
            self._file.write(self.pending[:whole])
            del self.pending[:whole]


def _pack_tensor(tensor: Tensor, pool: ThreadPoolExecutor, threads: int) -> Iterator[NDArray[np.uint8]]:
    columns = tensor.shape[-1]

    def pack(start: int, stop: int) -> NDArray[np.uint8]:
        return _core.repack(tensor.type, tensor.read_rows(start, stop), stop - start, columns)

    if len(tensor.shape) == 1:
        yield _core.Matrix(tensor.type, pack(0, 1), 1, 1, columns).read_row(0).view(np.uint8)
        return
    rows = tensor.shape[-2]
    step = max(1, _PIECE_WEIGHTS // columns // _core.PANEL_ROWS) * _core.PANEL_ROWS
    under_way: deque[Future[NDArray[np.uint8]]] = deque()
    for first in range(0, math.prod(tensor.shape[:-1]), rows):
        for start in range(first, first + rows, step):
            under_way.append(pool.submit(pack, start, min(start + step, first + rows)))
            if len(under_way) > threads:
                yield under_way.popleft().result()
    yield from (piece.result() for piece in under_way)
