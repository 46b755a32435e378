"""/v1/systemone. TypeSafe's client sends a body with images as a form."""

import base64
from collections.abc import AsyncGenerator

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser

from byheart.errors import RequestError
from byheart.media.vision import MAX_PICTURES
from byheart.protocols.body import Json, parse_body
from byheart.protocols.systemone import DEFAULT_MODEL, SystemOneExchange
from byheart.server.answering import run_exchange
from byheart.server.reading import read_body, read_bytes
from byheart.server.service import service_of

router = APIRouter()


@router.post("/v1/systemone")
async def post_systemone(request: Request) -> Response:
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    body = await (_read_form(request) if is_form else read_body(request))
    is_served = any(DEFAULT_MODEL in model.names for model in service_of(request).models.served)
    if body.get("model") == DEFAULT_MODEL and not is_served:
        del body["model"]
    return await run_exchange(SystemOneExchange, request, body)


async def _read_form(request: Request) -> Json:
    """The part `request`, with the data of the parts that its assets name."""
    raw = bytes(await read_bytes(request))

    async def whole() -> AsyncGenerator[bytes, None]:
        yield raw

    parser = MultiPartParser(
        request.headers, whole(), max_files=MAX_PICTURES + 1, max_fields=MAX_PICTURES, max_part_size=len(raw)
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise RequestError(f"the body is not a valid form: {error.message}") from None
    try:
        return await run_in_threadpool(_with_assets, form)
    finally:
        await form.close()


def _with_assets(form: FormData) -> Json:
    parts = {
        name: part.encode() if isinstance(part, str) else part.file.read() for name, part in form.items()
    }

    def take(name: str, param: str) -> bytes:
        """Once only, or a small body could name a large part many times."""
        if name not in parts:
            raise RequestError(f"the form has no part named {name[:40]!r} of its own", param=param)
        return parts.pop(name)

    body = parse_body(take("request", "request"))
    assets = body.get("assets")
    for asset in assets.values() if isinstance(assets, dict) else ():
        if isinstance(asset, dict) and isinstance(asset.get("part"), str):
            asset["data_base64"] = base64.b64encode(take(asset["part"], "assets")).decode()
    return body
