"""Opens a table of any kind."""

import re
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path, PurePath
from typing import BinaryIO

from byheart.errors import RequestError
from byheart.tables.containers import COMPOUND_START, ZIP_START
from byheart.tables.delimited import is_delimited, read_delimited
from byheart.tables.documents import (
    DOCUMENT_SUFFIXES,
    UNREAD_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Reader,
    is_mailbox,
    unread_format,
)
from byheart.tables.documents.ocr import Ocr
from byheart.tables.folder import documents_table, file_name, read_folder, sources
from byheart.tables.json_lines import read_json_lines
from byheart.tables.spool import Spool
from byheart.tables.table import Table, table_of
from byheart.tables.text import codec, decode_lines

_JSON_START = re.compile(r"\s*(?:\{|\[\s*(?:\{|$))")
_EITHER_SUFFIXES = (".txt", ".text", ".log")  # of a table or of a document
_ONLY_DOCUMENT_SUFFIXES = DOCUMENT_SUFFIXES - {"", ".json", *_EITHER_SUFFIXES}


def read_table(
    path: str,
    *,
    name: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    wanted: Sequence[str] = (),
    limit: int | None = None,
    ocr: Ocr | None = None,
) -> Table:
    """Reads all of it now, so a later edit changes nothing. The path `-` is standard input.

    `wanted` names columns that it should have, which tell its header from a title. Of a folder or a
    mailbox, the documents past `limit` are counted and not read. `name` is the file's own, if it is
    stored under another. It decides the format, and is never opened.
    """
    codec(encoding)
    source, name, reader = Path(path), path if name is None else name, Reader(encoding, ocr or Ocr())
    suffix = PurePath(name).suffix.lower()
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise RequestError(f"--sheet is for workbooks, which {name} is not")
    if path == "-":
        return _read_text("standard input", sys.stdin.buffer, "", encoding, wanted)
    if source.is_dir():
        return read_folder(source, reader, limit)
    if suffix in UNREAD_SUFFIXES:
        raise unread_format(name, suffix)
    try:
        file = source.open("rb")
    except OSError as error:
        raise RequestError(f"cannot read {name}: {error.strerror}") from None
    with file:
        if is_mailbox(source, name):
            return documents_table(name, sources(source, PurePath(name).name, reader), limit)
        if suffix in _ONLY_DOCUMENT_SUFFIXES:
            return _one_row(name, reader.read_file(source, name))
        start = file.peek(len(COMPOUND_START))
        # Programs that export "Excel" files often write text, and Excel opens it.
        is_text = (
            suffix == ".xls" and not start.startswith((COMPOUND_START, ZIP_START)) and b"\0" not in start[:2]
        )
        if is_text and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            raise RequestError(f"{name} is HTML or XML under a workbook's name; open it and save it as XLSX")
        # These two are slow to import.
        if (suffix in WORKBOOK_SUFFIXES and not is_text) or start.startswith((COMPOUND_START, ZIP_START)):
            from byheart.tables.workbooks import read_workbook

            return read_workbook(name, file, wanted, sheet)
        if suffix in (".parquet", ".pq"):
            from byheart.tables.parquet import read_parquet

            return read_parquet(name, file)
        return _read_text(name, file, suffix, encoding, wanted)


def _read_text(name: str, file: BinaryIO, suffix: str, encoding: str, wanted: Sequence[str]) -> Table:
    lines = decode_lines(file, name, encoding)
    first = next(lines, "")
    whole: Iterable[str] = chain([first] if first else [], lines)
    if suffix in (".jsonl", ".ndjson", ".json") or (suffix != ".csv" and _JSON_START.match(first)):
        return read_json_lines(name, whole)
    whole = Spool(whole)
    if suffix in _EITHER_SUFFIXES and first and not is_delimited(name, whole, wanted):
        return _one_row(name, "".join(whole))
    if suffix == ".xls" and not is_delimited(name, whole, wanted):
        raise RequestError(
            f"{name} is neither a workbook nor a table of text" if first else f"{name} is empty"
        )
    return read_delimited(name, whole, wanted)


def _one_row(path: str, text: str) -> Table:
    return table_of(path, [{"file": file_name(Path(path).name), "text": text}])
