"""A forward pass as plain records. They name tensors and buffers, and hold neither."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class BufferRef:
    """Activations: [tokens][width] floats. Equal references are the same memory."""

    name: str
    width: int

    def __repr__(self) -> str:
        return f"{self.name}[{self.width}]"


@dataclass(frozen=True)
class VectorRef:
    tensor: str

    def __repr__(self) -> str:
        return self.tensor


@dataclass(frozen=True)
class OnesRef:
    """A vector of ones."""

    size: int


@dataclass(frozen=True)
class MatrixRef:
    tensor: str
    rows: int
    bias: VectorRef | None = None
    first_row: int | None = None  # for a part of a fused matrix

    def __repr__(self) -> str:
        part = "" if self.first_row is None else f"[{self.first_row}:{self.first_row + self.rows}]"
        return f"({self.tensor} + {self.bias}){part}" if self.bias else f"{self.tensor}{part}"


@dataclass(frozen=True)
class CacheRef:
    """The KV cache, or that of the layers that keep only a window."""

    window: bool = False


@dataclass(frozen=True)
class StateRef:
    """So many floats of each recurrent state."""

    start: int
    size: int


def hidden_input(width: int) -> BufferRef:
    """Where a head finds the hidden state before its token."""
    return BufferRef("hidden_input", width)


@dataclass(frozen=True)
class Operation:
    name: str  # of a function in kernels/ops/ops.h, which says what it does
    arguments: Mapping[str, object]  # references, numbers and enums, or lists of them

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value}' for name, value in self.arguments.items())})"
