"""The GGUF that llama.cpp reads, and its hash. Both are worked out once, and kept beside packed models."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from blake3 import blake3
from filelock import FileLock

from byheart.backends.native.packed import signature
from byheart.models.checkpoint import Source
from byheart.models.embedders import pooling_of
from byheart.models.files import blaming, holds_encoder
from byheart.store.atomic import atomic_write

progress = logging.getLogger("byheart.progress")


def supports(source: Source) -> bool:
    """An encoder is always the native backend's, so that one server can have both kinds of model."""
    if source.path.is_dir():
        return not holds_encoder(source.path)
    from byheart.models.gguf_file import read_outline  # slow to import

    return pooling_of(read_outline(source.path)[0]) is None


def gguf_of(source: Source, folder: Path) -> Path:
    """The model's own file or, for a safetensors folder, a copy in that form."""
    if not source.path.is_dir():
        return source.path
    stem = copy_stem(source)
    path = folder / f"{stem}-{_name(signature(source))}.gguf"
    if path.exists():
        return path
    from byheart.models.gguf_export import export_gguf  # slow to import
    from byheart.models.open import open_checkpoint

    checkpoint = open_checkpoint(source)
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with blaming(source.path), FileLock(folder / "lock"):
        if not path.exists():  # another process may have been at it
            progress.info("writing %s as GGUF; this happens once", source.name)
            for outdated in folder.glob(f"{stem}-*.gguf"):
                outdated.unlink()
            source_note(path).write_bytes(bytes(source.files[0].resolve()))
            with atomic_write(path, folder / "partial") as partial:
                export_gguf(checkpoint, partial)
    return path


def copy_stem(source: Source) -> str:
    return _name([str(source.path.resolve()), source.quant])


def source_note(copy: Path) -> Path:
    """The file that holds the path of the weights that a copy was made from."""
    return copy.with_name(f"{copy.name.partition('-')[0]}.source")


def content_hash(files: Sequence[Path], folder: Path) -> str:
    with blaming(files[0]):
        note = folder / f"{_name(signature(Source('', files[0], tuple(files))))}.blake3"
        with suppress(OSError, ValueError):
            if len(known := bytes.fromhex(note.read_text())) == blake3.digest_size:
                return known.hex()
        content = blake3(max_threads=blake3.AUTO)
        for file in files:
            content.update_mmap(file)
    with suppress(OSError):  # without the note, the next start is only slower
        folder.mkdir(parents=True, exist_ok=True)
        note.write_text(content.hexdigest())
    return content.hexdigest()


def _name(value: object) -> str:
    return blake3(os.fsencode(json.dumps(value))).hexdigest(8)
