"""A response that comes from a replica."""

import asyncio
from dataclasses import replace

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle, DeploymentResponseGenerator
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from byheart.errors import EngineError
from byheart.fleet.call import Call
from byheart.server.errors import error_response
from byheart.server.reading import unless_hung_up


class Relay(Response):
    """If the replica dies before the client has had any of the body, another one answers."""

    def __init__(self, handle: DeploymentHandle[object], call: Call, tries: int, closing: asyncio.Event):
        self._handle = handle
        self._call = call
        self._tries = tries
        self._closing = closing
        self._start: Message | None = None  # held back until the body begins
        self._has_begun = False
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await unless_hung_up(request, self._until_closing(send))
        except ClientDisconnect:
            pass
        except EngineError as error:
            refusal = error_response(request, error)
            if not self._has_begun:
                await refusal(scope, receive, send)
            elif "event-stream" in self._media_type():  # as OpenAI's and Anthropic's clients understand it
                event = b"event: error\ndata: %s\n\n" % refusal.body
                await send({"type": "http.response.body", "body": event})
            elif "ndjson" in self._media_type():  # Ollama's
                await send({"type": "http.response.body", "body": b"%s\n" % refusal.body})
            else:
                raise

    async def _until_closing(self, send: Send) -> None:
        relaying, closing = asyncio.create_task(self._relay(send)), asyncio.create_task(self._closing.wait())
        try:
            await asyncio.wait((relaying, closing), return_when=asyncio.FIRST_COMPLETED)
            if not relaying.done():
                raise EngineError("the server is shutting down")
            relaying.result()
        finally:
            relaying.cancel()
            closing.cancel()

    async def _relay(self, send: Send) -> None:
        for _ in range(self._tries):
            call = replace(self._call)
            response = self._handle.remote(call)
            assert isinstance(response, DeploymentResponseGenerator)
            try:
                async for messages in response:
                    for message in messages:
                        await self._pass_on(message, call, send)
                return
            except (RayError, RayServeException):
                if self._has_begun:
                    break
            except asyncio.CancelledError:
                response.cancel()
                raise
            finally:
                call.is_over = True
        raise EngineError("the worker that had this request has stopped; send it again")

    async def _pass_on(self, message: Message, call: Call, send: Send) -> None:
        if message["type"] == "http.response.start":
            self._start = message
            return
        if not self._has_begun and self._start:
            self._has_begun = True
            await send(self._start)
        call.is_over = not message.get("more_body")  # before the client can send its next request
        await send(message)

    def _media_type(self) -> str:
        return Headers(scope=self._start).get("content-type", "") if self._start else ""
