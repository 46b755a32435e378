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

VERSION = 1


def pack(tokens: "array[int]", cells: memoryview, states: Mapping[int, bytes | memoryview]) -> memoryview:
    """`states` are by the sequence's length when each was saved."""
    parts: list[bytes | memoryview] = [tokens.tobytes(), cells]
    for length, state in states.items():
        parts += [length.to_bytes(4, "little"), state]
    return memoryview(b"".join([struct.pack(f"<{1 + len(parts)}Q", len(parts), *map(len, parts)), *parts]))


def unpack(data: bytes | memoryview) -> tuple["array[int]", memoryview, dict[int, bytes]]:
    (count,) = struct.unpack_from("<Q", data)
    bounds = itertools.accumulate(struct.unpack_from(f"<{count}Q", data, 8), initial=8 + 8 * count)
    tokens, cells, *rest = (memoryview(data)[start:end] for start, end in itertools.pairwise(bounds))
    pairs = zip(rest[::2], rest[1::2], strict=True)
    states = {int.from_bytes(length, "little"): bytes(state) for length, state in pairs}
    return array("i", bytes(tokens)), cells, states
