"""/v1/batches"""

import time
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, TypeAdapter
from starlette.concurrency import run_in_threadpool

from byheart.chat.validation import validate
from byheart.errors import ByheartError, RequestError
from byheart.server.batches.checking import check
from byheart.server.batches.files import Files
from byheart.server.batches.lines import ENDPOINTS, Fault, Json
from byheart.server.batches.records import Batch, Batches, Status
from byheart.server.batches.wire import Expiry, ids_after, page, shelf_of
from byheart.server.batches.worker import BatchWorker
from byheart.server.reading import read_json
from byheart.server.service import service_of, tenant_of
from byheart.store.quota import OVER_QUOTA

router = APIRouter(prefix="/v1/batches")

_Metadata = dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]]


class _NewBatch(BaseModel):
    input_file_id: str
    endpoint: str
    completion_window: Literal["24h"] = "24h"
    metadata: Annotated[_Metadata, Field(max_length=16)] | None = None
    output_expires_after: Expiry | None = None


class _Query(BaseModel):
    limit: int = Field(default=20, ge=1, le=100)
    after: str | None = None


_NEW_BATCH = TypeAdapter(_NewBatch)
_QUERY = TypeAdapter(_Query)


@router.post("")
async def create(request: Request) -> Json:
    fields = validate(_NEW_BATCH, await read_json(request))
    if fields.endpoint not in ENDPOINTS:
        raise RequestError(f"endpoint must be one of {', '.join(ENDPOINTS)}", param="endpoint")
    batch = await run_in_threadpool(_create, request, fields)
    _worker_of(request).wake()
    return _shown(batch)


@router.get("")
def list_all(request: Request) -> Json:
    query, shelf = validate(_QUERY, dict(request.query_params)), shelf_of(request)
    return page(map(_shown, shelf.readable(Batch, ids_after(shelf, Batch, query.after))), query.limit)


@router.get("/{id}")
def get(id: str, request: Request) -> Json:
    shelf = shelf_of(request)
    batch = Batches(shelf).get(id)
    if batch.status == "in_progress":
        try:
            shelf.check_room()
        except ByheartError as refusal:
            batch.faults = [Fault(None, OVER_QUOTA, f"the batch has to wait: {refusal}")]
    return _shown(batch)


@router.post("/{id}/cancel")
def cancel(id: str, request: Request) -> Json:
    batch = Batches(shelf_of(request)).cancel(id)
    _worker_of(request).wake()
    return _shown(batch)


def _worker_of(request: Request) -> BatchWorker:
    worker: BatchWorker = request.app.state.batch_worker
    return worker


def _create(request: Request, fields: _NewBatch) -> Batch:
    shelf = shelf_of(request)
    files = Files(shelf)
    if files.get(fields.input_file_id).purpose != "batch":
        raise RequestError("that file is a batch's output, and holds no requests", param="input_file_id")
    with files.open(fields.input_file_id) as requests:
        found = check(service_of(request), requests, fields.endpoint)
        batch = Batch(
            id=Batch.new_id(),
            created_at=int(time.time()),
            tenant=tenant_of(request),
            endpoint=fields.endpoint,
            input_file_id=fields.input_file_id,
            metadata=fields.metadata,
            output_lifetime=fields.output_expires_after.seconds if fields.output_expires_after else None,
            model=found.model,
            total=0 if found.faults else len(found.lines),
            faults=found.faults,
        )
        Batches(shelf).create(batch, requests)
    return batch


def _shown(batch: Batch) -> Json:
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
        **{f"{status}_at": batch.reached_at.get(status) for status in get_args(Status)},
        "request_counts": {"total": batch.total, "completed": progress.completed, "failed": progress.failed},
        "usage": {
            "input_tokens": progress.input_tokens,
            "input_tokens_details": {"cached_tokens": progress.cached_tokens},
            "output_tokens": progress.output_tokens,
            "output_tokens_details": {"reasoning_tokens": progress.reasoning_tokens},
            "total_tokens": progress.input_tokens + progress.output_tokens,
        },
    }


def _error(fault: Fault) -> Json:
    return {"code": fault.code, "message": fault.explanation, "param": fault.param, "line": fault.number}
