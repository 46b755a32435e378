"""One file from Hugging Face. It gets its name only once it is whole and verified.

`hf_hub_download` starts again in each new process and checks no hashes, so the bytes are fetched here,
with huggingface_hub's session, headers and retries.
"""

import glob
import hashlib
import os
import re
import shutil
import time
from pathlib import Path
from typing import BinaryIO

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, hf_raise_for_status
from huggingface_hub.utils import build_hf_headers, http_stream_backoff, httpx, tqdm  # type: ignore[attr-defined]

from byheart.errors import ModelError

LARGEST_OVER_HTTP = 50 * 10**9  # the hub serves larger files only through Xet
RETRY_SECONDS = 1.0
_FRUITLESS_TRIES = 5


class FileDownload:
    def __init__(self, repository_id: str, file: str, revision: str | None, path: Path) -> None:
        """Asks the hub for the file's size and hash."""
        self.repository_id, self.file, self.revision, self.path = repository_id, file, revision, path
        self._url = hf_hub_url(repository_id, file, revision=revision)
        metadata = get_hf_file_metadata(self._url, retry_on_errors=True)
        self.size = metadata.size
        self.etag = metadata.etag or revision or ""
        self.can_resume = (self.size or 0) <= LARGEST_OVER_HTTP
        # Named after the content, so that two versions of a file are never joined.
        version = hashlib.sha256(self.etag.encode()).hexdigest()[:16]
        self.partial = path.with_name(f"{path.name}.{version}.part")

    @property
    def bytes_left(self) -> int:
        if self.path.exists():
            return 0
        done = self.partial.stat().st_size if self.partial.exists() else 0
        return (self.size or done) - done

    def remove_stale(self) -> None:
        if self.path.exists() and not self._is_intact(self.path):
            self.path.unlink()
        for partial in self.path.parent.glob(f"{glob.escape(self.path.name)}.*.part"):
            if partial != self.partial or self.bytes_left < 0:
                partial.unlink()

    def fetch_start(self, length: int) -> None:
        """Leaves at least so many bytes in `partial`, or all that there are."""
        self.path.parent.mkdir(exist_ok=True)
        with self.partial.open("ab") as file:
            self._receive_patiently(file, length)

    def fetch(self) -> None:
        if self.path.exists():
            return
        self.path.parent.mkdir(exist_ok=True)
        if not self.can_resume:
            self._fetch_through_xet()
        with self.partial.open("ab") as file:
            self._receive_patiently(file, self.size)
            file.flush()
            os.fsync(file.fileno())
        if not self._is_intact(self.partial):
            self.partial.unlink()
            raise ModelError(f"{self.path.name} arrived damaged (wrong checksum) and was removed; try again")
        self.partial.replace(self.path)

    def _receive_patiently(self, file: BinaryIO, until: int | None) -> None:
        furthest, tries = file.tell(), 0
        while until is None or file.tell() < min(until, self.size or until):
            try:
                return self._receive(file, until)
            except httpx.TransportError:
                furthest, tries = (file.tell(), 0) if file.tell() > furthest else (furthest, tries + 1)
                if tries == _FRUITLESS_TRIES:
                    raise
            time.sleep(RETRY_SECONDS)
        return None

    def _receive(self, file: BinaryIO, until: int | None) -> None:
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}  # a range counts the bytes as sent
        if file.tell():
            headers["Range"] = f"bytes={file.tell()}-"
        timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
        with http_stream_backoff(
            "GET", self._url, headers=headers, timeout=timeout, retry_on_exceptions=()
        ) as response:
            hf_raise_for_status(response)
            if response.status_code != httpx.codes.PARTIAL_CONTENT:  # the server cannot resume
                file.seek(0)
                file.truncate()
            is_whole = until == self.size
            bar = {
                "desc": self.path.name[-40:],
                "total": self.size,
                "initial": file.tell(),
                "leave": is_whole,
            }
            with tqdm(**bar, unit="B", unit_scale=True, disable=None) as progress:  # type: ignore[no-untyped-call]
                for chunk in response.iter_bytes():
                    progress.update(file.write(chunk))
                    if until and not is_whole and file.tell() >= until:
                        return
        if file.tell() < (self.size or 0):  # a response need not state its length
            raise httpx.ReadError("the response ended early")

    def _fetch_through_xet(self) -> None:
        scratch = self.path.with_name(".xet")
        shutil.rmtree(scratch, ignore_errors=True)  # what a killed process left cannot be resumed
        try:
            fetched = hf_hub_download(
                self.repository_id, self.file, revision=self.revision, local_dir=scratch
            )
            Path(fetched).replace(self.partial)
        except (ValueError, RuntimeError) as error:
            raise ModelError(
                f"cannot download {self.file}: a file over {LARGEST_OVER_HTTP // 10**9} GB comes only "
                f"through Xet, which failed; choose a model that is split into parts ({str(error).strip()})"
            ) from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _is_intact(self, path: Path) -> bool:
        """The hub's ETag is a large file's SHA-256, and a small file's id in Git, by SHA-1 or by SHA-256."""
        size = path.stat().st_size
        if self.size not in (None, size):
            return False
        if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", self.etag):
            return True
        algorithm = "sha1" if len(self.etag) == 40 else "sha256"
        return any(_hash(path, algorithm, start) == self.etag for start in (b"", b"blob %d\0" % size))


def _hash(path: Path, algorithm: str, start: bytes) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(
            file, lambda: hashlib.new(algorithm, start, usedforsecurity=False)
        ).hexdigest()
