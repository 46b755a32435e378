"""/v1/batches"""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from byheart.jobs.uploads.batches import Batch, Batches
from byheart.protocols.batches.objects import BatchQuery, batch_object, read_new_batch
from byheart.protocols.body import Json, list_page, read_as
from byheart.server.access.gate import tenant_of
from byheart.server.reading import read_body
from byheart.server.service import service_of, uploads_of

router = APIRouter(prefix="/v1/batches")


@router.post("")
async def post_batch(request: Request) -> Json:
    fields, service = read_new_batch(await read_body(request)), service_of(request)
    batches = Batches(uploads_of(request))
    batch = await run_in_threadpool(batches.create, fields, tenant_of(request), service.models)
    service.batch_worker.wake()
    return batch_object(batch)


@router.get("")
def get_batches(request: Request) -> Json:
    query = read_as(BatchQuery, dict(request.query_params))
    return list_page(map(batch_object, uploads_of(request).listed(Batch, query.after)), query.limit)


@router.get("/{id}")
def get_batch(id: str, request: Request) -> Json:
    return batch_object(Batches(uploads_of(request)).shown(id))


@router.post("/{id}/cancel")
def cancel_batch(id: str, request: Request) -> Json:
    batch = Batches(uploads_of(request)).cancel(id)
    service_of(request).batch_worker.wake()
    return batch_object(batch)
