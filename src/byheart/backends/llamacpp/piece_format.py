"""A piece of a sequence as it is stored. VERSION is part of the fingerprint, so no other is ever read.

sizes    the number of parts, then each one's bytes, as 64-bit integers
tokens   32-bit integers
cells    llama.cpp's own format
then, for each snapshot in the piece: its length in tokens, and llama.cpp's state
"""

import itertools
import struct
from array import array
from collections.abc import Mapping
from typing import NamedTuple

VERSION = 1


class PieceData(NamedTuple):
    tokens: "array[int]"
    cells: memoryview
    states: Mapping[int, bytes | memoryview]  # by the sequence's length when each was saved


def pack(piece: PieceData) -> memoryview:
    parts: list[bytes | memoryview] = [piece.tokens.tobytes(), piece.cells]
    for length, state in piece.states.items():
        parts += [length.to_bytes(4, "little"), state]
    return memoryview(b"".join([struct.pack(f"<{1 + len(parts)}Q", len(parts), *map(len, parts)), *parts]))


def unpack(data: bytes | memoryview) -> PieceData:
    (count,) = struct.unpack_from("<Q", data)
    bounds = itertools.accumulate(struct.unpack_from(f"<{count}Q", data, 8), initial=8 + 8 * count)
    tokens, cells, *rest = (memoryview(data)[start:end] for start, end in itertools.pairwise(bounds))
    pairs = zip(rest[::2], rest[1::2], strict=True)
    states = {int.from_bytes(length, "little"): bytes(state) for length, state in pairs}
    return PieceData(array("i", bytes(tokens)), cells, states)
