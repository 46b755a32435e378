"""Reads the documents that requests bring, under limits, and each only once."""

import io
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, NamedTuple

from byheart.config.settings import Settings
from byheart.decoding.abandonment import Turns
from byheart.errors import RequestError
from byheart.media.file_parts import FilePart, suffix_of
from byheart.media.readers import run_reader, store_for_scans
from byheart.store.protocol import digest
from byheart.tables.documents import PAGED_SUFFIXES, START_BYTES, Reader, is_plain_text, reader_process
from byheart.tables.text import UTF8_ADVICE, EncodingError, decode

# Of all the documents of one request.
MAX_MEGABYTES = 100
MAX_CHARACTERS = 50_000_000

MAX_PAGES = 2_000  # of each file

_KEPT_CHARACTERS = 50_000_000
_KEPT_FILES = 4096
_BLOCK_BYTES = 1 << 20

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
            if self.settings.cache and sum(map(len, texts)) <= _KEPT_CHARACTERS:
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
        self._stores = store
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
        name, file = self._open(part)
        with file:
            self._bytes_left -= file.seek(0, io.SEEK_END)
            if self._bytes_left < 0:
                raise RequestError(f"with {name}, the request's files pass the limit of {MAX_MEGABYTES} MiB")
            suffix = suffix_of(name, part.media_type, start := _from_start(file).read(START_BYTES))
            splits = split and suffix == ".mbox"
            if is_plain_text(start, suffix):  # starting a process would take far longer
                read = partial(_plain_texts, file, name)
            else:
                read = partial(self._take_turn, file, name, suffix, splits=splits)
            # In blocks, so that a large upload is not in memory for each request that waits for its turn.
            blocks = map(digest, iter(partial(_from_start(file).read, _BLOCK_BYTES), b""))
            texts = self._reader.once(self._tenant, digest(suffix, str(splits), *blocks), read)
        if splits:
            return [FileText(f"{name}#{number}", text, paged=False) for number, text in enumerate(texts, 1)]
        return [FileText(name, texts[0], paged=suffix in PAGED_SUFFIXES)]

    def _take_turn(self, file: BinaryIO, name: str, suffix: str, *, splits: bool) -> list[str]:
        with _READERS_OF_TENANT.of(self._tenant), _READERS.of(None):
            job = reader_process.Job(
                _from_start(file).read(),
                name,
                suffix,
                splits_mailbox=splits,
                most_pages=MAX_PAGES,
                most_characters=MAX_CHARACTERS,
                seconds=self._seconds_left,
                tenant=self._tenant,
                store=store_for_scans(self._reader.settings) if self._stores else None,
            )
            start = time.monotonic()
            try:
                return list(run_reader(reader_process, job))
            except TimeoutError:
                raise RequestError(
                    f"{name} was not read within the {self._reader.settings.read_seconds:g} seconds "
                    "that a request's files may take; send fewer pages, or raise the server's --read-seconds",
                    code="read_timeout",
                ) from None
            finally:
                self._seconds_left -= time.monotonic() - start

    def _open(self, part: FilePart) -> tuple[str, BinaryIO]:
        if part.file_id is None:
            return part.name or "the file", io.BytesIO(part.decoded())
        if self._uploads is None:
            raise RequestError(
                "only a server has files with ids; send the file's data", code="file_not_found"
            )
        name, file = self._uploads(part.file_id)
        return part.named(name), file


def _plain_texts(file: BinaryIO, name: str) -> list[str]:
    try:
        return [decode(_from_start(file).read(), name)]
    except EncodingError as error:
        raise RequestError(f"{error}; {UTF8_ADVICE}") from None


def _from_start(file: BinaryIO) -> BinaryIO:
    file.seek(0)
    return file
