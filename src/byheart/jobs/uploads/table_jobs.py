"""A job that runs a stored task over a table: its record, and the changes that it goes through."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from byheart.config.settings import Settings
from byheart.errors import ByheartError, RequestError
from byheart.jobs.uploads.answered_rows import AnsweredRows
from byheart.jobs.uploads.batches import check_queue
from byheart.jobs.uploads.store import UploadRecord, UploadStore
from byheart.protocols.extensions.table_jobs import JobStatus, TableInfo
from byheart.tables.stored_rows import StoredRows
from byheart.tables.table import Rows
from byheart.tasks.stored.answering import assemble_stored
from byheart.tasks.stored.library import StoredRevision
from byheart.tasks.stored.record import Revision, TaskRecord


class TableJob(UploadRecord, TableInfo):
    noun = "job"
    prefix = "job_"

    tenant: str
    model: str  # its own name, for the log; the revision says which one it must be
    task: str
    number: int  # of the revision
    revision: Revision  # a copy, as the task may be removed
    status: JobStatus = "in_progress"
    error: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "cancelled", "failed")


class TableJobs:
    def __init__(self, store: UploadStore) -> None:
        self._store = store

    def get(self, id: str) -> TableJob:
        return self._store.get(TableJob, id)

    def open(self, job: TableJob) -> AnsweredRows:
        return AnsweredRows(self._store.folder / f"{job.id}.rows")

    def listed(self, task: str | None = None, after: str | None = None) -> Iterator[TableJob]:
        """The newest first."""
        return (job for job in self._store.listed(TableJob, after) if task in (None, job.task))

    def create(
        self,
        stored: StoredRevision,
        model: str,
        settings: Settings,
        table: TableInfo,
        rows: Rows,
        earlier: TableJob | None = None,
    ) -> TableJob:
        """The checks of the `earlier` job, whose rows these are, still hold if its task asked the same."""
        assemble_stored(stored, stored.revision.applied_to(settings), table.columns, table.name).agreement()
        check_queue(self._store)
        job = TableJob(
            id=TableJob.new_id(),
            created_at=int(time.time()),
            tenant=settings.tenant,
            model=model,
            task=stored.name,
            number=stored.number,
            revision=stored.revision,
            **table.model_dump(include=set(TableInfo.model_fields)),
        )
        with self._store.adding(job.id):
            self._store.make_room(f"{job.id}.rows")
            if isinstance(rows, StoredRows):
                self._store.check_room(rows.size())
            with closing(self.open(job)) as copy:
                copy.fill(rows)
                if earlier and earlier.revision.definition == job.revision.definition:
                    with closing(self.open(earlier)) as checked:
                        copy.copy_checks(checked)
            with self._store.writing(f"{job.id}.input") as file:
                file.write(
                    TaskRecord(revisions=[stored.revision], taught=stored.taught).model_dump_json().encode()
                )
            with self._store.changing():
                self._store.check_room()
                self._store.put(job)
        return job

    def cancel(self, id: str) -> TableJob:
        job = self.get(id)
        if job.has_ended and job.status != "cancelled":
            raise RequestError(
                f"the job is {job.status}, so it cannot be cancelled", code="job_not_cancellable"
            )
        return self.reach(id, "cancelling")

    def reach(self, id: str, status: JobStatus, error: str | None = None) -> TableJob:
        """A job that has ended stays as it is."""
        with self._store.changing():
            if not (job := self.get(id)).has_ended:
                job.status, job.error = status, error
                self._store.put(job)
        return job

    def speeds(self, stored: StoredRevision, jobs: Iterable[TableJob]) -> dict[int, float | None]:
        """The seconds a row of each revision's first job among these that has a figure."""
        speeds: dict[int, float | None] = {}
        for job in jobs:
            # And not of a removed task that had its name.
            is_its_own = job.task == stored.name and job.revision in stored.record.revisions
            if is_its_own and speeds.get(job.number) is None:
                with suppress(ByheartError), closing(self.open(job)) as rows:
                    speeds[job.number] = rows.speed()[1]
        return speeds
