"""Float tensors that are read on demand, and reading them from a safetensors file."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from byheart.errors import ModelError
from byheart.models.checkpoint import Tensor
from byheart.models.files import WeightsFile, blaming

Floats = NDArray[np.float32]

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "U8": "u1"}
_MXFP4_PART = re.compile(r"\.experts\.\w+_(?:blocks|scales)$")  # the only tensors that may be bytes
_LENGTH_BYTES = 8  # the header's length comes first


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    read: Callable[[int, int], Floats]  # rows start to stop over all leading axes, as (rows, columns)
    encoded: Tensor | None = None  # the same, if it is stored in a quantised type

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    def slice(self, first: int, rows: int) -> "Weight":
        return Weight((rows, self.shape[-1]), lambda start, stop: self.read(first + start, first + stop))


def constant(values: Sequence[float]) -> Weight:
    row = np.array([values], np.float32)
    return Weight((len(values),), lambda start, stop: row[start:stop])


def read_safetensors(path: Path, skip: re.Pattern[str] | None = None) -> dict[str, Weight]:
    file = WeightsFile(path)
    with blaming(path):
        # The library checks the header and its offsets, but cannot hand BF16 to NumPy.
        try:
            safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise ModelError(f"the file is cut short or damaged ({error})") from None
        length = int.from_bytes(file.read(0, _LENGTH_BYTES).tobytes(), "little")
        header = json.loads(file.read(_LENGTH_BYTES, length).tobytes())
        header.pop("__metadata__", None)
        return {
            name: _stored(file, _LENGTH_BYTES + length, name, entry)
            for name, entry in header.items()
            if not (skip and skip.search(name))
        }


def _stored(file: WeightsFile, data_start: int, name: str, entry: dict[str, Any]) -> Weight:
    is_bytes = entry["dtype"] == "U8"
    if entry["dtype"] not in _STORED_AS or (is_bytes and not _MXFP4_PART.search(name)):
        raise ModelError(f"tensor {name!r} is {entry['dtype']}; only BF16, F16 and F32 are supported")
    dtype = np.dtype(_STORED_AS[entry["dtype"]])
    shape = tuple(entry["shape"]) or (1,)
    if 0 in shape:
        raise ModelError(f"tensor {name!r} is empty")
    offset, row_bytes = data_start + entry["data_offsets"][0], shape[-1] * dtype.itemsize

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        return file.read(offset + start * row_bytes, (stop - start) * row_bytes).reshape(-1, row_bytes)

    def read(start: int, stop: int) -> Floats:
        stored = read_rows(start, stop).view(dtype)
        if entry["dtype"] == "BF16":  # the upper half of a float32
            values = (stored.astype(np.uint32) << 16).view(np.float32)
        else:
            values = stored.astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise ModelError(f"{file.path}: tensor {name!r} holds NaN or infinity")
        return values

    return Weight(shape, read, Tensor("I8", shape, read_rows) if is_bytes else None)
