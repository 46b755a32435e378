"""Reads the documents that requests bring, each in a process of its own and under limits."""

import json
import logging
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import psutil

from byheart.config.settings import Settings
from byheart.decoding.abandonment import Turns, stop_if_abandoned
from byheart.errors import RequestError
from byheart.media.file_parts import FilePart, suffix_of
from byheart.store.disk import DiskStore
from byheart.store.protocol import digest
from byheart.tables.documents import PAGED_SUFFIXES, Reader, reader_process
from byheart.tables.text import decode

log = logging.getLogger(__name__)

# Of all the documents of one request.
MAX_MEGABYTES = 100
MAX_CHARACTERS = 50_000_000
# Of each file.
MAX_PAGES = 2_000
MAX_READER_MEGABYTES = 2048

_KEPT_CHARACTERS = 50_000_000
_KEPT_FILES = 4096
_POLL_SECONDS = 0.02

_READERS = Turns(4)
_READERS_OF_TENANT = Turns(2)

# From the id of one of the tenant's files to its name and its content.
Uploads = Callable[[str], tuple[str, BinaryIO]]


class FileText(NamedTuple):
    name: str
    text: str
    paged: bool


class DocumentReader:
    """Threads and tenants share it. A chat sends its files again with each turn, so it keeps their texts."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._kept: OrderedDict[tuple[str, bytes], list[str]] = OrderedDict()  # oldest first
        self._size = 0
        self._lock = threading.Lock()
        self._same_file = Turns(1)

    def once(self, tenant: str, file: bytes, read: Callable[[], list[str]]) -> list[str]:
        """`file` is a hash of all that the texts depend on."""
        key = tenant, file
        with self._same_file.of(key):
            with self._lock:
                if key in self._kept:
                    self._kept.move_to_end(key)
                    return self._kept[key]
            texts = read()
            if self.settings.cache:
                self._keep(key, texts)
            return texts

    def forget(self, tenant: str | None) -> None:
        """One tenant's texts, or all."""
        with self._lock:
            for key in [key for key in self._kept if tenant in (None, key[0])]:
                self._drop(key)

    def _keep(self, key: tuple[str, bytes], texts: list[str]) -> None:
        with self._lock:
            self._kept[key] = texts
            self._size += sum(map(len, texts))
            while self._size > _KEPT_CHARACTERS or len(self._kept) > _KEPT_FILES:
                self._drop(next(iter(self._kept)))

    def _drop(self, key: tuple[str, bytes]) -> None:
        self._size -= sum(map(len, self._kept.pop(key)))


@dataclass(frozen=True, kw_only=True)
class LocalReader(Reader):
    """For a program's own files, which need neither a process nor a request's limits."""

    kept: DocumentReader

    def read(self, data: bytes, name: str, suffix: str | None = None) -> str:
        read, file = super().read, digest("local", name, str(suffix), data)
        return self.kept.once("", file, lambda: [read(data, name, suffix)])[0]


