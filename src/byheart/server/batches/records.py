"""A batch's record, and the changes that it goes through."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Literal

from pydantic import BaseModel, Field

from byheart.errors import RequestError
from byheart.server.batches.lines import Fault, Json, has_succeeded
from byheart.server.batches.shelf import Record, Shelf

MAX_UNFINISHED = 100  # of one tenant

Status = Literal["in_progress", "finalizing", "completed", "cancelling", "cancelled", "failed"]


class Progress(BaseModel):
    completed: int = 0
    failed: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def add(self, result: Json) -> None:
        if not has_succeeded(result):
            self.failed += 1
            return
        self.completed += 1
        usage = result["response"]["body"]["usage"]
        read, written = ("input", "output") if "input_tokens" in usage else ("prompt", "completion")
        self.input_tokens += usage[f"{read}_tokens"]
        self.cached_tokens += usage.get(f"{read}_tokens_details", {}).get("cached_tokens", 0)
        self.output_tokens += usage.get(f"{written}_tokens", 0)
        self.reasoning_tokens += usage.get(f"{written}_tokens_details", {}).get("reasoning_tokens", 0)


class Batch(Record):
    noun = "batch"
    prefix = "batch_"

    tenant: str
    endpoint: str
    input_file_id: str
    metadata: dict[str, str] | None
    output_lifetime: int | None  # seconds
    model: str | None  # its own name, which outlasts any alias; None if no line was valid
    total: int
    faults: list[Fault]
    status: Status = "in_progress"
    reached_at: dict[Status, int] = Field(default_factory=dict)
    progress: Progress = Progress()
    # Chosen before the files are written, so that a crash cannot leave two of each.
    output_file_id: str | None = None
    error_file_id: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "cancelled", "failed")

    def reach(self, status: Status) -> None:
        self.status = status
        self.reached_at.setdefault(status, int(time.time()))


class Batches:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def get(self, id: str) -> Batch:
        return self._shelf.get(Batch, id)

    def unfinished(self) -> list[Batch]:
        """The oldest first. One that has ended is among them until its input is cleared away."""
        ids = sorted(path.stem for path in self._shelf.folder.glob("*.input"))
        return list(self._shelf.readable(Batch, ids))

    def create(self, batch: Batch, requests: BinaryIO) -> None:
        if batch.faults:
            batch.reach("failed")
            self._shelf.make_room()
        elif len(self.unfinished()) >= MAX_UNFINISHED:
            raise RequestError(
                f"you have reached the limit of {MAX_UNFINISHED} unfinished batches",
                code="batch_limit_exceeded",
            )
        else:
            batch.reach("in_progress")
            self._shelf.make_room(f"{batch.id}.input", requests.tell())
            requests.seek(0)
            with self._shelf.writing(f"{batch.id}.input") as copy:
                shutil.copyfileobj(requests, copy)
        with self._shelf.changing():
            self._shelf.put(batch)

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
        with self._shelf.changing():
            batch = self.get(id)
            yield batch
            self._shelf.put(batch)
