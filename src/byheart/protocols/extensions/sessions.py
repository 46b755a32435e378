"""/v1/sessions: conversations that the server keeps. Chat completions add the turns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import BaseModel

from byheart.chat.attachments import with_files_read
from byheart.chat.messages import parse_messages
from byheart.chat.reply import Reply
from byheart.chat.sessions import Session, Sessions
from byheart.chat.warming import warm_request
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.media.documents import DocumentReader, Reading, Uploads
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.errors import describe_error
from byheart.protocols.exchange import Exchange, TenantModel
from byheart.protocols.usage import prompt_tokens_details


class _NewSession(BaseModel):
    id: str | None = None
    messages: object = None
    store: bool | None = None


def sessions_for(settings: Settings) -> Sessions:
    return Sessions(settings.home, settings.tenant, settings.max_sessions_mb)


def create_session(settings: Settings, uploads: Uploads, body: Body) -> Json:
    fields = read_as(_NewSession, body)
    if fields.store is False:
        raise RequestError("a session is kept on disk, which store: false forbids", param="store")
    messages = [] if fields.messages in (None, []) else parse_messages(fields.messages)
    reading = partial(Reading, DocumentReader(settings), settings.tenant, uploads, store=True)
    return session_object(sessions_for(settings).create(fields.id, with_files_read(messages, reading)))


class HistoryExchange(Exchange):
    """Brings a session's KV into RAM and, to save it, onto the disk. The messages are safe without it."""

    def __init__(self, model: TenantModel, body: Body, *, session: Session, outcome: str) -> None:
        self._reply = {outcome: True, **_summary(session), "tokens": 0}
        self.requests = []
        if session.messages and model.settings.cache:
            request = warm_request(model.requests, messages=session.messages)
            if outcome == "loaded":  # a user is about to speak, so it waits for no idle server or disk
                request = replace(request, background=False, durable=False)
            self.requests.append(request)

    def whole(self, replies: Sequence[Reply]) -> Json:
        if not replies:
            return self._reply
        return self._reply | {"tokens": replies[0].prompt_tokens, **prompt_tokens_details(replies[0])}


def session_list(sessions: Sessions) -> Json:
    listing = []
    for id in sessions.ids():
        try:
            listing.append(_summary(sessions.get(id)))
        except RequestError as error:
            if error.code != "session_not_found":  # deleted this instant
                _, body = describe_error(error)
                listing.append({"id": id, "object": "session", **body})
    return {"object": "list", "data": listing}


def _summary(session: Session) -> Json:
    return {
        "id": session.id,
        "object": "session",
        "created_at": int(session.created_at),
        "updated_at": int(session.updated_at),
        "message_count": len(session.messages),
    }


def session_object(session: Session) -> Json:
    return {**_summary(session), "messages": session.messages}
