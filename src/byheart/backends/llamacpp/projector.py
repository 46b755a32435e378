"""Pictures through llama.cpp's multimodal library.

Placing a picture needs only its size. Its pixels are cut into tiles and encoded when the engine comes
to compute one, which for a tile in a cached prefix is never.
"""

import ctypes
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from blake3 import blake3

from byheart.backends.llamacpp import library
from byheart.backends.llamacpp.context import Floats
from byheart.backends.llamacpp.library import llama
from byheart.backends.llamacpp.tiles import Tile, cut, mtmd
from byheart.backends.media import Picture, tile_ids
from byheart.errors import EngineError, ModelError
from byheart.models.files import blaming
from byheart.models.gguf_file import open_gguf
from byheart.store.protocol import digest

EMBEDDING_BYTES = 128 << 20


class _PlacedPicture:
    def __init__(self, picture: Picture, key: bytes, layout: Sequence[Tile | list[int]]) -> None:
        self.picture = picture
        self.shapes: dict[tuple[int, ...], tuple[int, Tile]] = {}  # each tile's number and shape, by its ids
        self.tiles: list[Tile] | None = None  # with their pixels, while it is being encoded
        tokens: list[int] = []
        for part in layout:
            if isinstance(part, Tile):
                ids = tile_ids(digest(key, str(len(self.shapes))), part.length)
                self.shapes[tuple(ids)] = len(self.shapes), part
                tokens += ids
            else:
                tokens += part
        self.tokens: Sequence[int] = tokens


class Projector:
    """`place` is for any thread, and `decode` for the engine's."""

    def __init__(self, path: Path, model: Any, *, threads: int, use_gpu: bool, cache: bool) -> None:
        """`model` is the llama_model that it projects into."""
        with blaming(path):
            metadata = open_gguf(path).metadata
            if not metadata.get("clip.has_vision_encoder"):
                raise ModelError("it is no projector for images; those are GGUF files named mmproj-*.gguf")
            self.identity = blake3(max_threads=threads).update_mmap(path).digest()
            self._context = _load(path, model, threads, use_gpu)
        self._kind = metadata.get("clip.vision.projector_type") or metadata.get("clip.projector_type")
        self._width = llama.llama_model_n_embd_inp(model)
        self._placements: WeakSet[_PlacedPicture] = WeakSet()
        self._lock = threading.Lock()
        self._embeddings: OrderedDict[tuple[str, tuple[int, ...]], Floats] = OrderedDict()  # oldest first
        self._room = EMBEDDING_BYTES if cache else 0
        self.encoded_tiles = 0

    def place(self, picture: Picture) -> _PlacedPicture:
        with self._lock:
            if self._context is None:
                raise EngineError("the model was closed")
            layout = cut(self._context, self._kind, picture, pixels=None)
            key = digest(self.identity, picture.key, str(picture.is_coarse))
            self._placements.add(placement := _PlacedPicture(picture, key, layout))
        return placement

    def decode(
        self, context: Any, sequence: int, position: int, tile: Sequence[int], tenant: str = ""
    ) -> int:
        """Compute a whole tile in a llama_context, and return the position that follows it."""
        ids = tuple(tile)
        with self._lock:
            placement = next(each for each in self._placements if ids in each.shapes)
        number, shape = placement.shapes[ids]
        rows = self._embeddings.get((tenant, ids))
        if rows is None:
            rows = self._encode(placement, number)
        self._remember((tenant, ids), rows)
        after = llama.llama_pos()
        status = mtmd.mtmd_helper_decode_image_chunk(
            *(self._context, context, shape.pointer, rows.ctypes.data_as(ctypes.POINTER(ctypes.c_float))),
            *(position, sequence, llama.llama_n_ubatch(context), ctypes.byref(after)),
            *(mtmd.mtmd_helper_post_decode_callback(), None),
        )
        if status:
            raise EngineError(f"llama.cpp could not read a picture's embeddings (status {status})")
        return int(after.value)

    def forget(self, tenant: str | None) -> None:
        for key in [key for key in self._embeddings if tenant in (None, key[0])]:
            self._room += self._embeddings.pop(key).nbytes

    def close(self) -> None:
        with self._lock:
            if self._context is not None:
                mtmd.mtmd_free(self._context)
            self._context = None

    def _encode(self, placement: _PlacedPicture, number: int) -> Floats:
        if placement.tiles is None:
            parts = cut(self._context, self._kind, placement.picture, placement.picture.pixels())
            placement.tiles = [part for part in parts if isinstance(part, Tile)]
        tile = placement.tiles[number]
        if number == len(placement.tiles) - 1:
            placement.tiles = None  # they can take 50 MB
        if mtmd.mtmd_encode_chunk(self._context, tile.pointer):
            raise EngineError("llama.cpp could not encode a picture")
        self.encoded_tiles += 1
        return np.ctypeslib.as_array(
            mtmd.mtmd_get_output_embd(self._context), (tile.length, self._width)
        ).copy()

    def _remember(self, key: tuple[str, tuple[int, ...]], rows: Floats) -> None:
        """For a picture that comes again after other tokens, as when the question is put before it."""
        if self._embeddings.pop(key, None) is None:
            self._room -= rows.nbytes
        self._embeddings[key] = rows
        while self._room < 0:
            self._room += self._embeddings.popitem(last=False)[1].nbytes


def _load(path: Path, model: Any, threads: int, use_gpu: bool) -> Any:
    parameters = mtmd.mtmd_context_params_default()
    parameters.n_threads, parameters.use_gpu = threads, use_gpu
    parameters.print_timings = parameters.warmup = False
    library.forget_errors()
    context = mtmd.mtmd_init_from_file(bytes(path), model, parameters)
    if not context:
        raise ModelError(f"this projector cannot be used with this model: {library.first_error()}")
    return context
