"""What routes do: read a body, give it to a wire format, and send the answer. A hang-up cancels the work.

`generate`, `use_tokenizer` and `encode` take the wire format first, so `partial` makes a route of them.
The gate has checked the key and the limits before a route starts.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from anyio import to_thread
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from byheart.chat.reply import Reply, ReplyBuilder, ReplyDelta
from byheart.decoding import request as engine
from byheart.decoding.abandonment import abandoned_on_exit
from byheart.errors import ByheartError, RequestError
from byheart.jobs.served.chat import as_model
from byheart.jobs.task_models import model_for
from byheart.jobs.uploads.files import Files
from byheart.protocols.body import Body, Json, encode_json
from byheart.protocols.errors import describe_error
from byheart.protocols.exchange import Exchange, StreamableExchange, TenantModel
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime, ModelKind
from byheart.runtime.registry import TASK_PREFIX
from byheart.server.access.gate import cleanup_of, tenant_of
from byheart.server.metrics import Trace, trace_of
from byheart.server.reading import read_body, unless_hung_up
from byheart.server.service import service_of, tasks_of, uploads_of
from byheart.tasks.task import usage_of

T = TypeVar("T")

# A long prompt is minutes of silence on a CPU, and proxies and clients give up on silence.
KEEP_ALIVE_SECONDS = 5.0


async def generate(begin: Callable[[TenantModel, Body], Exchange], request: Request) -> Response:
    return await run_exchange(begin, request, await read_body(request))


async def run_exchange(
    begin: Callable[[TenantModel, Body], Exchange], request: Request, body: Body
) -> Response:
    """Answers whole, or as a stream if the body asks for one."""
    model = await (_task_model if names_a_task(body) else language_model)(request, body)
    exchange = await on_a_thread(request, partial(begin, model, body))
    # Submitted before the response starts, so that a refusal is a 400 even for a stream.
    generation = _Generation(model, exchange, trace_of(request), cleanup_of(request))
    if isinstance(exchange, StreamableExchange) and exchange.streamed:
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # or nginx holds tokens back
        return _Stream(_events(generation, exchange), headers=headers, media_type=exchange.media_type)
    await unless_hung_up(request, generation.finish())
    # With logprobs, a long reply is megabytes of JSON.
    return _json(await run_in_threadpool(lambda: encode_json(exchange.whole(generation.replies))))


async def use_tokenizer(reply_to: Callable[[TenantModel, Body], Json], request: Request) -> Response:
    """For the routes that need a model's tokenizer and template, and not its engine."""
    body = await read_body(request)
    model = await language_model(request, body)
    return _json(await on_a_thread(request, lambda: to_json(reply_to(model, body))))


async def encode(
    reply_to: Callable[[EncoderRuntime, Body, str], Awaitable[bytes]], request: Request
) -> Response:
    """For the routes of embedding and reranking models."""
    body = await read_body(request)
    encoder = await _load(request, body, "encoder")
    assert isinstance(encoder, EncoderRuntime)
    return _json(await unless_hung_up(request, reply_to(encoder, body, tenant_of(request))))


async def on_a_thread(request: Request, work: Callable[[], T]) -> T:
    """Tokenising, compiling and reading files take time, and other clients' tokens flow through this loop.

    Each tenant has threads of its own, so that one whose files wait to be read holds up no other.
    """
    threads = service_of(request).threads[tenant_of(request)]
    with abandoned_on_exit():
        return await unless_hung_up(request, to_thread.run_sync(work, limiter=threads))


def names_a_task(body: Body) -> bool:
    return isinstance(name := body.get("model"), str) and name.startswith(TASK_PREFIX)


async def _task_model(request: Request, body: Body) -> TenantModel:
    if body.get("documents"):
        raise RequestError("a task reads only the last message, so put the file there", param="documents")
    tasks, name = tasks_of(request), body["model"]
    stored = await on_a_thread(request, partial(tasks.get, name.removeprefix(TASK_PREFIX)))
    model = await language_model(request, {"model": model_for(tasks.models, stored.revision).name})
    return await on_a_thread(request, partial(as_model, model, tasks, stored, name))


