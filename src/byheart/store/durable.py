"""Writing users' own data, which a crash or a power cut must leave either old or new, and whole."""

import os
from pathlib import Path


def replace_text(path: Path, text: str, *, partial: Path) -> None:
    """For one writer at a time. The file is its owner's alone."""
    try:
        partial.touch(mode=0o600)
        partial.write_text(text, encoding="utf-8")
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def shorten_text(path: Path, text: str) -> None:
    """For a full disk, where `replace_text` has no room. Spaces fill the rest, so it suits JSON.

    It is one write over the old bytes, which a reader or a power cut can catch in the middle.
    """
    with path.open("r+b", buffering=0) as file:
        file.write(text.encode().ljust(os.fstat(file.fileno()).st_size))
        os.fsync(file.fileno())


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
