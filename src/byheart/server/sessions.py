"""/v1/sessions: conversations that the server keeps. Chat completions add the turns."""

from dataclasses import replace

from fastapi import APIRouter, Request
from pydantic import BaseModel, TypeAdapter
from starlette.concurrency import run_in_threadpool

from byheart.chat.messages import parse_messages
from byheart.chat.sessions import Session, Sessions
from byheart.chat.validation import validate
from byheart.chat.warming import warm_request
from byheart.errors import RequestError
from byheart.protocols.body import Body
from byheart.protocols.exchange import Json
from byheart.protocols.usage import prompt_tokens_details
from byheart.server.answering import replies_to
from byheart.server.errors import describe
from byheart.server.reading import read_json
from byheart.server.service import language_model, sessions_of


class _NewSession(BaseModel):
    id: str | None = None
    messages: object = None
    store: bool | None = None


_NEW_SESSION = TypeAdapter(_NewSession)


router = APIRouter(prefix="/v1/sessions")


@router.post("")
async def create(request: Request) -> Json:
    body = await read_json(request, optional=True)
    return _whole(await run_in_threadpool(_create, sessions_of(request), body))


# FastAPI runs the routes that are not async in a thread, which suits those that wait for the disk.
@router.get("")
def list_all(request: Request) -> Json:
    return {"object": "list", "data": _listing(sessions_of(request))}


@router.get("/{id}")
def get(id: str, request: Request) -> Json:
    return _whole(sessions_of(request).get(id))


@router.delete("/{id}")
def delete(id: str, request: Request) -> Json:
    sessions_of(request).delete(id)
    return {"id": id, "object": "session.deleted", "deleted": True}


@router.post("/{id}/save")
async def save(id: str, request: Request) -> Json:
    return {"saved": True, **await _read_history(id, request, is_saving=True)}


@router.post("/{id}/load")
async def load(id: str, request: Request) -> Json:
    return {"loaded": True, **await _read_history(id, request, is_saving=False)}


def _create(sessions: Sessions, body: Body) -> Session:
    fields = validate(_NEW_SESSION, body)
    if fields.store is False:
        raise RequestError("a session is kept on disk, which store: false forbids", param="store")
    return sessions.create(
        fields.id, [] if fields.messages in (None, []) else parse_messages(fields.messages)
    )


async def _read_history(id: str, request: Request, *, is_saving: bool) -> Json:
    """Brings the history's KV into RAM and onto the disk. The messages are safe without it."""
    session = await run_in_threadpool(sessions_of(request).get, id)
    served = await language_model(request, await read_json(request, optional=True))
    if not (session.messages and served.settings.cache):
        return {**_summary(session), "tokens": 0}
    reading = await run_in_threadpool(warm_request, served.requests, messages=session.messages)
    if not is_saving:  # a user is about to speak, so it needs neither an idle server nor the disk
        reading = replace(reading, background=False, durable=False)
    (reply,) = await replies_to(request, served, [reading])
    return {**_summary(session), "tokens": reply.prompt_tokens, **prompt_tokens_details(reply)}


def _listing(sessions: Sessions) -> list[Json]:
    listing = []
    for id in sessions.ids():
        try:
            listing.append(_summary(sessions.get(id)))
        except RequestError as error:
            if error.code != "session_not_found":  # deleted this instant
                _, body = describe(error)
                listing.append({"id": id, "object": "session", **body})
    return listing


def _summary(session: Session) -> Json:
    return {
        "id": session.id,
        "object": "session",
        "created_at": int(session.created_at),
        "updated_at": int(session.updated_at),
        "message_count": len(session.messages),
    }


def _whole(session: Session) -> Json:
    return {**_summary(session), "messages": session.messages}
