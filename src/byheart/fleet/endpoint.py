"""The one address of a fleet. Keys and limits are checked here, so they hold for all replicas together."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from ray.serve.handle import DeploymentHandle
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.fleet.affinity import prefix_hashes
from byheart.fleet.call import Call
from byheart.fleet.relay import Relay
from byheart.server.access.admission import Admission
from byheart.server.access.gate import tenant_of
from byheart.server.access.keyring import Keyring
from byheart.server.app import add_gate
from byheart.server.errors import handle_errors
from byheart.server.reading import chunks_of
from byheart.server.routes.files import MAX_FILE_MEGABYTES

# They keep users' data in a replica's home. They are not retried either, as they may have been done.
_STATEFUL_ROUTES = ("/v1/sessions", "/v1/files", "/v1/batches", "/v1/tasks", "/v1/tables", "/v1/jobs")
_SECRET_HEADERS = (b"authorization", b"x-api-key", b"cookie")
_TRIES = 3
_POLL_SECONDS = 5.0


class Endpoint:
    """Answers 503 until it is opened."""

    def __init__(self, settings: Settings) -> None:
        self.keyring = Keyring(settings)
        self._settings = settings
        self._admission = Admission(settings.parallel + settings.max_queue)
        self._handles: tuple[DeploymentHandle[Any], DeploymentHandle[Any]] | None = None
        self._has_one_home = True
        self._closing = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

        self.app = app = FastAPI(openapi_url=None)
        handle_errors(app)
        app.add_route("/health", self._health, ["GET"])
        app.add_route("/metrics", self._metrics, ["GET"])
        app.add_route("/{path:path}", self._forward, ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
        add_gate(app, settings, self.keyring, self._admission)

    def open(self, handle: DeploymentHandle[Any], workers: int, *, has_one_home: bool) -> None:
        self._admission.capacity = workers * self._settings.parallel + self._settings.max_queue
        self._has_one_home = has_one_home
        self._handles = handle, handle.options(method_name="answer", stream=True)

    def close(self) -> None:
        """End the requests that are still under way, each with an error. For any thread."""
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._closing.set)

    def _opened(self) -> tuple[DeploymentHandle[Any], DeploymentHandle[Any]]:
        if self._handles is None:
            raise HTTPException(503, "the model is loading", headers={"Retry-After": "1"})
        return self._handles

    async def _forward(self, request: Request) -> Response:
        _, streaming = self._opened()
        self._loop = asyncio.get_running_loop()
        scope, tenant = request.scope, tenant_of(request)
        is_stateful = scope["path"].startswith(_STATEFUL_ROUTES)
        if is_stateful and not self._has_one_home:
            raise RequestError(
                "sessions, files, tasks and batches are kept on one machine, and this fleet has several; "
                "send whole conversations, and use `byheart fleet batch`"
            )
        if scope["path"] == "/v1/files":
            chunks = chunks_of(request, MAX_FILE_MEGABYTES, wrapping=1 << 16)
        else:
            chunks = chunks_of(request, self._settings.max_body_mb)
        body = b"".join([chunk async for chunk in chunks])
        hashes = await run_in_threadpool(prefix_hashes, tenant, body) if body and not is_stateful else ()
        headers = tuple(header for header in scope["headers"] if header[0] not in _SECRET_HEADERS)
        call = Call(request.method, scope["path"], scope["query_string"], headers, body, tenant, hashes)
        return Relay(streaming, call, 1 if is_stateful else _TRIES, self._closing)

    async def _health(self, request: Request) -> Response:
        _, streaming = self._opened()
        call = Call("GET", "/health")
        response: Any = streaming.remote(call)
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                start, *rest = [message async for some in response for message in some]
        except Exception:
            response.cancel()
            raise HTTPException(503, "no worker answers") from None
        finally:
            call.is_over = True
        return Response(rest[0]["body"], start["status"], media_type="application/json")

    async def _metrics(self, request: Request) -> Response:
        handle, _ = self._opened()
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                pages = await handle.broadcast("metrics").results_async(return_exceptions=True)
        except Exception:
            raise HTTPException(503, "a worker does not answer") from None
        merged = _Merged([page for page in pages if not isinstance(page, BaseException)])
        text = await run_in_threadpool(generate_latest, merged)
        return Response(text, media_type="text/plain; version=0.0.4")


class _Merged:
    """Replicas' metrics as one page, on which each series has its replica's name."""

    def __init__(self, pages: Sequence[tuple[str, str]]) -> None:
        self._pages = pages

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for replica, page in self._pages:
            for found in text_string_to_metric_families(page):
                family = families.setdefault(found.name, Metric(found.name, found.documentation, found.type))
                for sample in found.samples:
                    family.add_sample(sample.name, sample.labels | {"replica": replica}, sample.value)
        yield from families.values()
