"""Carries an answer from the engine's thread to a client, and cancels it when the client hangs up."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from byheart.chat.reply import Piece, Reply, ReplyBuilder
from byheart.decoding import request as engine
from byheart.decoding.abandonment import abandoned_on_exit
from byheart.errors import ByheartError
from byheart.protocols.body import Body
from byheart.protocols.exchange import BaseExchange
from byheart.server.errors import describe
from byheart.server.hangups import unless_hung_up
from byheart.server.reading import read_json
from byheart.server.service import Served, language_model

# A long prompt is minutes of silence on a CPU, and proxies and clients give up on silence.
KEEP_ALIVE_SECONDS = 5.0


async def answer(request: Request, begin: Callable[[Served, Body], BaseExchange]) -> Response:
    """A whole route, for the wire format that `begin` makes of a model and a body."""
    body = await read_json(request)
    served = await language_model(request, body)
    # Tokenising and compiling take time, and other clients' tokens flow through this loop.
    with abandoned_on_exit():
        exchange = await unless_hung_up(request, run_in_threadpool(begin, served, body))
    if exchange.streamed:
        # Submitted before the response starts, so that a refusal is a 400 even for a stream.
        return _EventStream(_Generation(served, exchange.requests), exchange)
    replies = await replies_to(request, served, exchange.requests)
    await exchange.keep(replies)
    # With logprobs, a long reply is megabytes of JSON.
    return await run_in_threadpool(lambda: JSONResponse(exchange.whole(replies)))


async def replies_to(request: Request, served: Served, requests: Sequence[engine.Request]) -> list[Reply]:
    """Runs them together. A hang-up cancels them all."""
    with closing(_Generation(served, requests)) as generation:
        await unless_hung_up(request, generation.finish())
    return generation.replies


class _Generation:
    """Requests that run together, as the event loop sees them."""

    def __init__(self, served: Served, requests: Sequence[engine.Request]) -> None:
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[tuple[int, engine.Event]] = asyncio.Queue()
        self._builders = [ReplyBuilder(served.runtime.tokenizer) for _ in requests]
        self._replies: dict[int, Reply] = {}
        with ExitStack() as cancellations:  # if one is refused, those before it must not run on
            for index, request in enumerate(requests):
                cancellations.callback(served.submit(request, partial(self._hear, index)).cancel)
            self._cancellations = cancellations.pop_all()

    @property
    def finished(self) -> bool:
        return len(self._replies) == len(self._builders)

    @property
    def replies(self) -> list[Reply]:
        return [self._replies[index] for index in sorted(self._replies)]

    async def next(self) -> tuple[int, Piece | Reply]:
        """More of any one answer, and that answer's index."""
        index, event = await self._events.get()
        added = self._builders[index].add(event)
        if isinstance(added, Reply):
            self._replies[index] = added
        return index, added

    async def finish(self) -> None:
        while not self.finished:
            await self.next()

    def close(self) -> None:
        self._cancellations.close()

    def _hear(self, index: int, event: engine.Event) -> None:
        with suppress(RuntimeError):  # the loop may have closed in the step that a cancellation takes
            self._loop.call_soon_threadsafe(self._events.put_nowait, (index, event))


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, generation: _Generation, exchange: BaseExchange) -> None:
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # or nginx holds tokens back
        super().__init__(_events(generation, exchange), headers=headers)
        self._generation = generation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Under some ASGI versions Starlette sees a hang-up only at the next write, a whole prompt later.
        with closing(self._generation), suppress(ClientDisconnect):
            await unless_hung_up(Request(scope, receive), self.stream_response(send))


async def _events(generation: _Generation, exchange: BaseExchange) -> AsyncIterator[str]:
    yield exchange.frame(exchange.opening_chunks())
    while not generation.finished:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                index, added = await generation.next()
            if generation.finished:
                await exchange.keep(generation.replies)
        except TimeoutError:
            yield ": keep-alive\n\n"
        except ByheartError as error:
            yield exchange.frame(exchange.error_chunks(*describe(error)))
            return
        else:
            yield exchange.frame(exchange.chunks(index, added))
    yield exchange.frame(exchange.closing_chunks(generation.replies)) + exchange.last_line
