"""From bytes to text, whole or a line at a time."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO

from byheart.errors import RequestError

MAX_DOCUMENT_MB = 256  # of a document's file, of its text, or of a table's row
MAX_LINE_LENGTH = MAX_DOCUMENT_MB << 20

UTF8_ADVICE = "save it as UTF-8"
ENCODING_ADVICE = f"{UTF8_ADVICE}, or give batch its --encoding, such as cp1252 or utf-16"


class EncodingError(RequestError):
    pass


def codec(encoding: str) -> str:
    """The name to decode with. UTF-8 may start with a byte-order mark."""
    try:
        "".encode(encoding)  # refuses codecs such as base64 too
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except (LookupError, ValueError):
        raise RequestError(f"there is no encoding named {encoding!r}; try cp1252 or utf-16") from None


def web_encoding(label: str | None, default: str) -> str:
    """What a page or a message means by its charset: for them, ISO 8859-1 has Windows's euro sign."""
    import webencodings

    known = webencodings.lookup(label or "")
    # Programs state ASCII without looking.
    if known is None or "ascii" in str(label).lower() or known.name in ("replacement", "x-user-defined"):
        return "utf-7" if label == "utf-7" else default
    return str(known.codec_info.name)


def decode(raw: bytes, source: str, encoding: str = "utf-8") -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding=codec(encoding)).read()
    except UnicodeError as error:
        raise EncodingError(_undecodable(source, encoding, error)) from None


def decode_lines(file: BinaryIO, name: str, encoding: str) -> Iterator[str]:
    """Every kind of line ending becomes \\n."""
    text = io.TextIOWrapper(file, encoding=codec(encoding))
    number = 1
    try:
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise RequestError(f"{name}: line {number} is over {MAX_DOCUMENT_MB} MB, the limit for a row")
            yield line
            number += 1
    except UnicodeError as error:
        raise RequestError(f"{_undecodable(name, encoding, error, number)}; {ENCODING_ADVICE}") from None


def check_size(size: int, name: str) -> None:
    if size > MAX_DOCUMENT_MB << 20:
        raise RequestError(f"{name} holds more than {MAX_DOCUMENT_MB} MB, the limit for one document")


def _undecodable(source: str, encoding: str, error: UnicodeError, first_line: int = 1) -> str:
    fault = str(error)
    if isinstance(error, UnicodeDecodeError):
        line = first_line + error.object.count(b"\n", 0, error.start)
        fault = f"line {line} has the byte {error.object[error.start]:#04x}"
    return f"{source} is not {encoding.upper()} text: {fault}"
