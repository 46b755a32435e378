"""Ollama's routes."""

import time
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from byheart.errors import RequestError
from byheart.protocols.body import Body, Json
from byheart.protocols.ollama import embeddings
from byheart.protocols.ollama import models as cards
from byheart.protocols.ollama.answers import GenerateExchange, OllamaChatExchange, OllamaExchange
from byheart.protocols.ollama.reply import Heading
from byheart.protocols.ollama.request import asks_nothing, asks_to_unload
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.models import ModelKind
from byheart.runtime.registry import answers_to
from byheart.server.answering import encode, language_model, names_a_task, run_exchange
from byheart.server.metrics import trace_of
from byheart.server.reading import read_body
from byheart.server.service import service_of

router = APIRouter(prefix="/api")

_ON_THE_SERVER = "on the server's machine"
# Each with its method, and what to do in its place.
_NOT_SERVED = {
    "/create": ("POST", f"give a GGUF file to `byheart serve` {_ON_THE_SERVER}"),
    "/blobs/{digest}": ("POST", f"give a GGUF file to `byheart serve` {_ON_THE_SERVER}"),
    "/copy": ("POST", f"name a model with `byheart serve NAME=MODEL` {_ON_THE_SERVER}"),
    "/delete": ("DELETE", f"run `byheart rm MODEL` {_ON_THE_SERVER}"),
    "/push": ("POST", "byheart publishes no models"),
}


async def _answer(kind: type[OllamaExchange], request: Request) -> Response:
    arrived_at = time.perf_counter()
    body = await read_body(request)
    heading = _heading(request, body, "language", arrived_at)
    if not asks_nothing(body):
        return await run_exchange(partial(kind, heading), request, body)
    if asks_to_unload(body):  # others may be using the model, so it stays until its memory is needed
        return JSONResponse(kind.without_answer(heading, "unload"))
    if not names_a_task(body):
        await language_model(request, body)
    return JSONResponse(kind.without_answer(heading, "load"))


router.post("/chat")(partial(_answer, OllamaChatExchange))
router.post("/generate")(partial(_answer, GenerateExchange))
router.post("/embeddings")(partial(encode, embeddings.embed_one))


@router.post("/embed")
async def embed(request: Request) -> Response:
    arrived_at = time.perf_counter()

    async def reply_to(encoder: EncoderRuntime, body: Body, tenant: str) -> bytes:
        return await embeddings.embed(_heading(request, body, "encoder", arrived_at), encoder, body, tenant)

    return await encode(reply_to, request)


@router.api_route("/version", methods=["GET", "HEAD"])
async def version() -> Json:
    return {"version": cards.VERSION}


@router.api_route("/tags", methods=["GET", "HEAD"])
async def tags(request: Request) -> Json:
    return cards.tags(service_of(request).models.served)


@router.get("/ps")
async def running(request: Request) -> Json:
    models = service_of(request).models
    loaded = set(models.loaded())
    return cards.running(model for model in models.served if model.name in loaded)


@router.post("/show")
async def show(request: Request) -> Json:
    model = service_of(request).models.find(await _name_in(request))
    if model.info.kind == "encoder":
        return cards.show_encoder(model)
    loaded = await language_model(request, {"model": model.name})
    return await run_in_threadpool(cards.show_language_model, model, loaded)


@router.post("/pull")
async def pull(request: Request) -> Json:
    """Applications pull their model at every start. No client can make the server download one."""
    name = await _name_in(request)
    if not any(answers_to(model, name) for model in service_of(request).models.served):
        raise RequestError(
            f"{name[:100]!r} is not served, and cannot be pulled: add it to `byheart serve` {_ON_THE_SERVER}",
            param="model",
            code="model_not_found",
        )
    return {"status": "success"}


async def _refuse(advice: str, request: Request) -> Response:
    raise HTTPException(501, f"this route of Ollama's is not served: {advice}")


for _path, (_method, _advice) in _NOT_SERVED.items():
    router.add_api_route(_path, partial(_refuse, _advice), methods=[_method])


def _heading(request: Request, body: Body, kind: ModelKind, arrived_at: float) -> Heading:
    """A server with one model takes any name, but its reply does not claim to be another model's."""
    name, trace = body.get("model"), trace_of(request)
    if names_a_task(body):
        return Heading(str(name), arrived_at, lambda: trace.first_token_at)
    model = service_of(request).models.choose(name, kind)
    spelling = name if name and answers_to(model, name) else model.name
    return Heading(spelling, arrived_at, lambda: trace.first_token_at)


async def _name_in(request: Request) -> str:
    body = await read_body(request)
    name = body.get("model") or body.get("name")  # older clients send the second
    if not isinstance(name, str):
        raise RequestError("model must be a model's name", param="model")
    return name
