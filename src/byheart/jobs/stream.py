"""A job on rows that come from Python, and go back as dicts."""

import datetime
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from typing import Any

import numpy as np

from byheart.errors import RequestError
from byheart.jobs.distilling import runner_for
from byheart.jobs.executor import LocalExecutor
from byheart.jobs.journal import Journal
from byheart.tables.table import Row
from byheart.tasks.definition import Assembly
from byheart.tasks.distillation import Agreement
from byheart.tasks.task import Task
from byheart.tasks.worker import Worker


def fill_rows(
    worker: Worker,
    rows: Iterable[Mapping[str, Any]],
    task_for: Callable[[list[str]], Assembly],
    agree: float | None,
    resume: str | None,
) -> Iterator[Row]:
    """Makes the task from the first row's keys at once, so that a mistake is raised at the call."""
    checked = map(as_row, rows)
    if (first := next(checked, None)) is None:
        return iter(())
    assembly = task_for(list(first))
    return _filled(
        worker, chain([first], checked), assembly.task, assembly.agreement(agree), list(first), resume
    )


def _filled(
    worker: Worker,
    rows: Iterator[Row],
    task: Task,
    agreement: Agreement | None,
    columns: list[str],
    resume: str | None,
) -> Iterator[Row]:
    journal = Journal(None) if resume is None else Journal.named(f"python:{resume}", worker.settings)
    with closing(journal):
        runner = runner_for(task, LocalExecutor(worker), journal, agreement, worker.settings)
        while window := list(islice(rows, runner.window_rows)):
            for row, result in zip(window, runner.answer(window), strict=True):
                yield runner.task.output(row, result, columns)
        journal.finish()


def as_row(row: object) -> Row:
    if not isinstance(row, Mapping):
        raise RequestError(f"each row must be a dict, not {type(row).__name__}", param="rows")
    return {str(name): _plain(value) for name, value in row.items()}


def _plain(value: Any) -> Any:
    """Python's own value for one of NumPy or pandas. pandas is slow to import, so its types go by name."""
    match value:
        case _ if type(value).__name__ in ("NaTType", "NAType"):
            return None
        case np.floating():
            return float(str(value))  # item() would make 1.100000023841858 of a float32's 1.1
        case np.datetime64() | np.timedelta64() if np.datetime_data(value.dtype)[0] == "ns":
            return value.astype(f"{value.dtype.char}8[us]").item()  # or it would be an int
        case np.generic():
            return value.item()
        case np.ndarray():
            return list(map(_plain, value)) if value.ndim else _plain(value[()])
        case datetime.datetime() if hasattr(value, "to_pydatetime"):
            return value.to_pydatetime(warn=False)
        case datetime.timedelta() if hasattr(value, "to_pytimedelta"):
            return value.to_pytimedelta()
        case list():
            return list(map(_plain, value))
        case tuple():
            return tuple(map(_plain, value))
        case dict():
            return {name: _plain(each) for name, each in value.items()}
    return value
