"""Sends a line of a batch through the server's own routes, with no socket and no gate."""

import asyncio
import json
import logging
import time
from contextlib import ExitStack

from fastapi import FastAPI
from pydantic_core import from_json
from starlette.types import Message

from byheart.errors import shortage_behind
from byheart.protocols.unread_fields import unsupported
from byheart.runtime.models import ModelKind
from byheart.server import chat_completions, classify, completions, embeddings, rerank, responses
from byheart.server.access.gate import Visit
from byheart.server.batches.lines import Json
from byheart.server.errors import OUT_OF_RESOURCES, describe, handle_errors
from byheart.server.metrics import Trace
from byheart.server.service import Service

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
# How long a request that failed for want of a resource is tried again. It may be the one that asks too much.
_BACKGROUND_PATIENCE_SECONDS = 3600.0
_PATIENCE_SECONDS = 10.0  # for a command, whose next run tries the failed lines again


def kind_of(url: str) -> ModelKind:
    return "encoder" if url in ("/v1/embeddings", "/v1/rerank") else "language"


class DirectClient:
    def __init__(self, service: Service, *, background: bool) -> None:
        self._background = background
        self._app = FastAPI(openapi_url=None)
        self._app.state.service = service
        handle_errors(self._app)
        for module in (chat_completions, classify, completions, embeddings, rerank, responses):
            self._app.include_router(module.router)

    async def post(self, url: str, body: Json, tenant: str, trace: Trace) -> tuple[int, Json]:
        """The status and the body of the response, which is never a stream. Cancel it to hang up."""
        deadline = time.monotonic() + (
            _BACKGROUND_PATIENCE_SECONDS if self._background else _PATIENCE_SECONDS
        )
        while True:
            status, reply = await self._post_once(url, body, tenant, trace)
            if status < 500 or reply["error"]["code"] != OUT_OF_RESOURCES or time.monotonic() > deadline:
                return status, reply
            log.warning("a request of a batch will be tried again: %s", reply["error"]["message"])
            await asyncio.sleep(RETRY_SECONDS)

    async def _post_once(self, url: str, body: Json, tenant: str, trace: Trace) -> tuple[int, Json]:
        if body.get("session") is not None:
            return describe(unsupported("session", "a batch's requests run in any order, so session"))
        # Half a surrogate pair stays an escape, for the route to refuse.
        raw = json.dumps(body | {"stream": False}, ensure_ascii=False).encode(errors="backslashreplace")
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": raw})
        sent: list[Message] = []

        async def send(message: Message) -> None:
            sent.append(message)

        with ExitStack() as held:
            state = {"visit": Visit(tenant, held, self._background), "trace": trace}
            scope = {"type": "http", "method": "POST", "path": url, "query_string": b"", "headers": []}
            try:
                await self._app(scope | {"state": state}, unread.get, send)
            except Exception as error:  # a bug, which Starlette leaves for its server to log
                if not shortage_behind(error):
                    log.exception("a request of a batch failed")
                return describe(error)
        start, *parts = sent
        return start["status"], from_json(b"".join(part["body"] for part in parts))
