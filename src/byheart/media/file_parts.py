"""The parts of a message that are documents, under each spelling that clients use."""

import base64
import mimetypes
import re
from pathlib import PurePosixPath
from typing import Any

from byheart.errors import RequestError
from byheart.tables.documents import DOCUMENT_SUFFIXES, UNREAD_SUFFIXES, WORKBOOK_SUFFIXES, starts_mailbox

_MAX_NAME = 255
_DATA_URL = re.compile(r"data:([^,;]*)[^,]*;base64,", re.IGNORECASE)
_KNOWN_SUFFIXES = (DOCUMENT_SUFFIXES | WORKBOOK_SUFFIXES | UNREAD_SUFFIXES.keys()) - {""}
_OFFICE = "application/vnd.openxmlformats-officedocument"
# `mimetypes` knows these only from the system's tables, which differ between machines.
_SUFFIX_BY_TYPE = {
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
    "application/vnd.oasis.opendocument.spreadsheet": ".ods",
    "application/xhtml+xml": ".html",
    "application/mbox": ".mbox",
}
_BUILT_IN_TYPES = mimetypes.MimeTypes()


class FilePart(dict[str, Any]):
    """A document that is not read yet: a text, a file's data in base64, or the id of an uploaded file.

    Its name is only shown and looked at for a suffix. It is never opened.
    """

    def __init__(
        self,
        name: object = None,
        *,
        text: str | None = None,
        data: str | None = None,
        file_id: str | None = None,
        media_type: str = "",
        preface: str = "",
    ) -> None:
        super().__init__(type="file")
        if not isinstance(name, str | None):
            raise ValueError("a document's name must be a string")
        if data and (url := _DATA_URL.match(data)):
            media_type, data = url[1] or media_type, data[url.end() :]
        self.name, self.text, self.data, self.file_id = _printable(name or ""), text, data, file_id
        self.media_type = media_type
        self.preface = preface  # what the model is told about it
        self.origin: str | None = None  # a field of the request, for errors

    def at(self, origin: str) -> "FilePart":
        """The first origin that a part is given is the one that its sender knows."""
        self.origin = self.origin or origin
        return self

    def named(self, stored_name: str) -> str:
        return self.name or _printable(stored_name) or "the file"

    def decoded(self) -> bytes:
        try:
            return base64.b64decode("".join((self.data or "").split()), validate=True)
        except ValueError:
            raise RequestError("a file's data must be base64, or a data URL with base64") from None


def document_part(part: object) -> FilePart | None:
    """None for a part of any other type. Raises ValueError for a malformed one."""
    match part:
        case FilePart():
            return part
        case {"type": "file", "file": dict(file)}:
            return _from_openai(file)
        case {"type": "input_file" | "file"}:
            return _from_openai(part)
        case {"type": "document", **fields}:
            return _from_anthropic(fields)
    return None


def listed_document(entry: object, index: int) -> FilePart:
    """One of a chat's `documents`."""
    param = f"documents[{index}]"
    try:
        return _listed(entry, f"document {index + 1}").at(param)
    except ValueError as error:
        raise RequestError(f"{param}: {error}", param=param) from None


def _listed(entry: object, unnamed: str) -> FilePart:
    match entry:
        case str(text):
            return FilePart(unnamed, text=text)
        case {"text": str(text), **rest}:
            return FilePart(
                rest.get("name") or rest.get("title") or rest.get("filename") or unnamed, text=text
            )
        case dict() if part := document_part(entry):
            pass
        case {"file_data": _} | {"file_id": _} | {"file_url": _}:
            part = _from_openai(entry)
        case _:
            raise ValueError("a document must be a string, or an object with text, file_data or file_id")
    if part.file_id is None:
        part.name = part.name or unnamed
    return part


def suffix_of(name: str, media_type: str, start: bytes) -> str:
    """What tells the reader a file's format, beside its first bytes."""
    if start.startswith(b"%PDF-"):  # some clients call every file data.pdf, and others leave the name out
        return ".pdf"
    kind = media_type.lower()
    stated = _SUFFIX_BY_TYPE.get(kind) or _BUILT_IN_TYPES.guess_extension(kind)
    named = PurePosixPath(name).suffix.lower()
    if named in (".csv", ".tsv"):  # browsers on Windows call them Excel's
        return ""
    if named == ".pdf" and (stated in _KNOWN_SUFFIXES or kind.startswith("text/")):
        named = ""
    if not named and starts_mailbox(start):
        return ".mbox"
    return next((suffix for suffix in (named, stated) if suffix and suffix in _KNOWN_SUFFIXES), "")


def _from_openai(fields: Any) -> FilePart:
    name = fields.get("filename") or fields.get("name")
    match fields.get("file_data"), fields.get("file_id"):
        case str(data), None:
            return FilePart(name, data=data)
        case None, str(file_id):
            return FilePart(name, file_id=file_id)
    advice = "; a file_url is not fetched" if fields.get("file_url") else ""
    raise ValueError(f"a file needs either file_data or file_id{advice}")


def _from_anthropic(fields: dict[Any, Any]) -> FilePart:
    match fields:
        case {"citations": {"enabled": True}}:
            raise ValueError("citations are not supported here; /v1/chat/completions cites its `documents`")
    title, context = fields.get("title"), fields.get("context")
    if not isinstance(title, str | None) or not isinstance(context, str | None):
        raise ValueError("a document's title and context must be strings")
    preface = "\n".join(filter(None, [title and f"From {title}:", context]))
    match fields.get("source"):
        case {"type": "base64", "data": str(data), **rest}:
            return FilePart(title, data=data, media_type=str(rest.get("media_type")), preface=preface)
        case {"type": "text", "data": str(text)} | {"type": "content", "content": str(text)}:
            return FilePart(title, text=text, preface=preface)
        case {"type": "content", "content": list(blocks)}:
            return FilePart(title, text="\n\n".join(map(_text_of, blocks)), preface=preface)
        case {"type": "file", "file_id": str(file_id)}:
            return FilePart(file_id=file_id, preface=preface)  # its own name has the suffix
    raise ValueError("a document's source must be base64, text, content or a file; a URL is not fetched")


def _text_of(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    raise ValueError("a document's content can hold only blocks of text")


def _printable(name: str) -> str:
    """It goes into errors and the log. Of a long one, the end is kept, for its suffix."""
    return "".join(char if char.isprintable() else " " for char in name[-_MAX_NAME:])
