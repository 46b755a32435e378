"""/v1/warm: reads a document ahead of the first question about it."""

from dataclasses import replace

from fastapi import APIRouter, Request
from pydantic import BaseModel, TypeAdapter
from starlette.concurrency import run_in_threadpool

from byheart.chat.validation import validate
from byheart.chat.warming import require_cache, warm_request
from byheart.errors import RequestError
from byheart.protocols.exchange import Json
from byheart.protocols.usage import prompt_tokens_details
from byheart.server.answering import replies_to
from byheart.server.reading import read_json
from byheart.server.service import language_model


class _WarmFields(BaseModel):
    messages: object = None
    prompt: object = None
    tools: object = None
    pin: bool | None = None
    store: bool | None = None


_FIELDS = TypeAdapter(_WarmFields)


router = APIRouter()


@router.post("/v1/warm")
async def warm(request: Request) -> Json:
    body = await read_json(request)
    served = await language_model(request, body)
    require_cache(served.settings)
    fields = validate(_FIELDS, body)
    if fields.pin and fields.store is False:
        raise RequestError("pin keeps a prompt on disk, which store: false forbids", param="pin")
    reading = await run_in_threadpool(
        warm_request,
        served.requests,
        messages=fields.messages,
        prompt=fields.prompt,
        tools=fields.tools,
        pin=bool(fields.pin),
    )
    if fields.store is False:
        reading = replace(reading, store=False, durable=False)
    (reply,) = await replies_to(request, served, [reading])
    return {"warmed": True, "tokens": reply.prompt_tokens, **prompt_tokens_details(reply)}
