"""`byheart batch`"""

import functools
import inspect
import logging
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from byheart.cli.forms import parse_json
from byheart.cli.options import ANSWERS, DATES, ENGINE, PASSAGES, Command, ModelArgument, with_settings
from byheart.cli.prompt import read_file, read_template, unescape
from byheart.config.settings import Settings
from byheart.errors import SettingsError

if TYPE_CHECKING:
    from byheart.jobs.job import Job

log = logging.getLogger(__name__)

ROWS_FAILED = 3  # the exit code; 1 means that there is no output, and 2 is a mistake in the flags


def _flag(names: str, metavar: str | None, help: str, **more: Any) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=help, show_default=False, **more)


def _job(
    model: ModelArgument,
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT", help="A table, a document, a mailbox, or a folder of documents; - is stdin."
        ),
    ],
    prompt: Annotated[
        list[str] | None,
        _flag("--prompt -p", "TEXT", r"The prompt, with {column} fields; \n is a line break."),
    ] = None,
    prompt_file: Annotated[
        list[str] | None, _flag("--prompt-file -f", "FILE", "The same, from a file.")
    ] = None,
    schema: Annotated[
        list[str] | None,
        _flag("--schema", "FILE", "A JSON schema, or its file; each property gets a column."),
    ] = None,
    fields: Annotated[
        list[str] | None,
        _flag(
            "--fields", "NAME:TYPE,...", "Columns to fill; name:type!:description marks and describes one."
        ),
    ] = None,
    labels: Annotated[
        list[str] | None, _flag("--labels", "A,B,...", "Give each row one of these labels.")
    ] = None,
    image: Annotated[
        list[str] | None,
        _flag("--image", "COLUMN", "A column of images or videos: paths or URLs; needs --mmproj."),
    ] = None,
    probabilities: Annotated[
        bool, _flag("--probabilities", None, "Add the probability of each field or label.")
    ] = False,
    long: Annotated[
        str | None, _flag("--long", "passages", "Answer a long row from its best passages, and cite them.")
    ] = None,
    expect: Annotated[
        list[str] | None, _flag("--expect", "[FIELD=]COLUMN", "Report accuracy against this column.")
    ] = None,
    examples: Annotated[
        list[str] | None,
        _flag("--examples", "FILE", "Rows to learn from, with right answers in --expect's column."),
    ] = None,
    method: Annotated[
        str | None,
        _flag("--method", "NAME", "plain, examples, calibrated or classifier; by default a trial's best."),
    ] = None,
    limit: Annotated[
        int | None, _flag("--limit", "N", "Try the first N rows, and estimate the whole run.", min=1)
    ] = None,
    output: Annotated[
        str | None, _flag("--output -o", "FILE", "Where the table goes; by default standard output.")
    ] = None,
    format: Annotated[
        str | None,
        _flag(
            "--format", "NAME", "jsonl, csv, tsv, xlsx, parquet or openai; by default the output's ending."
        ),
    ] = None,
    overwrite: Annotated[
        bool, _flag("--overwrite", None, "Replace a file that is not this job's own output.")
    ] = False,
    encoding: Annotated[
        str, _flag("--encoding", "NAME", "The input's encoding, if it is not UTF-8.")
    ] = "utf-8",
    sheet: Annotated[str | None, _flag("--sheet", "NAME", "The sheet of a workbook.")] = None,
    *,
    settings: Settings,
) -> "Job":
    """Finds every mistake that can be found without the model."""
    # Slow to import, and --help does without them.
    from byheart.cli.batch_images import find_images
    from byheart.cli.scans import cached_ocr
    from byheart.jobs.job import Job
    from byheart.jobs.output import Output
    from byheart.tables.read import read_table
    from byheart.tasks.advice import advise
    from byheart.tasks.definition import Definition
    from byheart.tasks.methods.examples import scored_in
    from byheart.tasks.scoring import Scorer

    target = Output.choose(output, "jsonl" if format == "openai" else format, source, overwrite=overwrite)
    has_form = schema is not None or fields is not None or labels is not None
    images, folder = find_images(source, image or (), settings)
    if (
        prompt is None
        and prompt_file is None
        and not (has_form or images or expect or examples or method or long or probabilities)
    ):
        from byheart.jobs.request_file import requests_job

        return requests_job(
            model, settings, read_table(source, encoding=encoding, sheet=sheet), target, limit
        )
    definition = Definition(
        prompt=_prompt(_one(prompt, "--prompt"), _one(prompt_file, "--prompt-file"), has_form=has_form),
        schema=_schema(_one(schema, "--schema")),
        fields=None if fields is None else ",".join(fields),
        labels=None if labels is None else ",".join(labels),
        images=images,
        probabilities=probabilities,
        expect=expect or (),
        method=method,
        long=long,
    )
    definition.check(settings)
    wanted = [*definition.input_columns, *definition.answer_columns]
    with cached_ocr(settings) as ocr:
        read = functools.partial(read_table, encoding=encoding, ocr=ocr)
        # A name that the input need not have could pass one of its rows for the header.
        certain = definition.input_columns if examples else wanted
        table = folder or read(source, sheet=sheet, wanted=certain, limit=limit)
        taught = [read(file, wanted=wanted) for file in examples or ()]
    plain, task = definition.assemble(settings, table.columns, table.name, taught)

    answers = list(plain.answers())
    scored = scored_in(table.columns, definition.expect) if examples else expect
    scorer = Scorer(scored, table.columns, answers, table.name, settings.date_order) if scored else None
    if scorer:
        scorer.check(islice(table.rows, limit))
    if advice := advise(plain.template, islice(table.rows, limit)):
        log.warning("%s", advice)
    nullable = answers if has_form and labels is None else []
    job = Job(model, settings, table, task, target, limit, scorer, nullable)
    if format != "openai":
        return job
    from byheart.jobs.table_results import as_results

    return as_results(job)


def _one(given: list[str] | None, flag: str) -> str | None:
    """Of a flag that is repeated, all but the last would be lost in silence."""
    if given and len(set(given)) > 1:
        raise SettingsError(f"{flag} is given more than once; a job has only one")
    return given[0] if given else None


def _prompt(prompt: str | None, file: str | None, *, has_form: bool) -> str:
    if prompt is not None and file is not None:
        raise SettingsError("give --prompt or --prompt-file, not both")
    if file is not None:
        return read_template(file)
    if prompt is None and not has_form:
        raise SettingsError("say what to do with each row: give --prompt, --schema, --fields or --labels")
    return "{record}" if prompt is None else unescape(prompt)


def _schema(schema: str | None) -> Any:
    if schema is None:
        return None
    if schema.lstrip().startswith("{"):
        return parse_json(schema, "--schema")
    return parse_json(read_file(schema), schema)


def with_job(command: Callable[..., None]) -> Command:
    """Give a command the arguments and flags of a batch, and pass it `job`."""
    shared = inspect.signature(_job).parameters

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        job = _job(**{name: arguments.pop(name) for name in shared})
        command(job=job, **arguments)

    own = [item for item in inspect.signature(command).parameters.values() if item.name != "job"]
    keywords = [item.replace(kind=item.KEYWORD_ONLY) for item in own]
    wrapper.__signature__ = inspect.Signature([*shared.values(), *keywords])  # type: ignore[attr-defined]
    return with_settings(*ANSWERS, *PASSAGES, *DATES, *ENGINE)(wrapper)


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
