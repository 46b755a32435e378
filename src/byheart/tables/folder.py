"""Documents as a table: a row for each, with its path in `file` and its text in `text`."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from byheart.errors import RequestError
from byheart.tables.documents import DOCUMENT_SUFFIXES, Reader, is_mailbox
from byheart.tables.table import Row, Table, Unreadable, table_of

log = logging.getLogger(__name__)

_NAMED = 100  # files in one warning

# A document's name, and what reads it.
Source = tuple[str, Callable[[], str]]


def read_folder(folder: Path, reader: Reader, limit: int | None = None) -> Table:
    paths = list_documents(folder)
    named = (
        source for path in paths for source in sources(path, path.relative_to(folder).as_posix(), reader)
    )
    return documents_table(str(folder), named, limit)


def documents_table(name: str, documents: Iterable[Source], limit: int | None = None) -> Table:
    """Those past the limit are only counted, as a scan takes seconds."""
    numbered = enumerate(documents)
    return table_of(
        name,
        (
            _row(*each) if limit is None or at < limit else _unread(each[0], "it is past --limit")
            for at, each in numbered
        ),
    )


def sources(path: Path, name: str, reader: Reader) -> Iterator[Source]:
    """A file is one document, but for a mailbox, which is its messages."""
    name = file_name(name)
    if not is_mailbox(path, name):
        yield name, partial(reader.read_file, path, name)
        return
    from byheart.tables.documents.mail import split_mailbox

    try:
        with path.open("rb") as file:
            for number, message in enumerate(split_mailbox(file, name), 1):
                yield f"{name}#{number}", partial(reader.read, message, f"{name}#{number}", ".eml")
    except OSError as error:
        yield name, partial(_fail, RequestError(f"cannot read {name}: {error.strerror}"))
    except RequestError as error:
        yield name, partial(_fail, error)


def file_name(name: str) -> str:
    """Bytes that are not UTF-8 are spelt out, so that it can go into a prompt."""
    return os.fsencode(name).decode(errors="backslashreplace")


def list_documents(folder: Path) -> list[Path]:
    """A warning names the folder's other files."""
    files = list_files(folder)
    documents = [path for path in files if path.suffix.lower() in DOCUMENT_SUFFIXES]
    others = [path for path in files if path.suffix.lower() not in DOCUMENT_SUFFIXES]
    if not documents:
        raise RequestError(
            f"{folder} has no documents" + (f", only {_listed(others, folder)}" if others else "")
        )
    report_unread(others, folder, "documents")
    return documents


def list_files(folder: Path) -> list[Path]:
    """At any depth, in the order of their paths, less hidden files and Word's lock files."""

    def report(error: OSError) -> None:
        log.warning("%s is left out: %s", error.filename, error.strerror)

    files = []
    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            log.warning("%s is left out, as it is a link to a folder", link)
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    # A broken link fails as a row. A pipe would wait for ever.
    return sorted(path for path in files if path.is_file() or not path.exists())


def report_unread(paths: list[Path], folder: Path, kind: str) -> None:
    if paths:
        log.warning("%s: only its %s are read, and not %s", folder, kind, _listed(paths, folder))


def _listed(paths: list[Path], folder: Path) -> str:
    names = ", ".join(repr(path.relative_to(folder).as_posix()) for path in paths[:_NAMED])
    return names + (f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else "")


def _row(name: str, read: Callable[[], str]) -> Row:
    try:
        return {"file": name, "text": read()}
    except RequestError as error:
        return _unread(name, str(error))


def _unread(name: str, reason: str) -> Row:
    return Unreadable({"file": name, "text": ""}, reason)


def _fail(error: RequestError) -> str:
    raise error
