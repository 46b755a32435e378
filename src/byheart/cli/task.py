"""`byheart task`: save, teach, show, list, export, import and rm."""

import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from byheart.cli.options import (
    ANSWERS,
    DATES,
    ENGINE,
    PASSAGES,
    ModelArgument,
    flag,
    with_group,
    with_settings,
)
from byheart.cli.prompt import read_file
from byheart.cli.task_flags import EncodingFlag, SheetFlag, TaskFlags, task_flags
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.jobs.executor import LocalExecutor
from byheart.store.atomic import atomic_write
from byheart.store.records import UnreadableRecordError
from byheart.tables.read import read_table
from byheart.tables.table import Table, cell_text
from byheart.tables.text import decode
from byheart.tasks.stored.library import StoredRevision, TaskLibrary
from byheart.tasks.stored.record import Revision, TaskRecord, lasting_name
from byheart.tasks.stored.teaching import Teacher, corrections_for, draft, news_among

Name = Annotated[str, typer.Argument(metavar="NAME", help="The task's name.")]
Reference = Annotated[str, typer.Argument(metavar="NAME[@REVISION]", help="By default its latest revision.")]

task = typer.Typer(
    help="Keep a task under a name, and teach it right answers. `byheart batch --task NAME INPUT` runs it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@task.command(short_help="Store a model and the flags of a batch under a name.")
@with_settings(*ANSWERS, *PASSAGES, *DATES, *ENGINE)
@with_group("flags", task_flags)
def save(
    name: Name,
    model: ModelArgument,
    encoding: EncodingFlag = "utf-8",
    *,
    flags: TaskFlags,
    settings: Settings,
) -> None:
    """Store a model and the flags of a batch under a name. The rows of --examples are taught.

    A name that exists gets a new revision, and keeps what it was taught.
    """
    flags.require_some_work()
    flags.definition.check(settings)
    last = TaskLibrary(settings).find(name)
    revision, expect = Revision.of(lasting_name(model), flags.definition, settings), flags.definition.expect
    found = [
        corrections_for(revision, settings, partial(_read, file, encoding, None), expect, settings.date_order)
        for file in flags.examples
    ]
    _add(draft(name, last, revision, [row for each in found for row in each.rows]), last, settings)


@task.command(short_help="Teach a task right answers, which makes a new revision.")
@with_settings(*DATES, *ENGINE)
def teach(
    name: Name,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Tables with right answers.")],
    expect: Annotated[
        list[str] | None, flag("--expect", "[FIELD=]COLUMN", "Take the right answers from this column.")
    ] = None,
    encoding: EncodingFlag = "utf-8",
    sheet: SheetFlag = None,
    *,
    settings: Settings,
) -> None:
    """Teach a task the right answers in a table, which has them under the output's column names.

    Of a table that byheart wrote, only the rows that you changed, or marked with an x under `accept`, are
    taught. --date-order says how the table's answers write dates.
    """
    if "@" in name:
        raise SettingsError(f"only a task's latest revision can be taught, so write {name.partition('@')[0]}")
    last = TaskLibrary(settings).get(name)
    rows = []
    for file in files:
        read = partial(_read, file, encoding, sheet)
        found = corrections_for(last.revision, settings, read, expect or (), settings.date_order)
        rows += found.rows
        if found.changed or found.accepted:
            counts = f"{found.changed:,} changed, {found.accepted:,} accepted"
            print(f"{file}: {counts}, and {found.unchecked:,} left out as unchecked")
    if not (rows := news_among(rows, last, last.revision.applied_to(settings))):
        print(f"{last} has been taught all of these rows already")
        return
    _add(draft(name, last, last.revision, rows), last, settings)


@task.command("list")
@with_settings()
def list_tasks(*, settings: Settings) -> None:
    """List the stored tasks."""
    library = TaskLibrary(settings)
    lines = [("Task", "Model", "Taught", "Method", "Held-out accuracy")]
    for name in library.names():
        try:
            stored = library.get(name)
        except UnreadableRecordError as error:
            lines.append((name, f"its file {error.fault}", "", "", ""))
        else:
            lines.append((str(stored), stored.revision.model, *_standing(stored.revision)))
    _print_columns(lines) if lines[1:] else print("There is no task; `byheart task save` makes one.")


@task.command()
@with_settings()
def show(reference: Reference, *, settings: Settings) -> None:
    """Show a task's definition and its revisions."""
    stored = TaskLibrary(settings).get(reference)
    revision = stored.revision
    given = {"task": str(stored), "model": revision.model, **revision.definition, **revision.settings}
    _print_columns([(name, cell_text(value).replace("\n", r"\n")) for name, value in given.items() if value])
    print()
    lines = [
        (str(number), f"{each.created:%Y-%m-%d %H:%M}", *_standing(each))
        for number, each in enumerate(stored.record.revisions, 1)
    ]
    _print_columns([("Revision", "Made (UTC)", "Taught", "Method", "Held-out accuracy"), *lines])


@task.command(short_help="Write a task, with its revisions and taught rows, as JSON.")
@with_settings()
def export(
    reference: Reference,
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="By default standard output.")] = None,
    output: Annotated[Path | None, flag("--output -o", "FILE", "The same as the FILE argument.")] = None,
    *,
    settings: Settings,
) -> None:
    """Write a task as JSON, with its revisions up to this one and the rows that they were taught."""
    stored = TaskLibrary(settings).get(reference)
    record = TaskRecord(revisions=stored.record.revisions[: stored.number], taught=stored.taught)
    content = record.model_dump_json(indent=1).encode() + b"\n"
    if (path := file or output) is None or str(path) == "-":
        sys.stdout.buffer.write(content)
        return
    if path.exists():
        raise SettingsError(f"{path} exists; name another file")
    try:
        with atomic_write(path) as unfinished:
            unfinished.write_bytes(content)
    except OSError as error:
        raise SettingsError(f"cannot write {path}: {error.strerror}") from None


