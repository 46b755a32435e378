"""The documents in files and folders on this machine."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from byheart.errors import RequestError
from byheart.retrieval.passages import Document
from byheart.tables.documents import IMAGE_SUFFIXES, PAGED_SUFFIXES, Reader
from byheart.tables.folder import list_documents, sources

log = logging.getLogger(__name__)


def read_files(
    files: list[str], reader: Reader, others: Mapping[str, Callable[[], Document]] | None = None
) -> list[Document]:
    """A folder is its documents, and a mailbox its messages. A file that is named twice counts once.

    `others` reads the names that are no files, such as `-`.
    """
    names: dict[str, str] = {}
    for file in files:
        for name in map(str, list_documents(Path(file))) if file and Path(file).is_dir() else [file]:
            names.setdefault(os.path.realpath(name), name)
    named, documents = set(files), list[Document]()
    for name in names.values():
        documents += [others[name]()] if others and name in others else _read(name, reader, name in named)
    if not documents:
        raise RequestError(f"no text could be read in {', '.join(files)}")
    return documents


def as_document(name: str, text: str, suffix: str = "") -> Document:
    if not text.strip():  # a failed export; the model would make its contents up
        raise RequestError(f"{name} is empty")
    return Document(name, text.removesuffix("\n"), paged=suffix in PAGED_SUFFIXES)


def _read(file: str, reader: Reader, is_named: bool) -> Iterator[Document]:
    suffix = Path(file).suffix.lower()
    if is_named or suffix not in IMAGE_SUFFIXES:
        for name, read in sources(Path(file), file, reader):
            yield as_document(name, read(), suffix)
    else:
        try:
            yield as_document(file, reader.read_file(Path(file), file), suffix)
        except RequestError as error:  # a logo or a diagram among a handbook's pages must not stop the rest
            log.warning("left out: %s", error)
