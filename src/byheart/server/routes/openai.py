"""OpenAI's routes, less those of files and batches."""

from functools import partial

from fastapi import APIRouter, Request

from byheart.protocols.body import Json
from byheart.protocols.openai.chat import ChatExchange
from byheart.protocols.openai.completions import CompletionExchange
from byheart.protocols.openai.embeddings import embed
from byheart.protocols.openai.models import model_list, model_object
from byheart.protocols.openai.responses import ResponseExchange, count_input_tokens
from byheart.server import answering
from byheart.server.service import service_of

router = APIRouter(prefix="/v1")
router.post("/chat/completions")(partial(answering.generate, ChatExchange))
router.post("/completions")(partial(answering.generate, CompletionExchange))
router.post("/responses")(partial(answering.generate, ResponseExchange))
router.post("/responses/input_tokens")(partial(answering.use_tokenizer, count_input_tokens))
router.post("/embeddings")(partial(answering.encode, embed))


@router.get("/models")
async def get_models(request: Request) -> Json:
    service = service_of(request)
    return model_list(service.models.served, service.started_at)


@router.get("/models/{name:path}")
async def get_model(name: str, request: Request) -> Json:
    service = service_of(request)
    model = service.models.find(name)
    return model_object(model, name if name in model.names else model.name, service.started_at)