async def language_model(request: Request, body: Body) -> TenantModel:
    runtime, models = await _load(request, body, "language"), service_of(request).models
    assert isinstance(runtime, Runtime)
    tenant = tenant_of(request)
    requests = replace(models.request_builder(runtime, tenant), uploads=Files(uploads_of(request)).named)
    return TenantModel(runtime, requests, models.settings.for_tenant(tenant))


async def _load(request: Request, body: Body, kind: ModelKind) -> AnyRuntime:
    """The model stays loaded until the response has ended, so a route has nothing to release."""
    models = service_of(request).models
    model = models.choose(body.get("model"), kind)
    trace_of(request).model = model.name
    loading = cleanup_of(request).enter_context(models.lease(model))
    if not loading.done():
        await unless_hung_up(request, asyncio.wrap_future(loading))
    return loading.result()


def _json(content: bytes) -> Response:
    return Response(content, media_type="application/json")


class _Generation:
    """An exchange's requests, which run together, as the event loop sees them."""

    def __init__(self, model: TenantModel, exchange: Exchange, trace: Trace, cleanup: ExitStack) -> None:
        self._exchange = exchange
        self.trace = trace
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[tuple[int, engine.Event]] = asyncio.Queue()
        self._builders = [
            ReplyBuilder(model.runtime.tokenizer, request, exchange.syntax) for request in exchange.requests
        ]
        self._replies: dict[int, Reply] = {}
        for index, request in enumerate(exchange.requests):
            owned = replace(request, tenant=model.settings.tenant)  # however the exchange made it
            ticket = model.runtime.answerer.submit(owned, partial(self._hear, index))
            cleanup.callback(ticket.cancel)  # if a later one is refused, this one must not run on

    @property
    def finished(self) -> bool:
        return len(self._replies) == len(self._builders)

    @property
    def replies(self) -> list[Reply]:
        return [self._replies[index] for index in sorted(self._replies)]

    async def next(self) -> tuple[int, ReplyDelta, Reply | None]:
        """More of any one answer, with its index and, if it has ended, its reply."""
        index, event = await self._events.get()
        delta = self._builders[index].add(event)
        if reply := self._builders[index].reply:
            self._replies[index] = reply
            self.trace.usage.update(usage_of(reply))
        return index, delta, reply

    async def finish(self) -> None:
        while not self.finished:
            await self.next()
        await self.keep()

    async def keep(self) -> None:
        if self._exchange.keep:
            await run_in_threadpool(self._exchange.keep, self.replies)

    def _hear(self, index: int, event: engine.Event) -> None:
        if self.trace.first_token_at is None and isinstance(event, engine.Delta):
            self.trace.first_token_at = time.perf_counter()
        with suppress(RuntimeError):  # the loop may have closed in the step that a cancellation takes
            self._loop.call_soon_threadsafe(self._events.put_nowait, (index, event))


class _Stream(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Under some ASGI versions Starlette sees a hang-up only at the next write, a whole prompt later.
        with suppress(ClientDisconnect):
            await unless_hung_up(Request(scope, receive), self.stream_response(send))


async def _events(generation: _Generation, exchange: StreamableExchange) -> AsyncIterator[str]:
    yield exchange.frame(exchange.opening_chunks())
    while not generation.finished:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                index, delta, reply = await generation.next()
            if generation.finished:
                await generation.keep()
        except TimeoutError:
            yield exchange.keep_alive
        except ByheartError as error:
            status, body = describe_error(error)
            generation.trace.late_status = status
            yield exchange.frame(exchange.error_chunks(status, body))
            return
        else:
            ending = exchange.ending_chunks(index, reply) if reply else ()
            yield exchange.frame([*exchange.chunks(index, delta), *ending])
    yield exchange.frame(exchange.closing_chunks(generation.replies)) + exchange.last_line
