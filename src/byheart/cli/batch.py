"""`byheart batch`"""

import functools
import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from byheart.cli.options import (
    ANSWERS,
    DATES,
    ENGINE,
    MODEL_HELP,
    PASSAGES,
    Command,
    flag,
    with_group,
    with_settings,
)
from byheart.cli.task_flags import EncodingFlag, SheetFlag, TaskFlags, task_flags
from byheart.config.settings import Settings
from byheart.errors import SettingsError

if TYPE_CHECKING:
    from byheart.jobs.job import Job
    from byheart.tasks.stored.library import StoredRevision

log = logging.getLogger(__name__)

ROWS_FAILED = 3  # the exit code; 1 means that there is no output, and 2 is a mistake in the flags

_INPUT_HELP = "A table, a document, a mailbox, or a folder of documents; - is stdin."


@with_group("flags", task_flags)
def _job(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help=f"{MODEL_HELP} Leave it out with --task.")
    ] = None,
    source: Annotated[str | None, typer.Argument(metavar="INPUT", help=_INPUT_HELP)] = None,
    task: Annotated[
        str | None, flag("--task", "NAME[@REVISION]", "Run a stored task, which has its model and its flags.")
    ] = None,
    agree: Annotated[
        float | None,
        flag("--agree", "RATE", "Let a student take the rows where it agrees with the model so often: 0.95."),
    ] = None,
    limit: Annotated[
        int | None, flag("--limit", "N", "Try the first N rows, and estimate the whole run.", min=1)
    ] = None,
    output: Annotated[
        str | None, flag("--output -o", "FILE", "Where the table goes; by default standard output.")
    ] = None,
    format: Annotated[
        str | None,
        flag("--format", "NAME", "jsonl, csv, tsv, xlsx, parquet or openai; by default the output's ending."),
    ] = None,
    overwrite: Annotated[
        bool, flag("--overwrite", None, "Replace a file that is not this job's own output.")
    ] = False,
    encoding: EncodingFlag = "utf-8",
    sheet: SheetFlag = None,
    *,
    flags: TaskFlags,
    settings: Settings,
) -> "Job":
    """Finds every mistake that can be found without the model."""
    # Slow to import, and --help does without them.
    from byheart.cli.batch_images import find_images
    from byheart.jobs.job import Job
    from byheart.jobs.output import Output
    from byheart.tables.documents.scan_cache import cached_ocr
    from byheart.tables.read import read_table
    from byheart.tasks.advice import advise
    from byheart.tasks.methods.examples import scored_in
    from byheart.tasks.scoring import Scorer, split_expect
    from byheart.tasks.stored.answering import assemble_stored

    if model is None or (source is None) != (task is not None):
        raise typer.BadParameter("give MODEL and INPUT, or --task NAME and INPUT alone", param_hint="INPUT")
    definition, expect, stored = flags.definition, flags.definition.expect, None
    if source is None:
        stored = _stored_task(str(task), flags, settings)
        model, source, definition = stored.revision.model, model, stored.revision.define()
        settings = stored.revision.applied_to(settings)
    target = Output.choose(output, "jsonl" if format == "openai" else format, source, overwrite=overwrite)
    images, folder = find_images(source, definition.images.names if definition.images else (), settings)
    if not (stored or flags.given or images or agree is not None):
        from byheart.jobs.request_file import requests_job

        return requests_job(
            model, settings, read_table(source, encoding=encoding, sheet=sheet), target, limit
        )
    if not stored:
        flags.require_some_work()

    definition = replace(definition, images=images)
    definition.check(settings)
    wanted = [*definition.input_columns, *(split_expect(entry)[1] for entry in expect)]
    with cached_ocr(settings) as ocr:
        read = functools.partial(read_table, encoding=encoding, ocr=ocr)
        # A name that the input need not have could pass one of its rows for the header.
        certain = definition.input_columns if flags.examples else wanted
        table = folder or read(source, sheet=sheet, wanted=certain, limit=limit)
        examples = [read(file, wanted=wanted) for file in flags.examples]
    if stored:
        assembly = assemble_stored(stored, settings, table.columns, table.name, expect=expect, images=images)
    else:
        assembly = definition.assemble_for(settings, table.columns, table.name, examples)

    answers = list(assembly.plain.answers())
    scored = scored_in(table.columns, expect) if examples else expect
    scorer = Scorer(scored, table.columns, answers, table.name, settings.date_order) if scored else None
    if scorer:
        scorer.check(islice(table.rows, limit))
    if advice := advise(assembly.plain.template, islice(table.rows, limit)):
        log.warning("%s", advice)
    nullable = answers if definition.schema is not None or definition.fields is not None else []
    agreement = assembly.agreement(agree)
    job = Job(model, settings, table, assembly.task, target, limit, scorer, nullable, agreement=agreement)
    if format != "openai":
        return job
    if agreement:
        raise SettingsError("--agree cannot write OpenAI's format, in which every line is the model's")
    from byheart.jobs.table_results import as_results

    return as_results(job)


def _stored_task(reference: str, flags: TaskFlags, settings: Settings) -> "StoredRevision":
    from byheart.tasks.stored.library import TaskLibrary
    from byheart.tasks.stored.record import PINNED

    typed = [Settings.flags(name)[0] for name in PINNED if settings.origin(name) == Settings.flags(name)[0]]
    if given := [*(name for name in flags.given if name != "--expect"), *typed]:
        raise SettingsError(f"{given[0]} cannot be combined with --task; `byheart task save` changes a task")
    return TaskLibrary(settings).get(reference)


def with_job(command: Callable[..., None]) -> Command:
    """Give a command the arguments and flags of a batch, and pass it `job`."""
    return with_settings(*ANSWERS, *PASSAGES, *DATES, *ENGINE)(with_group("job", _job)(command))


def execute(job: "Job") -> None:
    from byheart.cli.progress import RowProgress
    from byheart.jobs.job import run_job

    with RowProgress() as progress:
        summary = run_job(job, progress.update)
    for line in summary.lines():
        typer.echo(line, err=True)
    if summary.failed:
        raise typer.Exit(ROWS_FAILED)


@with_job
def batch(job: "Job") -> None:
    """Run a prompt over the rows of a table, and write the table with the answers added.

    After a stop or an edit, the same command redoes only what is missing or changed. The defaults are
    --temp 0, --seed 0 and --max-tokens 512. The exit code is 3 if some rows failed. A file in OpenAI's
    batch format needs no prompt.
    """
    execute(job)
