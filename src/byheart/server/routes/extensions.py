"""byheart's own routes. FastAPI runs those that are not async on a thread, as they wait for the disk."""

from functools import partial

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from byheart.chat.sessions import Sessions
from byheart.protocols.body import Json
from byheart.protocols.extensions import sessions
from byheart.protocols.extensions.classify import ClassifyExchange
from byheart.protocols.extensions.warm import WarmExchange
from byheart.server import answering
from byheart.server.reading import read_body
from byheart.server.service import settings_of

router = APIRouter(prefix="/v1")
router.post("/classify")(partial(answering.generate, ClassifyExchange))
router.post("/warm")(partial(answering.generate, WarmExchange))


@router.post("/sessions")
async def post_session(request: Request) -> Json:
    body = await read_body(request, optional=True)
    return await run_in_threadpool(sessions.create_session, _sessions_of(request), body)


@router.get("/sessions")
def get_sessions(request: Request) -> Json:
    return sessions.session_list(_sessions_of(request))


@router.get("/sessions/{id}")
def get_session(id: str, request: Request) -> Json:
    return sessions.session_object(_sessions_of(request).get(id))


@router.delete("/sessions/{id}")
def delete_session(id: str, request: Request) -> Json:
    _sessions_of(request).delete(id)
    return {"id": id, "object": "session.deleted", "deleted": True}


@router.post("/sessions/{id}/save")
async def save_session(id: str, request: Request) -> Response:
    return await _read_history(id, request, is_saving=True)


@router.post("/sessions/{id}/load")
async def load_session(id: str, request: Request) -> Response:
    return await _read_history(id, request, is_saving=False)


async def _read_history(id: str, request: Request, *, is_saving: bool) -> Response:
    session = await run_in_threadpool(_sessions_of(request).get, id)
    exchange = partial(sessions.HistoryExchange, session=session, is_saving=is_saving)
    return await answering.run_exchange(exchange, request, await read_body(request, optional=True))


def _sessions_of(request: Request) -> Sessions:
    return sessions.sessions_for(settings_of(request))
