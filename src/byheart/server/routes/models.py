"""The routes that ask a model or describe one. Each names its wire format."""

from functools import partial

from fastapi import APIRouter, Request

from byheart.protocols.anthropic.messages import MessageExchange
from byheart.protocols.anthropic.request import count_tokens
from byheart.protocols.body import Json
from byheart.protocols.extensions.classify import ClassifyExchange
from byheart.protocols.extensions.warm import WarmExchange
from byheart.protocols.llama_server.completion import ContentExchange, InfillExchange
from byheart.protocols.llama_server.rerank import rerank
from byheart.protocols.llama_server.tokens import detokenize, tokenize, tokenizer_info
from byheart.protocols.openai.chat import ChatExchange
from byheart.protocols.openai.completions import CompletionExchange
from byheart.protocols.openai.embeddings import embed
from byheart.protocols.openai.models import model_list, model_object
from byheart.protocols.openai.responses import ResponseExchange, count_input_tokens
from byheart.server.answering import encode, generate, language_model, use_tokenizer
from byheart.server.service import service_of

router = APIRouter()
# OpenAI's
router.post("/v1/chat/completions")(partial(generate, ChatExchange))
router.post("/v1/completions")(partial(generate, CompletionExchange))
router.post("/v1/responses")(partial(generate, ResponseExchange))
router.post("/v1/responses/input_tokens")(partial(use_tokenizer, count_input_tokens))
router.post("/v1/embeddings")(partial(encode, embed))
# Anthropic's
router.post("/v1/messages")(partial(generate, MessageExchange))
router.post("/v1/messages/count_tokens")(partial(use_tokenizer, count_tokens))
# llama-server's
router.post("/infill")(partial(generate, InfillExchange))
# Continue's llama.cpp provider writes the model's markers itself, and has used both names.
router.post("/completion")(partial(generate, ContentExchange))
router.post("/completions")(partial(generate, ContentExchange))
router.post("/v1/rerank")(partial(encode, rerank))
router.post("/tokenize")(partial(use_tokenizer, tokenize))
router.post("/detokenize")(partial(use_tokenizer, detokenize))
# byheart's own
router.post("/v1/classify")(partial(generate, ClassifyExchange))
router.post("/v1/warm")(partial(generate, WarmExchange))


@router.get("/v1/models")
async def get_models(request: Request) -> Json:
    service = service_of(request)
    return model_list(service.models.served, service.started_at)


@router.get("/v1/models/{name:path}")
async def get_model(name: str, request: Request) -> Json:
    service = service_of(request)
    model = service.models.find(name)
    return model_object(model, name if name in model.names else model.name, service.started_at)


@router.get("/tokenizer_info")
async def get_tokenizer_info(request: Request) -> Json:
    model = await language_model(request, request.query_params)
    return tokenizer_info(model.runtime.tokenizer)
