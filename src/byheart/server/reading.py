"""Reads from a client: its body, within the limits on size, nesting and pace, and its hang-up."""

import asyncio
import io
import sys
import time
from collections.abc import AsyncGenerator, Awaitable
from typing import TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from byheart.errors import RequestError
from byheart.protocols.body import Json, parse_body
from byheart.protocols.errors import TooLargeError
from byheart.server.service import service_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")

SILENCE_SECONDS = 30.0  # a sender that has vanished must not keep its place in the queue
LEAST_BYTES_PER_SECOND = 1000  # nor one that trickles; this is the mean, after SILENCE_SECONDS of grace


async def read_body(request: Request, *, optional: bool = False) -> Json:
    """With `optional`, no body counts as an empty object."""
    raw = await read_bytes(request)
    return {} if optional and not raw else await run_in_threadpool(parse_body, raw)


async def read_bytes(request: Request) -> bytes | bytearray:
    raw, most_megabytes = bytearray(), service_of(request).settings.max_body_mb
    async for chunk in chunks_of(request, most_megabytes):
        raw += chunk
    if request.headers.get("content-encoding", "").lower() == "zstd":  # TypeSafe's client, by default
        return await run_in_threadpool(_decompressed, raw, most_megabytes)
    return raw


def _decompressed(raw: bytearray, most_megabytes: int) -> bytes:
    try:
        with zstd.ZstdFile(io.BytesIO(raw)) as file:
            data: bytes = file.read((most_megabytes << 20) + 1)
    except (zstd.ZstdError, EOFError) as error:
        raise RequestError(f"the body is not valid zstd: {error}") from None
    if len(data) > most_megabytes << 20:
        raise TooLargeError("body", most_megabytes)
    return data


async def chunks_of(
    request: Request, most_megabytes: int, *, wrapping: int = 0
) -> AsyncGenerator[bytes, None]:
    """`wrapping` is the bytes that a form may add to what the limit is for."""

    def refuse_past_limit(size: int) -> None:
        if size > (most_megabytes << 20) + wrapping:
            raise TooLargeError("body", most_megabytes)

    refuse_past_limit(int(request.headers.get("content-length", 0)))
    size, chunks, start = 0, request.stream(), time.monotonic()
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), SILENCE_SECONDS):
            size += len(chunk)
            refuse_past_limit(size)  # a chunked body declares no length
            if time.monotonic() - start > SILENCE_SECONDS + size / LEAST_BYTES_PER_SECOND:
                raise _too_slow(f"the body came more slowly than {LEAST_BYTES_PER_SECOND:,} bytes a second")
            yield chunk
    except TimeoutError:
        raise _too_slow(f"no more of the body came for {SILENCE_SECONDS:g} seconds") from None


def _too_slow(reason: str) -> HTTPException:
    return HTTPException(408, reason, headers={"Connection": "close"})


async def unless_hung_up(request: Request, work: Awaitable[T]) -> T:
    """The work's result or, as soon as the client leaves, ClientDisconnect. Read the body first."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, listening = asyncio.ensure_future(work), asyncio.create_task(hang_up())
    try:
        await asyncio.wait((working, listening), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        listening.cancel()
