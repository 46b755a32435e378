"""Takes one batch from wherever it stands to its end."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic_core import from_json

from byheart.chat.requests import RequestBuilder
from byheart.errors import ByheartError, EngineError
from byheart.jobs.request_task import EncoderWorker, RequestTask
from byheart.jobs.runner import Runner
from byheart.jobs.uploads.background import BackgroundExecutor, LiveServer
from byheart.jobs.uploads.batches import Batch, Batches
from byheart.jobs.uploads.carrying_on import BackgroundRun, Cancelled
from byheart.jobs.uploads.files import Files, StoredFile, content_name
from byheart.jobs.uploads.store import UploadStore
from byheart.protocols.batches.lines import (
    LineError,
    encode_line,
    error_line,
    read_request_lines,
    response_line,
)
from byheart.protocols.batches.objects import BatchProgress
from byheart.runtime.registry import ModelRegistry
from byheart.tables.table import Row
from byheart.tasks.task import Question, Result
from byheart.tasks.worker import Worker

_ANY_LINE_MEGABYTES = 1024  # lines were checked under the limit of their day


@dataclass(frozen=True)
class UploadTask(RequestTask):
    """Each line is answered as a live request would be, and only once. It never leaves this process."""

    models: ModelRegistry
    retry_waits = (2.0,) * 1800  # an hour and no more, since the request may be the one that asks too much

    def identity(self) -> object:
        return "uploaded requests"  # in the keys of journals, so it must never change

    def question(self, row: Row) -> Question:
        """With its `custom_id`, since equal bodies without a seed each get an answer of their own."""
        return {name: row[name] for name in ("url", "body", "custom_id")}

    def answer(self, worker: Worker | EncoderWorker, question: Question) -> Result:
        result = super().answer(worker, question)
        if result.values["status"] >= 500 and not worker.runtime.alive:  # the request is not to blame
            raise EngineError(result.error)
        return replace(result, error=None, retry=False)  # a client may have seen it counted, so it stands

    def _request_builder(self, worker: Worker) -> RequestBuilder:
        tenant = worker.settings.tenant
        files = Files(UploadStore.of(self.models.settings.home, tenant))
        return replace(self.models.request_builder(worker.runtime, tenant), uploads=files.named)


class BatchRun(BackgroundRun):
    def __init__(
        self, server: LiveServer, store: UploadStore, batch: Batch, stopping: threading.Event
    ) -> None:
        super().__init__(store, batch.id, stopping)
        self._batches = Batches(store)
        self._task = UploadTask(server.models)
        settings = server.models.settings.for_tenant(batch.tenant)
        model = server.models.with_own_name(batch.model)
        self._executor = BackgroundExecutor(server, model, settings, self._poll)
        self._progress = BatchProgress()

    def _has_ended(self) -> bool:
        return self._batches.get(self._id).has_ended

    def _work(self) -> None:
        self._runner = Runner(self._task, self._executor, self._journal)
        self._migrate_journal()
        self._answer_the_rest()
        self._write_files()

    def _migrate_journal(self) -> None:
        """Version 0.1 appended the results to batch_ID.journal. It can be repeated after a crash."""
        old = self._input.with_suffix(".journal")
        if not old.exists():
            return
        keys = {row["custom_id"]: self._key(row) for row in self._rows()}
        with old.open("rb") as file:
            for raw in file:
                with suppress(ValueError, LookupError, TypeError):  # a kill cut it short, so it runs again
                    line = from_json(raw)
                    values = {"status": line["response"]["status_code"], "body": line["response"]["body"]}
                    self._journal.put(keys[line["custom_id"]], Result(values))
        self._journal.sync()
        old.unlink()

    def _answer_the_rest(self) -> None:
        for row in self._rows():
            if result := self._journal.get(self._key(row)):
                self._count(result)
        with suppress(Cancelled):
            self._poll()
            self._runner.answer(self._rows(), journalled=self._count)
            self._save_progress(is_whole=True)

    def _count(self, result: Result) -> None:
        self._progress.add(**result.values)

    def _save_progress(self, *, is_whole: bool = False) -> bool:
        """Clients are told only of results that are on the disk."""
        batch = self._batches.get(self._id)
        if is_whole or batch.progress != self._progress:
            self._journal.sync()
            with self._batches.changing(self._id) as batch:
                batch.progress = self._progress
                if is_whole and batch.status == "in_progress":
                    batch.reach("finalizing")
        return batch.status == "in_progress"

    def _write_files(self) -> None:
        """In the input's order. It can be repeated after a crash at any point."""
        with self._batches.changing(self._id) as batch:
            batch.output_file_id = output_id = batch.output_file_id or StoredFile.new_id()
            batch.error_file_id = error_id = batch.error_file_id or StoredFile.new_id()
        with (
            self._store.writing(content_name(output_id)) as output,
            self._store.writing(content_name(error_id)) as errors,
        ):
            for row in self._rows():
                if result := self._journal.get(self._key(row)):
                    line = response_line(self._id, row["custom_id"], **result.values)
                else:
                    reason = "the batch was cancelled, so this request has no answer"
                    line = error_line(self._id, row["custom_id"], "batch_cancelled", reason)
                (output if result and result.values["status"] == 200 else errors).write(encode_line(line))
        with self._batches.changing(self._id) as batch:
            batch.output_file_id = self._publish(batch, output_id, "output")
            batch.error_file_id = self._publish(batch, error_id, "error")
            batch.reach("cancelled" if batch.status == "cancelling" else "completed")

    def _publish(self, batch: Batch, id: str, role: str) -> str | None:
        content = self._store.folder / content_name(id)
        if not content.stat().st_size:
            content.unlink()
            return None
        Files(self._store).publish(id, f"{batch.id}_{role}.jsonl", "batch_output", batch.output_lifetime)
        return id

    def _key(self, row: Row) -> bytes:
        return self._runner.key(self._task.question(row))

    def _rows(self) -> Iterator[Row]:
        with self._input.open("rb") as file:
            for line in read_request_lines(file, _ANY_LINE_MEGABYTES):
                if isinstance(line, LineError):
                    raise ByheartError(f"{self._input} is damaged at line {line.number}")
                yield vars(line)
