"""The wire format of /v1/batches."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field

from byheart.errors import RequestError
from byheart.protocols.batches.endpoints import ENDPOINTS
from byheart.protocols.batches.files import Expiry
from byheart.protocols.batches.lines import LineError
from byheart.protocols.body import Body, Json, read_as

BatchStatus = Literal["in_progress", "finalizing", "completed", "cancelling", "cancelled", "failed"]

_Metadata = dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]]


class NewBatch(BaseModel):
    input_file_id: str
    endpoint: str
    completion_window: Literal["24h"] = "24h"
    metadata: Annotated[_Metadata, Field(max_length=16)] | None = None
    output_expires_after: Expiry | None = None


class BatchQuery(BaseModel):
    limit: int = Field(default=20, ge=1, le=100)
    after: str | None = None


class BatchProgress(BaseModel):
    completed: int = 0
    failed: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def add(self, status: int, body: Json) -> None:
        if status != 200:
            self.failed += 1
            return
        self.completed += 1
        usage = body["usage"]
        read, written = ("input", "output") if "input_tokens" in usage else ("prompt", "completion")
        self.input_tokens += usage[f"{read}_tokens"]
        self.cached_tokens += usage.get(f"{read}_tokens_details", {}).get("cached_tokens", 0)
        self.output_tokens += usage.get(f"{written}_tokens", 0)
        self.reasoning_tokens += usage.get(f"{written}_tokens_details", {}).get("reasoning_tokens", 0)


class BatchInfo(BaseModel):
    """What clients are told of a batch."""

    id: str
    created_at: int
    endpoint: str
    input_file_id: str
    metadata: dict[str, str] | None
    model: str | None  # its own name, which outlasts any alias; None if no line was valid
    total: int
    faults: list[LineError]
    status: BatchStatus = "in_progress"
    reached_at: dict[BatchStatus, int] = Field(default_factory=dict)
    progress: BatchProgress = BatchProgress()
    # Chosen before the files are written, so that a crash cannot leave two of each.
    output_file_id: str | None = None
    error_file_id: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "cancelled", "failed")


def read_new_batch(body: Body) -> NewBatch:
    fields = read_as(NewBatch, body)
    if fields.endpoint not in ENDPOINTS:
        raise RequestError(f"endpoint must be one of {', '.join(ENDPOINTS)}", param="endpoint")
    return fields


def batch_object(batch: BatchInfo) -> Json:
    progress = batch.progress
    return {
        **batch.model_dump(include={"id", "created_at", "endpoint", "input_file_id", "model", "metadata"}),
        "object": "batch",
        "status": batch.status,
        "errors": {"object": "list", "data": list(map(_error, batch.faults))} if batch.faults else None,
        "output_file_id": batch.output_file_id if batch.has_ended else None,
        "error_file_id": batch.error_file_id if batch.has_ended else None,
        "completion_window": "24h",
        # A CPU may need more than a day, and nobody is served by dropping the rest.
        "expires_at": None,
        "expired_at": None,
        **{f"{status}_at": batch.reached_at.get(status) for status in get_args(BatchStatus)},
        "request_counts": {"total": batch.total, "completed": progress.completed, "failed": progress.failed},
        "usage": {
            "input_tokens": progress.input_tokens,
            "input_tokens_details": {"cached_tokens": progress.cached_tokens},
            "output_tokens": progress.output_tokens,
            "output_tokens_details": {"reasoning_tokens": progress.reasoning_tokens},
            "total_tokens": progress.input_tokens + progress.output_tokens,
        },
    }


def _error(fault: LineError) -> Json:
    return {"code": fault.code, "message": fault.explanation, "param": fault.param, "line": fault.number}
