"""Takes one table's job from wherever it stands to its end."""

import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from byheart.errors import ByheartError, RequestError, SettingsError
from byheart.jobs.distilling import runner_for
from byheart.jobs.task_models import find_model
from byheart.jobs.uploads.background import BackgroundExecutor, LiveServer
from byheart.jobs.uploads.carrying_on import BackgroundRun, Cancelled
from byheart.jobs.uploads.store import UploadStore
from byheart.jobs.uploads.table_jobs import TableJob, TableJobs
from byheart.store.quota import is_over_quota
from byheart.tables.table import Row, Unreadable
from byheart.tasks.distillation import BLOCK_ROWS
from byheart.tasks.stored.answering import assemble_stored
from byheart.tasks.stored.library import StoredRevision
from byheart.tasks.stored.record import TaskRecord
from byheart.tasks.task import Result

_WINDOW_ROWS = 2 * BLOCK_ROWS  # whole blocks, or a student would take other rows than on the command line


class TableRun(BackgroundRun):
    def __init__(
        self, server: LiveServer, store: UploadStore, job: TableJob, stopping: threading.Event
    ) -> None:
        super().__init__(store, job.id, stopping)
        self._job, self._jobs = job, TableJobs(store)
        self._settings = job.revision.applied_to(server.models.settings.for_tenant(job.tenant))
        model = find_model(server.models, job.revision)
        self._executor = BackgroundExecutor(server, model, self._settings, self._poll)
        self._awaited: dict[int, bytes] = {}  # the keys of the rows under way, by their numbers
        self._since = 0.0  # the time up to which the job's seconds are counted

    def finish(self) -> None:
        try:
            super().finish()
        except ByheartError:
            if self._id in self._store.ids(TableJob):
                raise
            self._store.remove(self._id)  # it was deleted while it ran

    def _has_ended(self) -> bool:
        return self._jobs.get(self._id).has_ended

    def _work(self) -> None:
        with closing(self._jobs.open(self._job)) as self._rows:
            try:
                self._poll()
                self._answer_the_rest()
            except Cancelled:
                self._jobs.reach(self._id, "cancelled")
            except (RequestError, SettingsError) as error:  # any other may pass, so the job only pauses
                if is_over_quota(error):
                    raise
                self._jobs.reach(self._id, "failed", str(error))
            else:
                self._jobs.reach(self._id, "completed")

    def _answer_the_rest(self) -> None:
        job = self._job
        stored = StoredRevision(job.task, 1, TaskRecord.model_validate_json(self._input.read_bytes()))
        assembly = assemble_stored(stored, self._settings, job.columns, job.name)
        agreement = assembly.agreement()
        self._runner = runner_for(assembly.task, self._executor, self._journal, agreement, self._settings)
        rest = self._rows.to_answer(again=bool(agreement))  # a student learns again from the journal
        self._since = time.perf_counter()
        while window := dict(islice(rest, _WINDOW_ROWS)):
            keys = {number: key for number, row in window.items() if (key := self._key(row))}
            self._awaited = self._asked_once(keys) if agreement else keys
            self._publish(dict(zip(window, self._runner.answer(window.values()), strict=True)))

    def _asked_once(self, keys: dict[int, bytes]) -> dict[int, bytes]:
        """A student may take a row whose twin the model answers, so the journal cannot speak for twins."""
        twins = Counter(keys.values())
        return {number: key for number, key in keys.items() if twins[key] == 1 and not self._journal.get(key)}

    def _save_progress(self) -> bool:
        results = {number: self._journal.get(key) for number, key in self._awaited.items()}
        if ended := {number: result for number, result in results.items() if result}:
            self._publish(ended)
        return self._jobs.get(self._id).status == "in_progress"

    def _size(self) -> int:
        return super()._size() + self._rows.size()  # equal rows and a student's add only to the latter

    def _publish(self, results: dict[int, Result]) -> None:
        method, now = self._runner.task.method_name(), time.perf_counter()
        named = {number: replace(each, method=each.method or method) for number, each in results.items()}
        self._rows.add(named, now - self._since)
        self._awaited = {number: key for number, key in self._awaited.items() if number not in results}
        self._since = now

    def _key(self, row: Row) -> bytes | None:
        with suppress(RequestError):
            return None if isinstance(row, Unreadable) else self._runner.key(self._runner.task.question(row))
        return None
