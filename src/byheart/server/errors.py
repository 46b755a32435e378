"""Every error as OpenAI would send it."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from byheart.errors import ByheartError, EngineError, RequestError, shortage_behind
from byheart.protocols.anthropic import errors as anthropic_errors

OUT_OF_RESOURCES = "out_of_resources"

_STATUS_BY_CODE: dict[str | None, int] = {
    "batch_not_found": 404,
    "batch_not_cancellable": 409,
    "file_not_found": 404,
    "model_not_found": 404,
    "record_unreadable": 409,
    "session_not_found": 404,
    "session_exists": 409,
    "session_unreadable": 409,
}
_CODE_BY_STATUS = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body that tell a client about an error."""
    param = code = None
    match error:
        case RequestError():
            message, param, code = str(error), error.param, error.code
            status = _STATUS_BY_CODE.get(code, 400)
        case HTTPException():
            status, message, code = error.status_code, error.detail, _CODE_BY_STATUS.get(error.status_code)
        case EngineError():
            status, message = 503, str(error)
        case ByheartError():
            status, message = 500, str(error)
        case _:
            status, message = 500, "internal error: see the server's log"
    if shortage := shortage_behind(error):  # whatever was made of it on the way, the request is not to blame
        message = message if isinstance(error, ByheartError) else f"the server lacks a resource: {shortage}"
        status, param, code = max(status, 500), None, OUT_OF_RESOURCES
    kind = "invalid_request_error" if status < 500 else "server_error"
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def handle_errors(app: FastAPI) -> None:
    # Starlette logs only what falls through to `Exception`, which is right: those are the bugs.
    for kind in (ByheartError, HTTPException, Exception):
        app.add_exception_handler(kind, _handle)
    app.add_exception_handler(ClientDisconnect, _unheard_response)


def error_response(request: Request, error: Exception) -> Response:
    status, body = describe(error)
    path = request.scope["path"]  # request.url would parse Host, which may be anything
    headers: Mapping[str, str] | None = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, HTTPException) and status in (404, 405):
        body["error"]["message"] += f": {request.method} {path}"
    if path.startswith("/v1/messages"):
        body = anthropic_errors.reshape(status, body)
    return JSONResponse(body, status, headers)


async def _handle(request: Request, error: Exception) -> Response:
    return error_response(request, error)  # Starlette would give a plain function a thread


async def _unheard_response(request: Request, error: Exception) -> Response:
    return Response(status_code=499)  # nginx's status for a client that hung up
