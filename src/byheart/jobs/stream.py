"""A job on rows that come from Python, and go back as dicts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from typing import Any

from byheart.errors import RequestError
from byheart.jobs.executor import LocalExecutor
from byheart.jobs.journal import Journal
from byheart.jobs.runner import WINDOW_ROWS, Runner
from byheart.tables.table import Row
from byheart.tasks.task import Task
from byheart.tasks.worker import Worker


def fill_rows(
    worker: Worker,
    rows: Iterable[Mapping[str, Any]],
    task_for: Callable[[list[str]], Task],
    resume: str | None,
) -> Iterator[Row]:
    """Makes the task from the first row's keys at once, so that a mistake is raised at the call."""
    checked = map(as_row, rows)
    if (first := next(checked, None)) is None:
        return iter(())
    return _filled(worker, chain([first], checked), task_for(list(first)), list(first), resume)


def _filled(
    worker: Worker, rows: Iterator[Row], task: Task, columns: list[str], resume: str | None
) -> Iterator[Row]:
    journal = Journal(None) if resume is None else Journal.named(f"python:{resume}", worker.settings)
    with closing(journal):
        runner = Runner(task, LocalExecutor(worker), journal)
        while window := list(islice(rows, WINDOW_ROWS)):
            for row, result in zip(window, runner.answer(window), strict=True):
                yield runner.task.output(row, result, columns)
        journal.finish()


def as_row(row: object) -> Row:
    if not isinstance(row, Mapping):
        raise RequestError(f"each row must be a dict, not {type(row).__name__}", param="rows")
    return {str(name): value for name, value in row.items()}
