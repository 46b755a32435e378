"""`byheart batch` on a file in OpenAI's batch format, whose lines say for themselves what to do."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.jobs.executor import Loader, LocalExecutor
from byheart.jobs.job import Job
from byheart.jobs.journal import Journal
from byheart.jobs.output import Output
from byheart.server.batches.lines import Fault, line_of
from byheart.store.protocol import digest
from byheart.tables.spool import Spool
from byheart.tables.table import Row, Table, Unreadable


class _Requests(Table):
    """Each row is a request, or unreadable."""


def requests_job(model: str, settings: Settings, table: Table, output: Output, limit: int | None) -> Job:
    if not {"custom_id", "body"} <= set(table.columns):
        raise SettingsError(
            "say what to do with each row: give --prompt, --schema, --fields or --labels, "
            "or a file in OpenAI's batch format, with custom_id, url and body"
        )
    if output.format != "jsonl":
        raise SettingsError(f"the results of OpenAI's batch format are JSON Lines, and not {output.format}")
    from byheart.server.batches.request_task import RequestTask  # it imports the server, which is slow

    checked = _Requests(table.name, table.columns, Spool(_checked(table.rows)))
    return Job(model, settings, checked, RequestTask.from_settings(settings), output, limit)


def _checked(rows: Iterable[Row]) -> Iterator[Row]:
    """A line that is no request fails alone."""
    with closing(Journal(None)) as seen:  # a set that takes no memory
        for number, row in enumerate(rows, 1):
            if isinstance(row, Unreadable):
                yield row
            elif isinstance(line := line_of(number, row), Fault):
                yield Unreadable({"custom_id": line.custom_id, "code": line.code}, line.message)
            elif not seen.want(digest(line.custom_id)):
                known = {"custom_id": line.custom_id, "code": "duplicate_custom_id"}
                yield Unreadable(known, "an earlier line has the same custom_id")
            else:
                yield row


def loader_for(job: Job) -> Loader:
    if not isinstance(job.table, _Requests):
        return LocalExecutor.load
    from byheart.server.batches.request_task import load_any

    return load_any
