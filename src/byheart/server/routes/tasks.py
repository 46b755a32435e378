"""/v1/tasks"""

from contextlib import ExitStack, closing, suppress
from itertools import islice

from fastapi import APIRouter, Request, Response

from byheart.errors import RequestError
from byheart.jobs.served.tasks import ServedTasks
from byheart.jobs.task_models import name_for_clients
from byheart.jobs.uploads.sources import opened
from byheart.jobs.uploads.table_jobs import TableJob, TableJobs
from byheart.jobs.uploads.table_review import JobReview
from byheart.protocols.body import Json, read_as
from byheart.protocols.extensions.tasks import MAX_RUN_ROWS, Lesson, NewTask, Run, names_in, task_object
from byheart.server.answering import on_a_thread
from byheart.server.reading import read_body
from byheart.server.replies import rows_response
from byheart.server.service import tasks_of, uploads_of
from byheart.tables.table import Table
from byheart.tasks.stored.library import StoredRevision

router = APIRouter(prefix="/v1/tasks")


@router.get("")
def get_tasks(request: Request) -> Json:
    tasks, found = tasks_of(request), []
    jobs = list(TableJobs(uploads_of(request)).listed())
    for name in tasks.library.names():
        with suppress(RequestError):  # one that is damaged must not hide the others
            found.append(_described(request, tasks, tasks.get(name), jobs))
    return {"object": "list", "data": found}


@router.get("/{reference}")
def get_task(reference: str, request: Request) -> Json:
    tasks = tasks_of(request)
    return _described(request, tasks, tasks.get(reference))


@router.put("/{name}")
async def put_task(name: str, request: Request) -> Response:
    body, tasks = await read_body(request), tasks_of(request)
    return await on_a_thread(
        request, lambda: rows_response(_described(request, tasks, tasks.save(name, read_as(NewTask, body))))
    )


@router.delete("/{name}")
def delete_task(name: str, request: Request) -> Json:
    tasks_of(request).library.remove(name)
    return {"name": name, "object": "task", "deleted": True}


@router.post("/{reference}/run")
async def run_task(reference: str, request: Request) -> Response:
    body = await read_body(request)
    return await on_a_thread(request, lambda: rows_response(_run(request, reference, body)))


@router.post("/{name}/teach")
async def teach_task(name: str, request: Request) -> Response:
    body = await read_body(request)
    return await on_a_thread(request, lambda: rows_response(_teach(request, name, body)))


def _run(request: Request, reference: str, body: Json) -> Json:
    tasks, fields = tasks_of(request), read_as(Run, body).check()
    stored = tasks.get(reference)
    wanted = stored.revision.define().input_columns
    with opened(fields, uploads_of(request), tasks.settings, wanted) as (info, every_row):
        if min(len(every_row), fields.limit or len(every_row)) > MAX_RUN_ROWS:
            message = f"one request answers at most {MAX_RUN_ROWS:,} rows; give a limit, or use /v1/jobs"
            raise RequestError(message, param="limit")
        rows = list(islice(every_row, min(fields.limit or MAX_RUN_ROWS, MAX_RUN_ROWS)))
    columns = info.columns if rows else wanted
    task, results, seconds = tasks.run(stored, Table(info.name, columns, rows))
    return {
        "rows": [task.output(row, result, columns) for row, result in zip(rows, results, strict=True)],
        "columns": list(task.columns(columns)),
        "revision": stored.number,
        "seconds_per_row": seconds,
        "warnings": info.warnings,
    }


def _teach(request: Request, name: str, body: Json) -> Json:
    tasks, fields, store = tasks_of(request), read_as(Lesson, body).check(), uploads_of(request)
    if "@" in name:
        raise RequestError("only a task's latest revision can be taught, so leave out the @")
    last = tasks.get(name)
    with ExitStack() as stack:

        def read(wanted: list[str]) -> Table:
            if fields.job is not None:
                with closing(JobReview(store, TableJobs(store).get(fields.job), tasks.settings)) as review:
                    return review.checked()
            info, rows = stack.enter_context(opened(fields, store, tasks.settings, wanted))
            return Table(info.name, info.columns, rows)

        new = tasks.teach(last, read, names_in(fields.expect, "expect"), fields.date_order)
    added = new.revision.taught - last.revision.taught
    return (
        _described(request, tasks, new)
        | new.revision.model_dump(include={"before", "after"})
        | {"added": added}
    )


def _described(
    request: Request, tasks: ServedTasks, stored: StoredRevision, listed: list[TableJob] | None = None
) -> Json:
    jobs = TableJobs(uploads_of(request))
    speeds = jobs.speeds(stored, jobs.listed() if listed is None else listed)
    return task_object(stored, name_for_clients(tasks.models, stored.revision), tasks.settings, speeds)
