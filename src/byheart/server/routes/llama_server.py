"""llama-server's routes."""

from functools import partial

from fastapi import APIRouter, Request

from byheart.protocols.body import Json
from byheart.protocols.llama_server import tokens
from byheart.protocols.llama_server.completion import ContentExchange, InfillExchange
from byheart.protocols.llama_server.rerank import rerank
from byheart.server import answering
from byheart.server.service import language_model

router = APIRouter()
router.post("/infill")(partial(answering.generate, InfillExchange))
# Continue's llama.cpp provider writes the model's markers itself, and has used both names.
router.post("/completion")(partial(answering.generate, ContentExchange))
router.post("/completions")(partial(answering.generate, ContentExchange))
router.post("/v1/rerank")(partial(answering.encode, rerank))
router.post("/tokenize")(partial(answering.use_tokenizer, tokens.tokenize))
router.post("/detokenize")(partial(answering.use_tokenizer, tokens.detokenize))


@router.get("/tokenizer_info")
async def get_tokenizer_info(request: Request) -> Json:
    model = await language_model(request, request.query_params)
    return tokens.tokenizer_info(model.runtime.tokenizer)
