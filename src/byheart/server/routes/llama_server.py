"""llama-server's routes."""

from fastapi import APIRouter, Request, Response

from byheart.protocols.body import Json
from byheart.protocols.llama_server import tokens
from byheart.protocols.llama_server.completion import ContentExchange, InfillExchange
from byheart.protocols.llama_server.rerank import rerank
from byheart.server import answering
from byheart.server.service import language_model

router = APIRouter()


@router.post("/infill")
async def infill(request: Request) -> Response:
    return await answering.generate(request, InfillExchange)


# Continue's llama.cpp provider writes the model's markers itself, and has used both names.
@router.post("/completion")
@router.post("/completions")
async def completion(request: Request) -> Response:
    return await answering.generate(request, ContentExchange)


@router.post("/v1/rerank")
async def reranking(request: Request) -> Response:
    return await answering.encode(request, rerank)


@router.post("/tokenize")
async def tokenize(request: Request) -> Response:
    return await answering.tokenize(request, tokens.tokenize)


@router.post("/detokenize")
async def detokenize(request: Request) -> Response:
    return await answering.tokenize(request, tokens.detokenize)


@router.get("/tokenizer_info")
async def tokenizer_info(request: Request) -> Json:
    model = await language_model(request, request.query_params)
    return tokens.tokenizer_info(model.runtime.tokenizer)
