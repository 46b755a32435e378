"""A job on rows that come from Python, and go back as dicts or as a DataFrame."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.jobs.distilling import runner_for
from byheart.jobs.journal import Journal
from byheart.tables.documents.scan_cache import cached_ocr
from byheart.tables.frames import Column, Frame, as_frame
from byheart.tables.read import read_table
from byheart.tables.table import Kind, Row, Table, table_of
from byheart.tables.values import python_value
from byheart.tasks.definition import Assembly, Definition
from byheart.tasks.distillation import Agreement
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.task import Executor, Task
from byheart.tasks.typed_answers import TypedAnswers

_TYPES: dict[Kind, type] = {"text": str, "integer": int, "number": float, "boolean": bool}


@dataclass(frozen=True)
class PythonJob:
    definition: Definition
    settings: Settings
    assemble: Callable[[Definition, Sequence[str], str], Assembly]  # for an input's columns and its name
    load: Callable[[], Executor]
    form: type[BaseModel] | None = None
    agree: float | None = None
    resume: str | None = None

    def fill(self, rows: Any) -> Any:
        """A frame for a frame, and otherwise an iterator. A mistake is raised at the call either way."""
        definition = self.definition
        given = _opened("the input", rows, definition.input_columns, self.settings)
        if isinstance(given, Table):
            name, columns, each = given.name, given.columns, iter(given.rows)
        elif (first := next(given, None)) is None:
            return iter(())
        else:
            name, columns, each = "the first row", list(first), chain([first], given)
        if definition.images:
            folder = Path(rows).absolute().parent if isinstance(rows, os.PathLike) else Path.cwd()
            definition = replace(definition, images=replace(definition.images, folder=folder))

        assembly = self.assemble(definition, columns, name)
        typed = None
        if definition.schema is not None and isinstance(assembly.plain, FieldsTask):
            typed = TypedAnswers(assembly.plain, self.form)
        filled = self._filled(each, assembly.task, assembly.agreement(self.agree), columns, typed)
        if isinstance(given, Table) and isinstance(given.rows, Frame):
            return _as_frame(given.rows, assembly.task, filled if len(given.rows) else (), typed)
        return filled

    def _filled(
        self,
        rows: Iterator[Row],
        task: Task,
        agreement: Agreement | None,
        columns: list[str],
        typed: TypedAnswers | None,
    ) -> Iterator[Row]:
        name, settings = self.resume, self.settings
        with closing(Journal(None) if name is None else Journal.named(f"python:{name}", settings)) as journal:
            runner = runner_for(task, self.load(), journal, agreement, settings)
            while window := list(islice(rows, runner.window_rows)):
                for row, result in zip(window, runner.answer(window), strict=True):
                    result, values = typed.read(row, result) if typed else (result, {})
                    yield runner.task.output(row, result, columns) | values
            journal.finish()


def as_table(name: str, rows: object, wanted: Sequence[str], settings: Settings) -> Table:
    """From dicts, a DataFrame or a path. `wanted` names the columns that it should have."""
    given = _opened(name, rows, wanted, settings)
    return given if isinstance(given, Table) else table_of(name, given)


def as_row(row: object) -> Row:
    if not isinstance(row, Mapping):
        raise RequestError(f"each row must be a dict, not {type(row).__name__}", param="rows")
    return {str(name): python_value(value) for name, value in row.items()}


def _opened(name: str, rows: Any, wanted: Sequence[str], settings: Settings) -> Table | Iterator[Row]:
    if isinstance(rows, os.PathLike):
        with cached_ocr(settings) as ocr:
            return read_table(os.fspath(rows), wanted=wanted, ocr=ocr)
    if (frame := as_frame(rows, name, wanted)) is not None:
        return Table(name, frame.names, frame)
    # A text is never taken for a path, since a program may pass on what its own clients have sent.
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise RequestError(
            f"{name} must be a list of dicts, a DataFrame or a pathlib.Path, not {type(rows).__name__}",
            param="rows",
        )
    return map(as_row, rows)


def _as_frame(frame: Frame, task: Task, filled: Iterable[Row], typed: TypedAnswers | None) -> Any:
    columns = task.columns(frame.names)  # the input's come first
    renamed = {old: new for old, new in zip(frame.names, columns, strict=False) if old != new}
    types = {name: _TYPES.get(kind) for name, kind in columns.items()} | (typed.types() if typed else {})
    added = {name: Column([], types[name]) for name in list(columns)[len(frame.names) :]}
    for row in filled:
        for name, column in added.items():
            column.values.append(row[name])
    return frame.with_columns(renamed, added)
