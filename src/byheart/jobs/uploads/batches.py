"""A batch's record, and the changes that it goes through."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from byheart.errors import ByheartError, RequestError
from byheart.jobs.uploads.checking import check_requests
from byheart.jobs.uploads.files import Files
from byheart.jobs.uploads.store import UploadRecord, UploadStore
from byheart.protocols.batches.lines import LineError
from byheart.protocols.batches.objects import BatchInfo, BatchStatus, NewBatch
from byheart.runtime.registry import ModelRegistry
from byheart.store.quota import OVER_QUOTA

MAX_UNFINISHED = 100  # of one tenant


class Batch(UploadRecord, BatchInfo):
    noun = "batch"
    prefix = "batch_"

    tenant: str
    output_lifetime: int | None  # seconds

    def reach(self, status: BatchStatus) -> None:
        self.status = status
        self.reached_at.setdefault(status, int(time.time()))


class Batches:
    def __init__(self, store: UploadStore) -> None:
        self._store = store

    def get(self, id: str) -> Batch:
        return self._store.get(Batch, id)

    def shown(self, id: str) -> Batch:
        """With the reason, if it waits for room."""
        batch = self.get(id)
        if batch.status == "in_progress":
            try:
                self._store.check_room()
            except ByheartError as refusal:
                batch.faults = [LineError(None, OVER_QUOTA, f"the batch has to wait: {refusal}")]
        return batch

    def create(self, fields: NewBatch, tenant: str, models: ModelRegistry) -> Batch:
        files = Files(self._store)
        if files.get(fields.input_file_id).purpose != "batch":
            raise RequestError(
                "that file's purpose is not batch, so it holds no requests", param="input_file_id"
            )
        with files.open(fields.input_file_id) as requests:
            found = check_requests(models, requests, fields.endpoint)
            batch = Batch(
                id=Batch.new_id(),
                created_at=int(time.time()),
                tenant=tenant,
                endpoint=fields.endpoint,
                input_file_id=fields.input_file_id,
                metadata=fields.metadata,
                output_lifetime=fields.output_expires_after.seconds if fields.output_expires_after else None,
                model=found.model,
                total=0 if found.faults else len(found.lines),
                faults=found.faults,
            )
            self._add(batch, requests)
        return batch

    def cancel(self, id: str) -> Batch:
        self.get(id)
        with self.changing(id) as batch:
            if batch.status == "in_progress":
                batch.reach("cancelling")
            elif batch.status not in ("cancelling", "cancelled"):
                raise RequestError(
                    f"the batch is {batch.status}, so it cannot be cancelled", code="batch_not_cancellable"
                )
        return batch

    @contextmanager
    def changing(self, id: str) -> Iterator[Batch]:
        with self._store.changing():
            batch = self.get(id)
            yield batch
            self._store.put(batch)

    def _add(self, batch: Batch, requests: BinaryIO) -> None:
        if batch.faults:
            batch.reach("failed")
            self._store.make_room()
        else:
            check_queue(self._store)
            batch.reach("in_progress")
            self._store.make_room(f"{batch.id}.input", requests.tell())
            requests.seek(0)
            with self._store.writing(f"{batch.id}.input") as copy:
                shutil.copyfileobj(requests, copy)
        with self._store.changing():
            self._store.put(batch)


def check_queue(store: UploadStore) -> None:
    """Batches and jobs over tables share it."""
    if len(list(store.folder.glob("*.input"))) >= MAX_UNFINISHED:
        raise RequestError(
            f"you have reached the limit of {MAX_UNFINISHED} unfinished batches and jobs",
            code="batch_limit_exceeded",
        )
