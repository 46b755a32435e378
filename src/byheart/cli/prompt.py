"""Gathers the prompt of `byheart run` from arguments, a file and standard input."""

import logging
import os
import re
import select
import sys
from pathlib import Path

from byheart.errors import RequestError
from byheart.tables.documents import Reader
from byheart.tables.text import decode

log = logging.getLogger(__name__)

# Cron, CI and ssh often leave standard input open and silent for ever.
IDLE_STDIN_SECONDS = 3.0

STDIN = "standard input"
_ESCAPE = re.compile(rb"""\\([nrt'"\\]|x[0-9a-fA-F]{2})""")


def unescape(argument: str) -> str:
    r"""Expand what llama.cpp expands in -p: \n, \r, \t, \', \", \\ and the byte \xHH."""
    raw = _ESCAPE.sub(
        lambda match: match[0].decode("unicode_escape").encode("latin-1"), os.fsencode(argument)
    )
    return os.fsdecode(raw)


def gather(prompt: str | None, file: str | None, reader: Reader) -> str | None:
    """The whole prompt, or None if there is none and the user is at a terminal."""
    if prompt is not None:
        decode(os.fsencode(prompt), "the prompt")  # only a check: the \r of an escape has to stay
    if file is not None:
        document = read_document(file, reader)
    elif _piped(may_be_idle=prompt is not None):
        document = _without_last_newline(reader.read(_stdin_bytes(), STDIN))
    elif prompt is None:
        return None
    else:
        document = ""
    # The document comes first, so that questions about one text share a prefix.
    whole = "\n\n".join(part for part in (document, prompt) if part)
    if not whole:
        raise RequestError("the prompt is empty")
    return whole


def read_document(file: str, reader: Reader) -> str:
    """The text that `-f FILE` puts before a question. `-` is standard input."""
    if file == "-":
        return as_prompt(reader.read(_stdin_bytes(), STDIN), STDIN)
    return as_prompt(reader.read_file(Path(file), file), file)


def read_template(file: str) -> str:
    """The text of `--prompt-file`, which is the user's own, and so is never converted."""
    if file == "-":
        return as_prompt(decode(_stdin_bytes(), STDIN), STDIN)
    return as_prompt(read_file(file), file)


def as_prompt(text: str, name: str) -> str:
    if not (text := _without_last_newline(text)):  # a failed export; the model would make its contents up
        raise RequestError(f"{name} is empty")
    return text


def read_file(path: str) -> str:
    try:
        return decode(Path(path).read_bytes(), path)
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}") from None


def _stdin_bytes() -> bytes:
    return sys.stdin.buffer.read() if sys.stdin else b""


def _without_last_newline(text: str) -> str:
    """As in llama.cpp: with it, a raw completion would start on the next line."""
    return text.removesuffix("\n")


def _piped(*, may_be_idle: bool) -> bool:
    if sys.stdin is None:  # closed, which reads as empty
        return True
    if sys.stdin.isatty():
        return False
    if may_be_idle and not select.select([sys.stdin], [], [], IDLE_STDIN_SECONDS)[0]:
        log.warning("standard input is silent, so it is left out; -f - waits for it, and </dev/null skips it")
        return False
    return True
