"""The C++ core, less the functions that make an Op: program.py calls those of kernels/ops/ops.h by name."""

import enum
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import NDArray

from byheart.backends.protocol import Draw

BLOCK_TOKENS: int
MAX_HEAD_SIZE: int
MAX_KEY_SIZE: int
NUMERICS_VERSION: int
PANEL_ROWS: int
STRIP_COLUMNS: int
WEIGHT_TYPES: list[str]

def instruction_sets() -> list[str]: ...
def measure_bandwidth(instruction_set: str, threads: int, size: int, /) -> float: ...
def measure_products(instruction_set: str, threads: int, /) -> float: ...
def packed_bytes(type: str, rows: int, columns: int, /) -> int: ...
def repack(type: str, source: NDArray[np.uint8], rows: int, columns: int, /) -> NDArray[np.uint8]: ...

class Matrix:
    def __init__(
        self, type: str, data: NDArray[np.uint8], experts: int, rows: int, columns: int, /
    ) -> None: ...
    @property
    def rows(self) -> int: ...
    def with_bias(self, bias: Sequence[float], /) -> Matrix: ...
    def slice(self, first_row: int, count: int, /) -> Matrix: ...
    def read_row(self, row: int, /) -> NDArray[np.float32]: ...

class KvType(enum.Enum):
    f16 = 0
    q8_0 = 1
    q4_0 = 2

def kv_head_bytes(type: KvType, head_size: int, /) -> int: ...

class KvCache:
    def __init__(self, type: KvType, blocks: int, heads_and_sizes: Sequence[tuple[int, int]], /) -> None: ...
    @property
    def block_bytes(self) -> int: ...
    def copy_block(self, source: int, target: int, /) -> None: ...
    def export_block(self, block: int, tokens: int, /) -> NDArray[np.uint8]: ...
    def import_block(self, block: int, data: bytes | memoryview, /) -> None: ...

class States:
    def __init__(self, slots: NDArray[np.float32], /) -> None: ...

class Run:
    def __init__(
        self, first_row: int, count: int, source: int, saves: Sequence[tuple[int, int]], /
    ) -> None: ...

class Buffer:
    def __init__(self, width: int, /) -> None: ...
    @property
    def width(self) -> int: ...
    def read(self) -> NDArray[np.float32]: ...
    def write(self, rows: NDArray[np.float32], /) -> None: ...

class Activation(enum.Enum):
    SILU = 0
    GELU = 1
    EXACT_GELU = 2
    TANH = 3
    SIGMOID = 4
    CLAMPED_SWISH = 5

class ExpertSoftmax(enum.Enum):
    OVER_USED = 0
    OVER_ALL = 1
    SIGMOID_OVER_USED = 2
    SIGMOID = 3

class Pairing(enum.Enum):
    ADJACENT = 0
    HALVES = 1

class Op: ...

class ThreadPlacement:
    def __init__(self, cpus: Sequence[int], nodes: Sequence[int], /) -> None: ...

class Program:
    tile_tokens: int
    @overload
    def __init__(self, ops: Sequence[Op], sibling: Program, /) -> None: ...
    @overload
    def __init__(
        self, ops: Sequence[Op], instruction_set: str, threads: int, placement: ThreadPlacement = ..., /
    ) -> None: ...
    def run(
        self, chunks: Sequence[tuple[Sequence[int], int, Sequence[int], int]], runs: Sequence[Run] = ()
    ) -> None: ...
    def replay(self, runs: Sequence[Run], /) -> None: ...
    def encode(self, texts: Sequence[tuple[Sequence[int], int]], /) -> None: ...
    def sample(
        self, logits: Buffer, draws: Sequence[Draw], /
    ) -> list[tuple[int, float, list[tuple[int, float]]]]: ...
