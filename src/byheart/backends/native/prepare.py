"""From a model's own files to its packed form, once."""

import contextlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from blake3 import blake3
from filelock import FileLock

from byheart.backends.native import _core
from byheart.backends.native.architectures import ARCHITECTURES, ASSISTANTS, ENCODERS
from byheart.backends.native.arranging import arranged
from byheart.backends.native.packed import PackedModel, UnusableError, signature
from byheart.backends.native.packing import write_packed
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint, Source, vocabulary_of
from byheart.models.tokenizers.families import is_known_tokenizer
from byheart.store.atomic import atomic_write

progress = logging.getLogger("byheart.progress")


@contextlib.contextmanager
def naming(source: Source) -> Iterator[None]:
    """Puts the model's path before a fault that was found in it, by Python or by the core."""
    try:
        yield
    except (ModelError, ValueError) as error:
        raise ModelError(f"cannot run {source.path}: {error}") from None


def supports(source: Source, folder: Path) -> bool:
    """Whether this backend has all that the model needs. `folder` holds the packed models."""
    # llama.cpp gets safetensors through the same importer, so it could run none that this backend cannot.
    if source.path.is_dir() or _open_current(source, packed_path(source, folder)):
        return True
    from byheart.models.gguf_file import read_outline  # slow to import, and a warm start never needs it

    metadata, tensors = read_outline(source.path)
    return missing_feature(metadata, tensors.values()) is None


def missing_feature(metadata: Mapping[str, Any], weight_types: Iterable[str]) -> str | None:
    """What a GGUF needs that this backend lacks, and that llama.cpp may have."""
    architecture = str(metadata.get("general.architecture"))
    if architecture in ENCODERS:
        return None
    if architecture not in ARCHITECTURES | ASSISTANTS:
        return f"the architecture {architecture!r:.40}"
    if variant := _foreign_variant(metadata):
        return variant
    if others := set(weight_types).difference(_core.WEIGHT_TYPES):
        return f"{min(others)} weights"
    return None if is_known_tokenizer(metadata) else "another kind of tokenizer"


def _foreign_variant(metadata: Mapping[str, Any]) -> str | None:
    """Of a known architecture. Its tensors are the usual ones, so it would run, and be wrong."""
    if metadata.get(f"{metadata['general.architecture']}.attention.causal") is False:
        return "attention in both directions"
    return "Hadamard-rotated weights" if "prism.hadamard.version" in metadata else None


def open_supported(source: Source) -> tuple[Checkpoint, Shape]:
    """A checkpoint whose architecture, hyperparameters and weight types this backend can run."""
    from byheart.models.open import open_checkpoint  # slow to import, and a warm start never needs it

    checkpoint = open_checkpoint(source)
    with naming(source):
        architecture = checkpoint.metadata.get("general.architecture")
        if architecture == "bert" and not source.path.is_dir():
            raise ModelError("a bert model is not read from GGUF; name its safetensors repository or folder")
        if not isinstance(architecture, str) or architecture not in ARCHITECTURES | ASSISTANTS | ENCODERS:
            raise ModelError(
                f"its architecture, {architecture!r:.40}, is not one of {', '.join(ARCHITECTURES)}"
            )
        if architecture in ARCHITECTURES and (variant := _foreign_variant(checkpoint.metadata)):
            raise ModelError(f"it has {variant}, which only llama.cpp runs")
        shape = Shape(checkpoint.metadata, vocabulary_of(checkpoint.tensors))
        for name, tensor in checkpoint.tensors.items():
            if tensor.type not in _core.WEIGHT_TYPES:
                raise ModelError(
                    f"its tensor {name} is {tensor.type}, not one of {', '.join(_core.WEIGHT_TYPES)}"
                )
            if not 1 <= len(tensor.shape) <= 3 or not all(0 < size < 2**24 for size in tensor.shape):
                raise ModelError(f"its tensor {name} has the impossible shape {tensor.shape}")
        if shape.is_assistant:  # it gets its tokens from the model
            checkpoint = replace(checkpoint, describe_tokenizer=dict)
        return arranged(checkpoint, shape), shape


def open_packed(source: Source, folder: Path, threads: int) -> PackedModel:
    """The packed model in `folder`, which is made first if it is absent, outdated or damaged."""
    path = packed_path(source, folder)
    try:
        return _open_current(source, path) or _pack(source, path, threads)
    except OSError as error:
        raise ModelError(f"cannot prepare {source.path} in {folder}: {error.strerror or error}") from None


def packed_path(source: Source, folder: Path) -> Path:
    key = blake3(os.fsencode(f"{source.path.resolve()}:{source.quant}")).hexdigest(8)
    return folder / f"{key}.packed"


def _open_current(source: Source, path: Path) -> PackedModel | None:
    try:
        model = PackedModel(path)
    except UnusableError:
        return None
    return model if model.source == signature(source) else None


def _pack(source: Source, path: Path, threads: int) -> PackedModel:
    packed_from = signature(source)  # taken first: if the files change meanwhile, the next start sees it
    checkpoint, _ = open_supported(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / "lock"):
        if model := _open_current(source, path):  # another process was at it
            return model
        progress.info("preparing %s; this happens once", source.name)
        path.unlink(missing_ok=True)
        with atomic_write(path, path.parent / "partial") as partial:
            write_packed(checkpoint, packed_from, partial, threads)
        try:
            return PackedModel(path)
        except UnusableError:
            raise OSError("the packed file cannot be mapped and read back there") from None
