"""The files of `byheart run --document` and `byheart warm`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from byheart.cli.prompt import STDIN, read_document
from byheart.errors import RequestError
from byheart.retrieval.files import as_document, read_files
from byheart.retrieval.passages import Document
from byheart.tables.documents import DOCUMENT_SUFFIXES, Reader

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
    return read_files(files, reader, {"-": lambda: as_document(STDIN, read_document("-", reader))})


def _is_file_name(word: str) -> bool:
    suffix = Path(word).suffix.lower()
    looks_like_one = bool(suffix) and suffix in DOCUMENT_SUFFIXES and len(word.split()) == 1
    return word == "-" or looks_like_one or os.path.lexists(word)
