"""Where a job's table goes. A file appears whole or not at all, and replaces only the job's own."""

import hashlib
import math
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from byheart.errors import ByheartError, SettingsError
from byheart.jobs.journal import Journal
from byheart.store.atomic import atomic_write, partial_of
from byheart.tables.table import Kind, Row
from byheart.tables.write import FORMATS, find_writer

_SUFFIXES = {f".{format}": format for format in FORMATS} | {".ndjson": "jsonl", ".pq": "parquet"}


@dataclass(frozen=True)
class Output:
    path: Path | None  # None: standard output
    format: str
    source: str  # the input's whole path; another input's output is not this job's
    overwrite: bool = False

    @classmethod
    def choose(cls, path: str | None, format: str | None, source: str, *, overwrite: bool = False) -> Self:
        file = None if path in (None, "-", "/dev/stdout") else Path(str(path))
        if file and file.is_dir():
            raise SettingsError(f"{path} is a folder; name a file in it")
        if file and file.exists() and Path(source).exists() and file.samefile(source):
            raise SettingsError(f"{path} is the input; name another file for the output")
        if format is None:
            format = "jsonl" if file is None or _is_device(file) else _SUFFIXES.get(file.suffix.lower())
        if format not in FORMATS:
            formats = ", ".join(FORMATS)
            raise SettingsError(
                f"the output's name must end in, or --format must be, one of {formats}; "
                "--format may also be openai"
            )
        if file is None and format in ("xlsx", "parquet"):
            raise SettingsError(f"{format} needs a file: give -o")
        find_writer(format)
        return cls(file, format, os.path.realpath(source), overwrite)

    @property
    def name(self) -> str:
        """The same for every run of the job."""
        return os.path.realpath(self.path) if self.path else f"-{self.source}"

    @property
    def is_stream(self) -> bool:
        """Several jobs may write to it, one after another or at once."""
        return self.path is None or _is_device(self.path)

    def holds_more_than(self, count: int, journal: Journal) -> bool:
        """Whether a sample of so many rows would take the place of this job's longer table."""
        target = Path(self.name)
        if self.overwrite or self.is_stream or not target.exists():
            return False
        mark = self._mark(target)
        sizes = journal.recall("sizes") or {}
        return mark in (journal.recall("outputs") or []) and sizes.get(mark[1], math.inf) > count

    def check(self, journal: Journal, rows: int, columns: int) -> None:
        """Finds out before the work what would go wrong after it."""
        if self.format == "xlsx":
            from byheart.tables.workbook_writer import check_fits

            check_fits(rows, columns)
        if not self.is_stream:
            self._check_is_ours(journal)
            try:
                partial = partial_of(Path(self.name))
                partial.touch()
                partial.unlink()
            except OSError as error:
                raise SettingsError(f"cannot write {self.path}: {error.strerror}") from None

    def write(self, journal: Journal, columns: Mapping[str, Kind], rows: Iterable[Row], count: int) -> None:
        write = find_writer(self.format)
        if self.path is None:
            write(sys.stdout.buffer, columns, rows)
            sys.stdout.buffer.flush()
            return
        try:
            if _is_device(self.path):
                with self.path.open("wb") as stream:
                    write(stream, columns, rows)
                return
            with atomic_write(Path(self.name)) as partial:
                with partial.open("wb") as stream:
                    write(stream, columns, rows)
                self._claim(partial, journal, count)
        except OSError as error:
            reason = error.strerror or error
            raise ByheartError(
                f"cannot write {self.path}: {reason}; the answers are kept for the next run"
            ) from None

    def _claim(self, partial: Path, journal: Journal, count: int) -> None:
        """Notes the new file as this job's, just before it takes the old one's place."""
        target = Path(self.name)
        self._check_is_ours(journal)
        ours = [self._mark(partial)]
        if target.exists():
            shutil.copymode(target, partial)
            ours += [mark for mark in [self._mark(target)] if mark in (journal.recall("outputs") or [])]
        sizes = (journal.recall("sizes") or {}) | {ours[0][1]: count}  # in rows, by the file's hash
        journal.note("sizes", {file: sizes[file] for _, file in ours if file in sizes})
        journal.note("outputs", ours)  # both, as a kill may come on either side of the renaming

    def _check_is_ours(self, journal: Journal) -> None:
        target = Path(self.name)
        if self.overwrite or not target.exists() or not target.stat().st_size:
            return
        if self._mark(target) not in (journal.recall("outputs") or []):
            raise SettingsError(
                f"{self.path} exists, and was edited or is not this input's output; --overwrite replaces it"
            )

    def _mark(self, path: Path) -> list[str]:
        with path.open("rb") as file:
            return [self.source, hashlib.file_digest(file, "sha256").hexdigest()]


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which must be written to and never replaced."""
    return path.exists() and not path.is_file()
