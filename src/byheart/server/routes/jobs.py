"""/v1/jobs: stored tasks that run over whole tables, and the review of their rows."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, suppress
from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from byheart.decoding.abandonment import Turns
from byheart.errors import ByheartError, RequestError
from byheart.jobs.task_models import model_for
from byheart.jobs.uploads.sources import opened
from byheart.jobs.uploads.table_jobs import TableJob, TableJobs
from byheart.jobs.uploads.table_review import JobReview
from byheart.protocols.body import Json, list_page, read_as
from byheart.protocols.extensions.table_jobs import JobQuery, NewCheck, NewJob, RowQuery
from byheart.server.access.gate import cleanup_of
from byheart.server.answering import on_a_thread
from byheart.server.reading import read_body
from byheart.server.replies import attachment, rows_response
from byheart.server.service import service_of, settings_of, tasks_of, uploads_of

_WRITERS = Turns(1)  # for each tenant, since a download passes no queue

router = APIRouter(prefix="/v1/jobs")


@router.post("")
async def post_job(request: Request) -> Response:
    body = await read_body(request)
    return await on_a_thread(request, lambda: rows_response(_described(request, _create(request, body))))


@router.get("")
def get_jobs(request: Request) -> Json:
    query = read_as(JobQuery, dict(request.query_params))

    def readable() -> Iterator[Json]:
        for job in _jobs(request).listed(query.task, query.after):
            with suppress(ByheartError):  # one that is damaged, or was deleted this instant
                yield _described(request, job)

    return list_page(readable(), query.limit)


@router.get("/{id}")
def get_job(id: str, request: Request) -> Json:
    return _described(request, _jobs(request).get(id))


@router.post("/{id}/cancel")
def cancel_job(id: str, request: Request) -> Json:
    job = _jobs(request).cancel(id)
    service_of(request).batch_worker.wake()
    return _described(request, job)


@router.delete("/{id}")
def delete_job(id: str, request: Request) -> Json:
    uploads_of(request).delete(TableJob, id)
    return {"id": id, "object": "job", "deleted": True}


@router.get("/{id}/rows")
def get_rows(id: str, request: Request) -> Response:
    with _review(request, _jobs(request).get(id)) as review:
        return rows_response(review.page(read_as(RowQuery, dict(request.query_params))))


@router.put("/{id}/rows/{index}")
async def put_check(id: str, index: str, request: Request) -> Response:
    answers = read_as(NewCheck, await read_body(request, optional=True)).answers
    return await run_in_threadpool(_check, request, id, index, answers)


@router.delete("/{id}/rows/{index}")
def delete_check(id: str, index: str, request: Request) -> Response:
    return _check(request, id, index, None)


@router.get("/{id}/content")
async def get_output(id: str, request: Request) -> Response:
    file = cleanup_of(request).enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def write() -> Response:
        with _review(request, job := _jobs(request).get(id)) as review, _WRITERS.of(job.tenant):
            format = request.query_params.get("format", job.output_format)
            review.write(file, format)
        file.seek(0)
        return attachment(file, f"{PurePath(job.name).stem}-{job.task}.{format}")

    return await on_a_thread(request, write)


def _create(request: Request, body: Json) -> TableJob:
    fields, tasks, jobs = read_as(NewJob, body).check(), tasks_of(request), _jobs(request)
    stored = tasks.get(fields.task)
    model = model_for(tasks.models, stored.revision).info.name
    wanted = stored.revision.define().input_columns
    with opened(fields, uploads_of(request), tasks.settings, wanted) as (table, rows):
        earlier = table if isinstance(table, TableJob) else None
        job = jobs.create(stored, model, tasks.settings, table, rows, earlier)
    service_of(request).batch_worker.wake()
    return job


def _check(request: Request, id: str, index: str, answers: Json | None) -> Response:
    with _review(request, _jobs(request).get(id)) as review:
        if not re.fullmatch(r"[0-9]{1,9}", index):
            raise RequestError(f"the job has no row {index[:40]!r}", code="row_not_found")
        return rows_response(review.check(int(index), answers))


def _described(request: Request, job: TableJob) -> Json:
    with _review(request, job) as review:
        return review.describe(service_of(request).batch_worker.hindrance(job))


def _jobs(request: Request) -> TableJobs:
    return TableJobs(uploads_of(request))


def _review(request: Request, job: TableJob) -> AbstractContextManager[JobReview]:
    return closing(JobReview(uploads_of(request), job, settings_of(request)))
