"""A job as its user sees it: its progress, its rows to check, and its output with the corrections in it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, BinaryIO

from byheart.config.settings import Settings
from byheart.decoding.abandonment import stop_if_abandoned
from byheart.errors import ByheartError, RequestError, SettingsError
from byheart.jobs.uploads.store import UploadStore, storing
from byheart.jobs.uploads.table_jobs import TableJob, TableJobs
from byheart.protocols.body import Json
from byheart.protocols.extensions.table_jobs import AnsweredRow, RowQuery, row_object
from byheart.protocols.extensions.tasks import answer_objects
from byheart.tables.table import Row, table_of
from byheart.tables.write import FORMATS, find_writer
from byheart.tasks.definition import Assembly
from byheart.tasks.prompted import PROBABILITY
from byheart.tasks.stored.answering import layout_of
from byheart.tasks.stored.corrections import CheckedRows
from byheart.tasks.stored.marks import ACCEPT
from byheart.tasks.stored.review import right_answers
from byheart.tasks.task import Result, output_names


class JobReview:
    def __init__(self, store: UploadStore, job: TableJob, settings: Settings) -> None:
        self.job = job
        self._store = store
        self._settings = settings
        self._rows = TableJobs(store).open(job)

    def close(self) -> None:
        self._rows.close()

    def describe(self, hindrance: str | None) -> Json:
        """`hindrance` is what keeps this server from running the job."""
        job, (seconds, seconds_per_row) = self.job, self._rows.speed()
        return {
            "object": "job",
            **job.model_dump(include={"id", "created_at", "task", "status", "name", "columns", "warnings"}),
            "revision": job.number,
            "error": job.error or self._reason_to_wait(hindrance),
            "format": job.output_format,
            "answers": answer_objects(job.revision, self._settings),
            "counts": self._rows.counts()._asdict(),
            "seconds": seconds,
            "seconds_per_row": seconds_per_row,
        }

    def page(self, query: RowQuery) -> Json:
        numbers, counts = self._rows.page(query), self._rows.counts()
        checked = counts.accepted + counts.corrected
        totals = {"doubtful": counts.doubtful, "checked": checked, "unchecked": counts.done - checked}
        return {
            "object": "list",
            "data": [self._row(number) for number in numbers[: query.limit]],
            "total": totals[query.only] if query.only else counts.done,
            "has_more": len(numbers) > query.limit,
        }

    def check(self, number: int, answers: Mapping[str, Any] | None) -> Json:
        """`answers` are those that the task got wrong. None takes the row's check back."""
        result = self._rows.get(number).result
        if answers is None:
            self._rows.uncheck(number)
        else:
            if answers:  # they may be of any size
                self._store.check_room()
            order = self.job.revision.applied_to(self._settings).date_order
            self._rows.check(number, result, right_answers(self._layout.plain, result, answers, order))
        return {"row": self._row(number), "counts": self._rows.counts()._asdict()}

    def write(self, file: BinaryIO, format: str) -> None:
        if format not in FORMATS:
            raise RequestError(f"format must be one of {', '.join(FORMATS)}", param="format")
        columns = self._layout.task.columns(self.job.columns)
        if format == "xlsx":
            from byheart.tables.workbook_writer import check_fits

            check_fits(len(self._rows), len(columns))
        try:
            write = find_writer(format)
        except SettingsError as error:
            raise RequestError(str(error), param="format") from None
        with storing():
            write(file, columns, self._output(self._rows.whole()))

    def checked(self) -> CheckedRows:
        """To teach from, as they would be in a download."""
        counts = self._rows.counts()
        if not counts.accepted + counts.corrected:
            raise RequestError("the job has no row to teach: accept or correct some first", param="job")
        table = table_of(self.job.name, self._output(self._rows.checked()))
        return CheckedRows(table.name, table.columns, table.rows, counts.doubtful / counts.done)

    @cached_property
    def _layout(self) -> Assembly:
        return layout_of(self.job.revision, self._settings, self.job.columns)

    def _row(self, number: int) -> Json:
        return row_object(self._layout.plain, self._rows.get(number))

    def _output(self, rows: Iterable[AnsweredRow]) -> Iterator[Row]:
        task, given = self._layout.task, self.job.columns
        _, marks = output_names(tuple(task.outputs()), tuple(task.marks(Result())), tuple(given))
        for _, cells, result, right in rows:
            stop_if_abandoned()
            row = task.output(cells, result, given)
            if right:
                wrong = [PROBABILITY.format(name) for name in right if right[name] != row[name]]
                # A probability would be that of the answer that was wrong.
                row |= {name: None for name in wrong if name in task.outputs() and name not in right}
                row |= right | {marks[ACCEPT]: "x"}
            yield row

    def _reason_to_wait(self, hindrance: str | None) -> str | None:
        if self.job.status != "in_progress":
            return None
        try:
            self._store.check_room()
        except ByheartError as refusal:
            hindrance = str(refusal)
        return hindrance and f"the job has to wait: {hindrance}"