@task.command("import", short_help="Add a task from an exported file.")
@with_settings()
def import_task(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="By default the file's name.")],
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="What `export` wrote; - is stdin.")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Add a task from an exported file, under a name that is not in use."""
    if file is None:
        name, file = Path(name).stem, name
    exported = decode(sys.stdin.buffer.read(), "standard input") if file == "-" else read_file(file)
    print(f"Imported {TaskLibrary(settings).add_exported(name, exported, file)}")


@task.command()
@with_settings()
def rm(name: Name, *, settings: Settings) -> None:
    """Remove a task, with all of its revisions and taught rows."""
    if "@" in name:
        raise SettingsError(f"a revision cannot be removed alone; {name.partition('@')[0]} names them all")
    TaskLibrary(settings).remove(name)


def _read(file: str, encoding: str, sheet: str | None, wanted: list[str]) -> Table:
    return read_table(file, wanted=wanted, encoding=encoding, sheet=sheet)


def _add(new: StoredRevision, last: StoredRevision | None, settings: Settings) -> None:
    def load(revision: Revision) -> closing[LocalExecutor]:
        return closing(LocalExecutor.load(revision.model, revision.applied_to(settings)))

    Teacher(TaskLibrary(settings), settings, load, lambda lines: print(*lines, sep="\n")).add(new, last)
    revision = new.revision
    print(f"Saved {new}, with the method {revision.method} and {revision.taught:,} taught rows")
    if revision.after:
        before = f"{revision.before} before, and " if revision.before else ""
        print(f"Held-out accuracy: {before}{revision.after}" + " after" * bool(before))
    elif revision.taught:
        print("There is no held-out accuracy yet, as the prompt shows every taught row. Teach some more.")
    if revision.before and not any(
        row.is_typical for row in new.taught[last.revision.taught if last else 0 :]
    ):
        print("These are the hardest rows. Check some others too, for a truer figure.")


def _standing(revision: Revision) -> tuple[str, str, str]:
    return f"{revision.taught:,}", revision.method, str(revision.after or "")


def _print_columns(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
