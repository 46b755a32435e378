"""The plain text of a document of any kind. Each format's library is imported when a file needs it."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from byheart.errors import RequestError
from byheart.tables.containers import COMPOUND_START, ZIP_START
from byheart.tables.documents.marks import with_check_boxes
from byheart.tables.documents.ocr import Ocr
from byheart.tables.text import ENCODING_ADVICE, MAX_DOCUMENT_MB, EncodingError, check_size, decode

OFFICE_SUFFIXES = frozenset({".docx", ".docm", ".dotx", ".doc", ".odt", ".rtf", ".pptx", ".odp"})
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff"})
PAGED_SUFFIXES = frozenset({".pdf", ".tif", ".tiff"})
WEB_SUFFIXES = frozenset({".html", ".htm", ".xhtml"})
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
# Those that are rows of a folder. Tables are not: one of them may be the batch's own output.
DOCUMENT_SUFFIXES = frozenset(
    {"", ".txt", ".text", ".md", ".markdown", ".rst", ".log", ".xml", ".json", ".yaml", ".yml", ".tex"}
    | {".srt", ".vtt", ".pdf", ".eml", ".mbox"}
    | OFFICE_SUFFIXES
    | IMAGE_SUFFIXES
    | WEB_SUFFIXES
)
# What to save the others as.
UNREAD_SUFFIXES = {".pages": "DOCX", ".numbers": "XLSX", ".ppt": "PPTX", ".msg": "EML", ".heic": "JPEG"}

START_BYTES = 1024  # of a file, which are enough to tell its format

_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")
_OFFICE_STARTS = (ZIP_START, COMPOUND_START, b"{\\rtf")
_CONVERTED_STARTS = (b"%PDF-", *_IMAGE_STARTS, *_OFFICE_STARTS)
_CONVERTED_SUFFIXES = frozenset({".pdf", ".eml", ".mbox"}).union(
    OFFICE_SUFFIXES, IMAGE_SUFFIXES, WEB_SUFFIXES, WORKBOOK_SUFFIXES, UNREAD_SUFFIXES
)
_MAILBOX_START = re.compile(rb"From (.* \d\d:\d\d.*|\r?)\n[!-9;-~]+:")
_WEB_START = re.compile(rb"\W*<(?:!doctype html|html)", re.IGNORECASE)


@dataclass(frozen=True)
class Reader:
    encoding: str = "utf-8"  # of text that does not state its own
    ocr: Ocr = field(default_factory=Ocr)
    most_pages: int | None = None  # of a PDF, where the usual limit is too high

    def read_file(self, path: Path, name: str | None = None) -> str:
        """`name` is what errors call the file."""
        name = name or str(path)
        try:
            with path.open("rb") as file:
                data = file.read((MAX_DOCUMENT_MB << 20) + 1)
        except OSError as error:
            raise RequestError(f"cannot read {name}: {error.strerror}") from None
        return self.read(data, name, ".mbox" if is_mailbox(path, name) else None)

    def read(self, data: bytes, name: str, suffix: str | None = None) -> str:
        """A form feed starts each later page of a PDF or a TIFF file.

        A format's first bytes count for more than the suffix, which is the name's unless it is given.
        """
        check_size(len(data), name)
        suffix = PurePath(name).suffix.lower() if suffix is None else suffix
        try:
            if is_plain_text(data, suffix):
                text = decode(data, name, self.encoding)
            else:
                text = with_check_boxes(self._converted(data, name, suffix), name)
        except EncodingError as error:
            raise EncodingError(f"{error}; {ENCODING_ADVICE}") from None
        check_size(len(text), name)
        return text

    def _converted(self, data: bytes, name: str, suffix: str) -> str:
        if suffix in UNREAD_SUFFIXES:
            raise unread_format(name, suffix)
        if data.startswith(_IMAGE_STARTS):
            from byheart.tables.documents.scans import read_scan

            return read_scan(data, name, self.ocr)
        if data.startswith(b"%PDF-") or suffix == ".pdf":
            from byheart.tables.documents.pdf import read_pdf

            return read_pdf(data, name, self.ocr, self.most_pages)
        if suffix in IMAGE_SUFFIXES:
            raise RequestError(f"{name} is not a PNG, JPEG or TIFF image")
        # Programs that export "Word" and "Excel" files often write a web page.
        if suffix in WEB_SUFFIXES or (suffix in (".doc", ".xls") and _WEB_START.match(data)):
            from byheart.tables.documents.web_page import read_web_page

            return read_web_page(data, name, self.encoding, self.ocr)
        if suffix in WORKBOOK_SUFFIXES:
            from byheart.tables.workbooks import workbook_text

            return workbook_text(name, io.BytesIO(data))
        if suffix in OFFICE_SUFFIXES or data.startswith(_OFFICE_STARTS):
            from byheart.tables.documents.office import read_office

            return read_office(data, name, suffix, self.ocr)
        from byheart.tables.documents.mail import read_mailbox, read_message

        return (read_message if suffix == ".eml" else read_mailbox)(data, name, self)


def is_plain_text(start: bytes, suffix: str) -> bool:
    return suffix not in _CONVERTED_SUFFIXES and not start.startswith(_CONVERTED_STARTS)


def starts_mailbox(start: bytes) -> bool:
    return bool(_MAILBOX_START.match(start))


def is_mailbox(path: Path, name: str | None = None) -> bool:
    """Those of Thunderbird and Apple Mail have no suffix. `name` is its own, if its path has another."""
    suffix = PurePath(path if name is None else name).suffix.lower()
    with suppress(OSError):
        if not suffix and path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return starts_mailbox(file.read(START_BYTES))
    return suffix == ".mbox"


def unread_format(name: str, suffix: str) -> RequestError:
    return RequestError(f"{name} is in a format that cannot be read; save it as {UNREAD_SUFFIXES[suffix]}")
