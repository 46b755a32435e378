"""Sends every error in the shape of the protocol that its path belongs to."""

from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from byheart.errors import ByheartError
from byheart.protocols.anthropic.messages import anthropic_error
from byheart.protocols.errors import describe_error, error_body
from byheart.protocols.ollama.reply import ollama_error
from byheart.runtime.registry import StillLoadingError

# By the start of the path, since a request can be refused before it is routed. The rest have OpenAI's shape.
_ERROR_SHAPES = {"/v1/messages": anthropic_error, "/api/": ollama_error}
_CODE_BY_STATUS = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def handle_errors(app: FastAPI) -> None:
    # Starlette logs only what falls through to `Exception`, which is right: those are the bugs.
    for kind in (ByheartError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _handle)


def error_response(request: Request, error: Exception) -> Response:
    path = request.scope["path"]  # request.url would parse Host, which may be anything
    headers: Mapping[str, str] | None
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        message = f"{error.detail}: {request.method} {path}" if status in (404, 405) else error.detail
        body = error_body(status, message, code=_CODE_BY_STATUS.get(status))
    else:
        status, body = describe_error(error)
        headers = {"Retry-After": "1"} if isinstance(error, StillLoadingError) else None
    for prefix, reshape in _ERROR_SHAPES.items():
        if path.startswith(prefix):
            body = reshape(status, body)
    return JSONResponse(body, status, headers)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=499)  # nginx's status for a client that hung up
    return error_response(request, error)  # Starlette would give a plain function a thread
