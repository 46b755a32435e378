"""Email: a message with its attachments, and a mailbox of messages."""

import codecs
import email
import email.policy
import io
import logging
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from email.headerregistry import BaseHeader, HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage
from itertools import chain, count, pairwise
from pathlib import PurePath
from typing import Any, BinaryIO, cast

from byheart.errors import RequestError
from byheart.tables.containers import reading
from byheart.tables.documents import DOCUMENT_SUFFIXES, IMAGE_SUFFIXES, WORKBOOK_SUFFIXES, Reader
from byheart.tables.documents.scans import read_attached_scan, read_figure
from byheart.tables.text import MAX_LINE_LENGTH, EncodingError, check_size, decode, web_encoding

log = logging.getLogger(__name__)

MAX_PARTS = 1_000

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_HEADER = re.compile(rb"[!-9;-~]+:")
_HEADER_LENGTH = 10_000  # past which the standard parser takes time that grows with the square
_WORD = re.compile(r"\w+")
_LINK = re.compile(r"https?://\S+")
_FILE_SUFFIXES = (DOCUMENT_SUFFIXES | WORKBOOK_SUFFIXES | {".csv", ".tsv"}) - {""}


class _Headers(HeaderRegistry):
    def __init__(self) -> None:
        super().__init__()
        for name in _HEADERS:  # as they were written: parsed, an address that breaks a rule would be lost
            self.map_to_type(name, cast(Any, UnstructuredHeader))

    def __call__(self, name: str, value: Any) -> BaseHeader:
        return super().__call__(name, value[:_HEADER_LENGTH])


_POLICY = email.policy.default.clone(header_factory=_Headers())


def read_message(data: bytes, name: str, reader: Reader) -> str:
    with reading(name, "an email"):
        message = _parse(data, name)
        if not message.keys():
            raise ValueError("it does not start with headers")
        return _joined(_Message(name, reader).texts(message), name)


def read_mailbox(data: bytes, name: str, reader: Reader) -> str:
    messages = enumerate(split_mailbox(io.BytesIO(data), name), 1)
    return _joined((read_message(each, f"{name}#{number}", reader) for number, each in messages), name)


def split_mailbox(file: BinaryIO, name: str) -> Iterator[bytes]:
    """Not with `mailbox`, which needs a path, and starts a message at a line such as "From now on"."""
    lines = iter(lambda: file.readline(MAX_LINE_LENGTH), b"")
    first = next((line for each in lines if (line := each.removeprefix(codecs.BOM_UTF8).lstrip())), b"")
    if not first.startswith(b"From "):
        raise RequestError(
            f"{name} is not a mailbox: it does not start with a From line" if first else f"{name} is empty"
        )
    message, last = bytearray(), first
    for line, following in pairwise(chain(lines, [b""])):
        is_start = line.startswith(b"From ") and (last.isspace() or re.search(rb" \d\d:\d\d:\d\d ", line))
        if is_start and _HEADER.match(following):
            yield bytes(message)
            message.clear()
        elif len(message) <= MAX_LINE_LENGTH:  # past which it is refused, and the others go on
            message += line[1:] if re.match(rb">+From ", line) else line
        last = line
    yield bytes(message)


def _parse(data: bytes, name: str) -> EmailMessage:
    parts = count()

    def new_part(policy: Any) -> EmailMessage:
        if next(parts) > MAX_PARTS:
            raise RequestError(f"{name} has more than {MAX_PARTS:,} parts, the limit")
        return EmailMessage(policy)

    policy = _POLICY.clone(message_factory=new_part)
    return email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=policy)


def _joined(texts: Iterator[str], name: str) -> str:
    kept, size = [], 0
    for text in texts:
        check_size(size := size + len(text), name)
        kept.append(text.replace("\f", "").strip())  # an attachment's pages are not the message's
    return "\n\n".join(filter(None, kept))


