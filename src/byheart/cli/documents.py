"""The files of `byheart run --document` and `byheart warm`."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from byheart.cli.prompt import STDIN, as_prompt, read_document
from byheart.errors import RequestError
from byheart.retrieval.passages import Document
from byheart.tables.documents import DOCUMENT_SUFFIXES, IMAGE_SUFFIXES, PAGED_SUFFIXES, Reader
from byheart.tables.folder import list_documents, sources

log = logging.getLogger(__name__)

DocumentFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--document",
        metavar="FILE...",
        help="Answer from the best passages of these files or folders, and cite them.",
    ),
]


def separate_question(words: list[str]) -> tuple[list[str], list[str]]:
    """The files, and the question if there is one, among the words that follow --document's first file.

    The question is the word that is no file, and does not look like the name of a missing one.
    """
    questions = [word for word in words if not _is_file_name(word)]
    if len(questions) > 1:
        raise RequestError(f"there is no file {questions[0]!r}; a question with spaces needs quotes")
    return [word for word in words if word not in questions], questions


def read_documents(files: list[str], reader: Reader) -> list[Document]:
    """A folder is its documents, and a mailbox its messages. A file that is named twice counts once."""
    names: dict[str, str] = {}
    for file in files:
        for name in map(str, list_documents(Path(file))) if file and Path(file).is_dir() else [file]:
            names.setdefault(os.path.realpath(name), name)
    named = set(files)
    documents = [each for name in names.values() for each in _read(name, reader, is_named=name in named)]
    if not documents:
        raise RequestError(f"no text could be read in {', '.join(files)}")
    return documents


def _read(file: str, reader: Reader, *, is_named: bool) -> Iterator[Document]:
    suffix = Path(file).suffix.lower()
    if file == "-":
        yield _document(STDIN, read_document(file, reader), suffix)
    elif is_named or suffix not in IMAGE_SUFFIXES:
        for name, read in sources(Path(file), file, reader):
            yield _document(name, as_prompt(read(), name), suffix)
    else:
        try:
            yield _document(file, reader.read_file(Path(file), file), suffix)
        except RequestError as error:  # a logo or a diagram among a handbook's pages must not stop the rest
            log.warning("left out: %s", error)


def _document(name: str, text: str, suffix: str) -> Document:
    if text.isspace():
        raise RequestError(f"{name} is empty")
    return Document(name, text, paged=suffix in PAGED_SUFFIXES)


def _is_file_name(word: str) -> bool:
    suffix = Path(word).suffix.lower()
    looks_like_one = bool(suffix) and suffix in DOCUMENT_SUFFIXES and len(word.split()) == 1
    return word == "-" or looks_like_one or os.path.lexists(word)
