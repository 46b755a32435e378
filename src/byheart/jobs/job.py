"""A whole job, from a table that has been read to the file that holds it filled."""

import datetime
import json
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice

from byheart.config.settings import Settings
from byheart.jobs.distilling import runner_for
from byheart.jobs.executor import Loader, LocalExecutor
from byheart.jobs.journal import Journal
from byheart.jobs.output import Output
from byheart.jobs.runner import Progress
from byheart.jobs.summary import JobSummary
from byheart.store.protocol import digest
from byheart.tables.table import Row, Table, cell_text
from byheart.tasks.distillation import Agreement
from byheart.tasks.scoring import Scorer
from byheart.tasks.task import Result, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    model: str
    settings: Settings
    table: Table
    task: Task
    output: Output
    limit: int | None = None  # only the first rows
    scorer: Scorer | None = None
    fields: Sequence[str] = ()  # the summary counts their nulls
    load: Loader = LocalExecutor.load
    agreement: Agreement | None = None


def run_job(job: Job, progress: Progress | None = None) -> JobSummary:
    with ExitStack() as stack:
        journal = stack.enter_context(closing(_open_journal(job)))
        given, total = job.table.columns, len(job.table.rows)
        count, output = min(total, job.limit or total), job.output
        if count < total and output.holds_more_than(count, journal):
            log.warning(
                "%s has more rows and is left as it is, so this sample goes to standard output; "
                "--overwrite replaces the file",
                output.path,
            )
            output = replace(output, path=None, format="jsonl")
        output.check(journal, count, len(job.task.columns(given)))
        executor = stack.enter_context(closing(job.load(job.model, _with_date(job.settings, journal))))
        runner = runner_for(job.task, executor, journal, job.agreement, job.settings)

        start = time.perf_counter()
        results = runner.answer(islice(job.table.rows, count), progress)
        seconds = time.perf_counter() - start

        summary = JobSummary(runner.tally, seconds, total, job.fields, job.scorer, output.format)
        rows = _output_rows(runner.task, given, zip(job.table.rows, results, strict=False), summary)
        output.write(journal, runner.task.columns(given), rows, count)
        journal.finish(is_whole=count == total)
        return summary


def _open_journal(job: Job) -> Journal:
    if not job.output.is_stream:
        return Journal.named(job.output.name, job.settings)
    # An edit to a later row leaves it the same job.
    first_row = cell_text(next(iter(job.table.rows), None))
    name = digest(job.model, json.dumps([job.task.identity(), first_row])).hex()
    return Journal.among(job.output.name, name, job.settings)


def _with_date(settings: Settings, journal: Journal) -> Settings:
    """Some chat templates print the date, and rows after midnight must get the prompt of those before."""
    first_day = journal.remember("date", lambda: datetime.date.today().isoformat())
    return settings.model_copy(update={"date": settings.date or datetime.date.fromisoformat(first_day)})


def _output_rows(
    task: Task, given: Sequence[str], answered: Iterable[tuple[Row, Result]], summary: JobSummary
) -> Iterator[Row]:
    for row, result in answered:
        summary.add(row, result, written := task.output(row, result, given))
        yield written
