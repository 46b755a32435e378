"""What Word files, slides and workbooks come in: a ZIP archive, or Microsoft's older compound file."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from byheart.errors import ByheartError, RequestError

ZIP_START = b"PK\x03\x04"
COMPOUND_START = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"

MAX_PARTS = 100_000
# Real files shrink about ten times, and a zip bomb a thousand.
MAX_RATIO = 200
_ANY_RATIO_BYTES = 32 << 20


def open_archive(file: BinaryIO, name: str, max_mb: int) -> zipfile.ZipFile:
    """Goes by the sizes that it states, as no more than those is ever unpacked."""
    archive = zipfile.ZipFile(file)
    parts = archive.infolist()
    size = sum(part.file_size for part in parts)
    if len(parts) > MAX_PARTS:
        raise RequestError(f"{name} has more than {MAX_PARTS:,} parts, the limit")
    if size > max_mb << 20:
        raise RequestError(f"{name} unpacks to more than {max_mb:,} MB, the limit")
    if size > max(_ANY_RATIO_BYTES, MAX_RATIO * file.seek(0, 2)):
        raise RequestError(f"{name} unpacks to more than {MAX_RATIO} times its size, the limit")
    if any(part.flag_bits & 1 for part in parts) or _is_encrypted_open_document(archive):
        raise has_password(name)
    return archive


def has_password(name: str) -> RequestError:
    return RequestError(f"{name} has a password; save a copy without one")


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Whatever a library raises about a damaged file becomes our error. Theirs share no base."""
    try:
        yield
    except (ByheartError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # Rust's
            raise
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        cause = " ".join(cause.split())[:200] or "it is damaged"
        raise RequestError(f"cannot read {name} as {kind}: {cause}") from None


def _is_encrypted_open_document(archive: zipfile.ZipFile) -> bool:
    manifest = "META-INF/manifest.xml"
    return manifest in archive.namelist() and b":encryption-data" in archive.read(manifest)
