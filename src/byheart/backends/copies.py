"""The copies that backends make of models, in one folder. Each should go when its model does.

ID.packed             the native backend's, which names the files that it was made from
ID-VERSION.gguf       llama.cpp's copy of a safetensors folder
ID.source             the path of that folder's weights
partial               one that is being written, under the folder's lock
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from byheart.backends.llamacpp.files import copy_stem, source_note
from byheart.backends.native.packed import PackedModel, UnusableError
from byheart.backends.native.prepare import packed_path
from byheart.models.checkpoint import Source


def copies_of(source: Source, folder: Path) -> list[Path]:
    """Those that exist, of this quantisation."""
    return [*folder.glob(packed_path(source, folder).name), *folder.glob(f"{copy_stem(source)}[-.]*")]


def remove_orphans(folder: Path) -> int:
    """Frees the disk of copies that no start can use again, and says by how many bytes. It never waits."""
    freed = 0
    with suppress(OSError):  # the folder is read-only, or another process is writing a copy
        if any(_orphans(folder)):
            with FileLock(folder / "lock", blocking=False):
                for path in list(_orphans(folder)):
                    freed += path.lstat().st_size
                    path.unlink()
    return freed


def _orphans(folder: Path) -> Iterator[Path]:
    yield from folder.glob("partial")
    yield from filter(_is_unusable, folder.glob("*.packed"))
    yield from (copy for copy in folder.glob("*-*.gguf") if _names_nothing(source_note(copy)))
    yield from filter(_names_nothing, folder.glob("*.source"))


def _names_nothing(note: Path) -> bool:
    return _is_gone(note) or _is_gone(Path(os.fsdecode(note.read_bytes())))


def _is_unusable(packed: Path) -> bool:
    try:
        return any(_is_gone(Path(name)) for name, *_ in PackedModel(packed).source)
    except UnusableError as error:
        return not isinstance(error.__cause__, OSError)  # one that cannot be opened now may be sound


def _is_gone(path: Path) -> bool:
    """A file that this user may not look at is not gone."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
