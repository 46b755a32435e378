"""A few tensors take another shape than GGUF gives them, which suits the kernels better."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from byheart.backends.native.packed import SPARSE_TABLE
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint, Tensor


def arranged(checkpoint: Checkpoint, shape: Shape) -> Checkpoint:
    """No weight changes its value."""
    tensors: dict[str, Tensor] = {}
    for name, tensor in checkpoint.tensors.items():
        tensors.update(_arrange(name, tensor, shape))
    if shape.is_encoder:
        tensors.pop("output.weight", None)  # left over from the language model that it was made of
    return replace(checkpoint, tensors=tensors)


def _arrange(name: str, tensor: Tensor, shape: Shape) -> Iterator[tuple[str, Tensor]]:
    if name.endswith(".ffn_gate_up_exps.weight") and len(tensor.shape) == 3 and not tensor.shape[1] % 2:
        yield name.replace("gate_up", "gate"), _half_of_each_expert(tensor, 0)
        yield name.replace("gate_up", "up"), _half_of_each_expert(tensor, 1)
    elif name.endswith("_exps.bias") and len(tensor.shape) == 2:
        yield name, _rows_joined(tensor)
    elif name == SPARSE_TABLE and len(tensor.shape) == 2:
        yield name, _rows_cut(name, tensor, shape.layers)
    else:
        yield name, tensor


def _half_of_each_expert(tensor: Tensor, half: int) -> Tensor:
    experts, rows, columns = tensor.shape[0], tensor.shape[1] // 2, tensor.shape[2]

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        pieces = []
        for expert in range(start // rows, -(-stop // rows)):
            first, skipped = expert * rows, (expert + half) * rows
            pieces.append(tensor.read_rows(skipped + max(start, first), skipped + min(stop, first + rows)))
        return np.concatenate(pieces)

    return Tensor(tensor.type, (experts, rows, columns), read_rows)


def _rows_joined(tensor: Tensor) -> Tensor:
    rows, columns = tensor.shape
    return Tensor(tensor.type, (rows * columns,), lambda *_: tensor.read_rows(0, rows).reshape(1, -1))


def _rows_cut(name: str, tensor: Tensor, parts: int) -> Tensor:
    """Each row as several. A panel mixes 16 rows, so a long row would be read with 15 other tokens'."""
    from gguf import GGML_QUANT_SIZES, GGMLQuantizationType  # slow to import

    rows, columns = tensor.shape
    if columns % (parts * GGML_QUANT_SIZES[GGMLQuantizationType[tensor.type]][0]):
        raise ModelError(f"its tensor {name} has no whole number of {tensor.type} blocks for each layer")

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        first, last = start // parts, -(-stop // parts)
        cut = tensor.read_rows(first, last).reshape((last - first) * parts, -1)
        return cut[start - first * parts : stop - first * parts]

    return Tensor(tensor.type, (rows * parts, columns // parts), read_rows)
