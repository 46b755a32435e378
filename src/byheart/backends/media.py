"""Pictures among a prompt's tokens.

A projector turns a picture into tiles, and a tile into a run of embeddings. In the prompt such a run
is a run of negative ids, drawn from a hash of the picture's content. So every cache that goes by
tokens knows a picture again, and none has to know what a picture is.

    text  text  odd  even  even  odd  even  even  text
                `--- a tile ---' `--- a tile ---'

A tile is computed and reused whole, since in some models its first row attends to its last.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from blake3 import blake3


class Picture(NamedTuple):
    """An image, or a frame of a video."""

    key: bytes  # a hash of its size and pixels
    width: int
    height: int
    pixels: Callable[[], bytes]  # rows of RGB; they are large, so a request that waits does not hold them
    is_coarse: bool  # one tile will do, where a model would also look at its parts


class PlacedPicture(Protocol):
    """A picture as part of a prompt. Its tiles can be computed for as long as someone holds this."""

    tokens: Sequence[int]  # its tiles, and the model's markers around them


class Placer(Protocol):
    identity: bytes  # a hash of the projector's file

    def place(self, picture: Picture) -> PlacedPicture:
        """Cheap, and for any thread. Raises ValueError for a picture that the model cannot take."""

    def forget(self, tenant: str | None) -> None:
        """For the engine's thread: drop the embeddings of one tenant's pictures, or of all."""

    def close(self) -> None: ...


def tile_ids(key: bytes, count: int) -> list[int]:
    ids = np.frombuffer(blake3(key).digest(4 * count), "<i4") & ~1 | np.int32(-(2**31))
    ids[0] |= 1
    return list(ids.tolist())


def before_split_tile(tokens: Sequence[int], length: int) -> int:
    """The longest prefix, up to `length`, that splits no tile."""
    while length < len(tokens) and _continues_tile(tokens[length]):
        length -= 1
    return length


def chunk_end(tokens: Sequence[int], start: int, end: int) -> int:
    """Where a chunk that is to run from `start` to `end` must end, to be only text or one whole tile."""
    if tokens[start] >= 0:
        return next((index for index in range(start, end) if tokens[index] < 0), end)
    rest = range(start + 1, len(tokens))
    return next((index for index in rest if not _continues_tile(tokens[index])), len(tokens))


def _continues_tile(token: int) -> bool:
    return token < 0 and token % 2 == 0
