"""Keeps connections from using up the file descriptors.

A connection is idle while the server waits for its client: for a handshake, a request, more of a body,
or room to write. uvicorn times only the pause between two requests, so this works beneath it, on the
sockets that asyncio accepts, and learns from the ASGI calls which of them are busy.
"""

import asyncio
import resource
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Longer than clients' 5 s and proxies' 60 s, or a request can cross the closing of its connection.
IDLE_SECONDS = 75

_SPARE_CONNECTIONS = 4096  # beside those whose requests are under way; each takes some memory
_MOST_DESCRIPTORS = 2**20

_Ends = tuple[object, ...]  # the client's host and port, then the server's


def raise_descriptor_limit() -> int:
    """The soft limit is often 1,024, for the sake of programs that use select(). Returns the new one."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # macOS has a ceiling of its own
        wanted = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def most_connections(requests: int, descriptors: int) -> int:
    """Half of the descriptors are left for files, such as those that requests upload and download."""
    return min(requests + _SPARE_CONNECTIONS, descriptors // 2)


class _Connection(socket.socket):
    def __init__(self, accepted: socket.socket, on_close: Callable[["_Connection"], None]) -> None:
        super().__init__(accepted.family, accepted.type, accepted.proto, accepted.detach())
        self.idle_since: float | None = time.monotonic()
        self.ends: _Ends = ()
        self._on_close = on_close
        self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._time_out)

    def hang_up(self) -> None:
        """asyncio takes it for the client's leaving, and closes the socket."""
        self._on_close(self)
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._timer.cancel()
        self._on_close(self)
        super().close()

    def _time_out(self) -> None:
        idle = 0 if self.idle_since is None else time.monotonic() - self.idle_since
        if idle >= IDLE_SECONDS:
            self.hang_up()
        else:
            self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS - idle, self._time_out)


class Connections(socket.socket):
    """A listening socket that keeps at most so many connections. It lives on the event loop."""

    def __init__(self, listener: socket.socket, most: int) -> None:
        """It takes the listener over."""
        super().__init__(listener.family, listener.type, listener.proto, listener.detach())
        self._most = most
        self._open: dict[_Ends, _Connection] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        if len(self._open) > self._most:
            # The newest is idle too, so where all others are busy it is the one to go.
            idle = (each for each in self._open.values() if each.idle_since is not None)
            if longest := min(idle, key=lambda each: each.idle_since or 0, default=None):
                longest.hang_up()
                raise BlockingIOError  # so that the loop closes it before this is called again
        accepted, client = super().accept()
        connection = _Connection(accepted, self._forget)
        connection.ends = (*client[:2], *connection.getsockname()[:2])
        self._open[connection.ends] = connection
        return connection, client

    def watching(self, app: ASGIApp) -> ASGIApp:
        """It must stand before whatever replaces a client's address with a proxy's header."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            if connection := self._open.get((*(scope["client"] or ()), *(scope["server"] or ()))):
                await _watch(connection, app, scope, receive, send)
            else:  # it has just been closed
                await app(scope, receive, send)

        return watched

    def _forget(self, connection: _Connection) -> None:
        if self._open.get(connection.ends) is connection:
            del self._open[connection.ends]


async def _watch(connection: _Connection, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    has_body = has_answered = False

    async def receive_idly() -> Message:
        nonlocal has_body
        if has_body:  # this only listens for a hang-up
            return await receive()
        connection.idle_since = time.monotonic()
        message = await receive()
        connection.idle_since, has_body = None, not message.get("more_body")
        return message

    async def send_idly(message: Message) -> None:
        nonlocal has_answered
        connection.idle_since = time.monotonic()
        await send(message)
        has_answered = message["type"] == "http.response.body" and not message.get("more_body")
        connection.idle_since = time.monotonic() if has_answered else None

    connection.idle_since = None
    try:
        await app(scope, receive_idly, send_idly)
    finally:
        if not has_answered:  # or else the next request may have begun
            connection.idle_since = time.monotonic()