class _Message:
    def __init__(self, name: str, reader: Reader) -> None:
        self._name, self._reader = name, reader
        self._shown: set[str] = set()  # the ids of the pictures that its HTML shows

    def texts(self, message: EmailMessage) -> Iterator[str]:
        yield "\n".join(f"{header}: {message[header].strip()}" for header in _HEADERS if message[header])
        yield from self._part(message)

    def _part(self, part: EmailMessage) -> Iterator[str]:
        kind = part.get_content_type()
        children = cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []
        if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
            raise RequestError(
                f"{self._name} is sealed with S/MIME or PGP; save it from your mail program as PDF"
            )
        if kind == "multipart/alternative":
            shown = [child for child in children if child.get_content_type() != "text/calendar"]
            yield _one_of([_joined(self._part(child), self._name) for child in shown or children])
        elif kind in ("message/rfc822", "message/global") and children:
            yield "Attached message:"
            yield from self.texts(self._unwrapped(part, children[0]))
        elif kind.endswith("-signature"):
            return
        elif children:
            for child in children:
                yield from self._part(child)
        elif _is_body(part):
            yield self._text(part, self._name)
        else:
            yield self._attachment(part)

    def _unwrapped(self, part: EmailMessage, inner: EmailMessage) -> EmailMessage:
        """The standard forbids base64 for an attached message, but programs use it."""
        if str(part["Content-Transfer-Encoding"]).strip().lower() != "base64" or inner.keys():
            return inner
        inner["Content-Transfer-Encoding"] = "base64"
        return _parse(_bytes(inner), self._name)

    def _text(self, part: EmailMessage, name: str) -> str:
        text = decode(_bytes(part), name, web_encoding(part.get_content_charset(), self._reader.encoding))
        if str(part.get_param("format")).lower() == "flowed":
            text = _unflowed(text, deletes_spaces=str(part.get_param("delsp")).lower() == "yes")
        if part.get_content_type() != "text/html":
            return text
        from byheart.tables.documents.web_page import web_page_text

        self._shown.update(re.findall(r"cid:([^\s\"'>]+)", text))
        return web_page_text(text, name, self._reader.ocr)

    def _attachment(self, part: EmailMessage) -> str:
        kind, data = part.get_content_type(), _bytes(part)
        title = " ".join((part.get_filename() or kind).split())
        name = f"{title!r} in {self._name}"
        suffix = PurePath(part.get_filename("")).suffix.lower()
        if suffix not in _FILE_SUFFIXES:
            suffix = mimetypes.guess_extension(kind) or suffix
        if not data:
            text = ""
        elif suffix in IMAGE_SUFFIXES:
            read = read_figure if self._is_in_body(part) else read_attached_scan
            text = read(data, name, self._reader.ocr)
        elif kind == "text/html" and part.get_content_charset():
            text = self._text(part, name)
        elif suffix in _FILE_SUFFIXES or kind.startswith("text/") or data.startswith(b"%PDF-"):
            encoding = web_encoding(part.get_content_charset(), self._reader.encoding)
            try:
                text = replace(self._reader, encoding=encoding).read(data, name, suffix)
            except EncodingError as error:
                log.warning("left out: %s", error)
                return f"Attachment, not read: {title}"
        else:
            if kind.startswith("image/") and self._is_in_body(part):
                return ""
            log.warning("%s is left out, as its format cannot be read", name)
            return f"Attachment, not read: {title}"
        return f"Attachment: {title}\n{text}" if text else ""

    def _is_in_body(self, part: EmailMessage) -> bool:
        id = str(part["Content-ID"] or "").strip("<> ")
        return bool(id) and (id in self._shown or not part.is_attachment())


def _unflowed(text: str, *, deletes_spaces: bool) -> str:
    """By RFC 3676, a line that ends in a space goes on in the next, if that is quoted as deeply."""
    parts, flowing = [], None
    for quotes, line in re.findall(r"(?m)^(>*) ?(.*)$", text):
        if quotes != flowing:
            parts.append(f"\n{quotes} " if quotes else "\n")
        flowing = quotes if line.endswith(" ") and line != "-- " else None
        parts.append(line[:-1] if deletes_spaces and flowing is not None else line)
    return "".join(parts)[1:]


def _one_of(versions: list[str]) -> str:
    """The last is what mail programs show. One before it is kept too if it says something else."""
    *others, shown = versions or [""]
    words = set(_WORD.findall(shown))
    for other in others:
        own = _WORD.findall(_LINK.sub("", other))
        if 2 * sum(word in words for word in own) < len(own):
            return f"{other}\n\n{shown}"
    return shown


def _is_body(part: EmailMessage) -> bool:
    if part.get_content_maintype() == "multipart":  # whose boundary is missing
        return True
    is_file = part.get_filename() or part.is_attachment()
    return part.get_content_type() in ("text/plain", "text/html") and not is_file


def _bytes(part: EmailMessage) -> bytes:
    if encoding := part["Content-Transfer-Encoding"]:  # with a space after it, it would be passed over
        part.replace_header("Content-Transfer-Encoding", encoding.cte)
    return cast(bytes | None, part.get_payload(decode=True)) or b""
