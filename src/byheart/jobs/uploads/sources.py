"""The rows that a request means: its own, or those of uploaded files, a table or a job."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from byheart.config.settings import Settings
from byheart.jobs.uploads.store import UploadStore
from byheart.jobs.uploads.table_jobs import TableJobs
from byheart.jobs.uploads.tables import Tables
from byheart.protocols.extensions.table_jobs import TableInfo
from byheart.protocols.extensions.tasks import NewTable, Source
from byheart.tables.table import Rows
from byheart.tables.table_process import check_shape


@contextmanager
def opened(
    source: Source, store: UploadStore, settings: Settings, wanted: Sequence[str]
) -> Iterator[tuple[TableInfo, Rows]]:
    """`wanted` names the columns that they should have."""
    tables, jobs = Tables(store), TableJobs(store)
    with ExitStack() as stack:
        if source.rows is not None:
            columns = list(dict.fromkeys(name for row in source.rows for name in row))
            check_shape("the input", len(source.rows), len(columns))
            yield TableInfo(name="the input", output_format="jsonl", columns=columns), source.rows
        elif source.job is not None:
            job = jobs.get(source.job)
            yield job, stack.enter_context(closing(jobs.open(job)))
        else:
            if source.files is None:
                table = tables.get(str(source.table))
            else:
                fields = NewTable(files=source.files, sheet=source.sheet, encoding=source.encoding)
                table = tables.create(fields, settings, wanted)
                stack.callback(store.remove, table.id)
            yield table, stack.enter_context(closing(tables.open(table)))
