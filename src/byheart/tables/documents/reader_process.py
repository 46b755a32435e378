"""The reader as a program, which can be killed where a thread that is inside a library cannot be stopped.

Standard input is a pickled `Job`. Standard output is JSON, since a hostile file may have had a say in it.
"""

import io
import json
import logging
import math
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol

from byheart.errors import ByheartError, RequestError
from byheart.tables.documents import Reader
from byheart.tables.documents.ocr import Ocr
from byheart.tables.documents.scan_cache import ScanCache
from byheart.tables.text import ENCODING_ADVICE, UTF8_ADVICE


class Limited(Protocol):
    """What every reader's job has."""

    @property
    def name(self) -> str: ...

    @property
    def seconds(self) -> float: ...

    @property
    def tenant(self) -> str: ...

    @property
    def store(self) -> bytes | None:
        """A pickled DiskStore, for scans. It takes slow imports, so it is opened only for one."""


class Job(NamedTuple):
    data: bytes
    name: str
    suffix: str
    splits_mailbox: bool
    most_pages: int
    most_characters: int
    seconds: float
    tenant: str
    store: bytes | None


class Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def serve(read: Callable[[Any, Ocr], object]) -> None:
    """The whole of a reader's program. `read` takes its job and an OCR, and gives JSON values."""
    job: Limited = pickle.load(sys.stdin.buffer)
    signal.alarm(math.ceil(job.seconds) + 1)  # in case the server is gone by then
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for a library that prints
    logging.getLogger("byheart").addHandler(warnings := Warnings())
    try:
        with closing(ScanCache(partial(pickle.loads, job.store or b""), job.tenant)) as cache:
            result: dict[str, object] = {"found": read(job, Ocr(cache if job.store else None))}
    except ByheartError as error:
        result = {"error": str(error).replace(ENCODING_ADVICE, UTF8_ADVICE)}
    with output:
        json.dump(result | {"warnings": warnings.messages}, output)


def _read(job: Job, ocr: Ocr) -> list[str]:
    reader = Reader(ocr=ocr, most_pages=job.most_pages)
    if job.splits_mailbox:
        from byheart.tables.documents.mail import split_mailbox

        messages = enumerate(split_mailbox(io.BytesIO(job.data), job.name), 1)
        texts = [reader.read(message, f"{job.name}#{number}", ".eml") for number, message in messages]
    else:
        texts = [reader.read(job.data, job.name, job.suffix)]
    if sum(map(len, texts)) > job.most_characters:
        raise RequestError(f"{job.name} has more than {job.most_characters:,} characters, the limit")
    return texts


if __name__ == "__main__":
    serve(_read)
