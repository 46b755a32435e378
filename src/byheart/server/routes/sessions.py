"""/v1/sessions. FastAPI runs the routes that are not async on a thread, as they wait for the disk."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from byheart.jobs.uploads.files import Files
from byheart.protocols.body import Json
from byheart.protocols.extensions import sessions
from byheart.server import answering
from byheart.server.access.gate import tenant_of
from byheart.server.reading import read_body
from byheart.server.service import service_of, sessions_of, uploads_of

router = APIRouter(prefix="/v1/sessions")


@router.post("")
async def post_session(request: Request) -> Json:
    body = await read_body(request, optional=True)
    settings, files = service_of(request).settings.for_tenant(tenant_of(request)), Files(uploads_of(request))
    return await answering.on_a_thread(request, partial(sessions.create_session, settings, files.named, body))


@router.get("")
def get_sessions(request: Request) -> Json:
    return sessions.session_list(sessions_of(request))


@router.get("/{id}")
def get_session(id: str, request: Request) -> Json:
    return sessions.session_object(sessions_of(request).get(id))


@router.delete("/{id}")
def delete_session(id: str, request: Request) -> Json:
    sessions_of(request).delete(id)
    return {"id": id, "object": "session.deleted", "deleted": True}


async def _read_history(outcome: Literal["saved", "loaded"], id: str, request: Request) -> Response:
    session = await run_in_threadpool(sessions_of(request).get, id)
    exchange = partial(sessions.HistoryExchange, session=session, outcome=outcome)
    return await answering.run_exchange(exchange, request, await read_body(request, optional=True))


router.post("/{id}/save")(partial(_read_history, "saved"))
router.post("/{id}/load")(partial(_read_history, "loaded"))