class Reading:
    """The documents of one request, which share its limits."""

    def __init__(self, reader: DocumentReader, tenant: str, uploads: Uploads | None, *, store: bool) -> None:
        self._reader, self._tenant, self._uploads = reader, tenant, uploads
        self._stores = store and reader.settings.cache
        self._bytes_left, self._characters_left = MAX_MEGABYTES << 20, MAX_CHARACTERS
        self._seconds_left = reader.settings.read_seconds

    def read(self, part: FilePart, *, split: bool = False) -> list[FileText]:
        """One text, unless it is a mailbox that is `split` into its messages."""
        try:
            texts = self._read(part, split)
            self._characters_left -= sum(len(each.text) for each in texts)
            if self._characters_left < 0:
                raise RequestError(
                    f"the request's documents have more than {MAX_CHARACTERS:,} characters, the limit"
                )
            if blank := next((each.name for each in texts if not each.text.strip()), None):
                raise RequestError(f"{blank} is empty")  # a failed export; the model would make it up
        except RequestError as error:
            raise RequestError(f"{part.origin}: {error}", param=part.origin, code=error.code) from None
        return [each._replace(text=each.text.removesuffix("\n")) for each in texts]

    def _read(self, part: FilePart, split: bool) -> list[FileText]:
        if part.text is not None:
            name = part.name or "the document"
            return [FileText(name, decode(part.text.encode(errors="surrogatepass"), name), paged=False)]
        name, data = self._content(part)
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise RequestError(f"with {name}, the request's files pass the limit of {MAX_MEGABYTES} MiB")
        suffix = suffix_of(name, part.media_type, data)
        job = reader_process.Job(
            data,
            name,
            suffix,
            splits_mailbox=split and suffix == ".mbox",
            most_pages=MAX_PAGES,
            most_characters=MAX_CHARACTERS,
            seconds=self._seconds_left,
            tenant=self._tenant,
            store=pickle.dumps(DiskStore.from_settings(self._reader.settings)) if self._stores else None,
        )
        file = digest(suffix, str(job.splits_mailbox), data)
        texts = self._reader.once(self._tenant, file, partial(self._take_turn, job))
        if job.splits_mailbox:
            return [FileText(f"{name}#{number}", text, paged=False) for number, text in enumerate(texts, 1)]
        return [FileText(name, texts[0], paged=suffix in PAGED_SUFFIXES)]

    def _take_turn(self, job: reader_process.Job) -> list[str]:
        with _READERS_OF_TENANT.of(self._tenant), _READERS.of(None):
            start = time.monotonic()
            try:
                return list(run_reader(reader_process, job))
            except TimeoutError:
                raise RequestError(
                    f"{job.name} was not read within the {self._reader.settings.read_seconds:g} seconds "
                    "that a request's files may take; send fewer pages, or raise the server's --read-seconds",
                    code="read_timeout",
                ) from None
            finally:
                self._seconds_left -= time.monotonic() - start

    def _content(self, part: FilePart) -> tuple[str, bytes]:
        if part.file_id is None:
            return part.name or "the file", part.decoded()
        if self._uploads is None:
            raise RequestError(
                "only a server has files with ids; send the file's data", code="file_not_found"
            )
        name, file = self._uploads(part.file_id)
        with file:
            return part.named(name), file.read(self._bytes_left + 1)


def run_reader(program: ModuleType, job: reader_process.Limited) -> Any:
    """What a program that calls `reader_process.serve` found. Raises TimeoutError."""
    if job.seconds <= 0:
        raise TimeoutError
    # -P keeps modules in the server's working directory from being imported.
    command = [sys.executable, "-P", "-m", program.__name__]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as written:
        pickle.dump(job, given)
        given.seek(0)
        # In a session of its own, Ctrl-C at the server's terminal leaves it to finish with its request.
        with subprocess.Popen(command, stdin=given, stdout=written, start_new_session=True) as process:
            try:
                _watch(process, job)
            finally:
                process.kill()
        if process.returncode:
            raise RequestError(f"cannot read {job.name}: its reader ended with status {process.returncode}")
        written.seek(0)
        result = json.load(written)
    for warning in result["warnings"]:
        log.warning("%s", warning)
    if "error" in result:
        raise RequestError(result["error"])
    return result["found"]


def _watch(process: "subprocess.Popen[bytes]", job: reader_process.Limited) -> None:
    """Returns once the process has ended by itself."""
    deadline = time.monotonic() + job.seconds
    while process.poll() is None:
        stop_if_abandoned()
        if time.monotonic() > deadline:
            raise TimeoutError
        with suppress(psutil.Error):
            if psutil.Process(process.pid).memory_info().rss > MAX_READER_MEGABYTES << 20:
                raise RequestError(
                    f"{job.name} takes more than {MAX_READER_MEGABYTES:,} MiB of memory to read, the limit"
                )
        time.sleep(_POLL_SECONDS)
