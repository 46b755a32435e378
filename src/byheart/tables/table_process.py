"""Reads uploaded files into stored rows. It is a program, which can be killed at a limit."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from byheart.errors import RequestError
from byheart.tables.documents import DOCUMENT_SUFFIXES, Reader, reader_process
from byheart.tables.documents.ocr import Ocr
from byheart.tables.folder import documents_table, sources
from byheart.tables.read import read_table
from byheart.tables.stored_rows import StoredRows
from byheart.tables.table import Row, Table, whole_text
from byheart.tables.text import codec

MAX_ROWS = 1_000_000
MAX_COLUMNS = 16_384  # as in a sheet

_MOST_WARNINGS = 20


class Job(NamedTuple):
    files: list[tuple[Path, str]]  # each with the name that its client gave it, which is never opened
    target: Path
    name: str
    sheet: str | None
    encoding: str
    wanted: list[str]
    most_megabytes: int
    seconds: float
    tenant: str
    store: bytes | None


def check_shape(name: str, rows: int, columns: int) -> None:
    for count, most, things in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > most:
            raise RequestError(f"{name} has more than {most:,} {things}, the limit")


def _store(job: Job, ocr: Ocr) -> dict[str, Any]:
    logging.getLogger("byheart").addHandler(warnings := reader_process.Warnings())
    table = _read(job, ocr)
    check_shape(job.name, len(table.rows), len(table.columns))
    with closing(StoredRows(job.target)) as rows:
        rows.fill(_within_limit(job, table))
    return {
        "columns": list(map(whole_text, table.columns)),
        "row_count": len(table.rows),
        "warnings": list(map(whole_text, warnings.messages[:_MOST_WARNINGS])),
    }


def _read(job: Job, ocr: Ocr) -> Table:
    if len(job.files) == 1:
        ((path, name),) = job.files
        return read_table(
            str(path), name=name, encoding=job.encoding, sheet=job.sheet, wanted=job.wanted, ocr=ocr
        )
    codec(job.encoding)
    for _, name in job.files:
        if PurePath(name).suffix.lower() not in DOCUMENT_SUFFIXES:
            raise RequestError(f"several files must all be documents, and {name} is not one; send it alone")
    reader = Reader(job.encoding, ocr)
    return documents_table(job.name, chain.from_iterable(sources(*file, reader) for file in job.files))


def _within_limit(job: Job, table: Table) -> Iterator[Row]:
    for row in table.rows:
        if job.target.stat().st_size > job.most_megabytes << 20:
            raise RequestError(f"{job.name} takes more than {job.most_megabytes:,} MiB once read, the limit")
        yield row


if __name__ == "__main__":
    reader_process.serve(_store)
