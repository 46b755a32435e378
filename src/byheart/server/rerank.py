"""POST /v1/rerank, in the shape that Jina, Cohere and llama-server share."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, StrictBool, TypeAdapter
from starlette.concurrency import run_in_threadpool

from byheart.chat.validation import validate
from byheart.protocols.unread_fields import ENCODER_FIELDS, refuse_fields
from byheart.runtime.encoder import Encoded
from byheart.server.embeddings import MAX_TEXTS, Count, InputText, usage
from byheart.server.hangups import unless_hung_up
from byheart.server.reading import read_json
from byheart.server.service import encoder_model, tenant_of

router = APIRouter()


def _text_of(document: object) -> object:
    return document.get("text") if isinstance(document, dict) else document


class _Fields(BaseModel):
    query: InputText
    documents: list[Annotated[InputText, BeforeValidator(_text_of)]] = Field(
        min_length=1, max_length=MAX_TEXTS, fail_fast=True
    )
    top_n: Count | None = Field(None, validation_alias=AliasChoices("top_n", "top_k"))  # Voyage's name
    return_documents: StrictBool | None = None
    truncate: StrictBool | None = None


_FIELDS = TypeAdapter(_Fields)


@router.post("/v1/rerank")
async def rerank(request: Request) -> Response:
    body = await read_json(request)
    encoder = await encoder_model(request, body)
    refuse_fields(body, ENCODER_FIELDS)
    fields = validate(_FIELDS, body)
    work = encoder.rerank(
        fields.query, fields.documents, truncate=bool(fields.truncate), tenant=tenant_of(request)
    )
    scored = await unless_hung_up(request, work)
    return await run_in_threadpool(_reply, encoder.name, scored, fields)


def _reply(model: str, scored: Encoded, fields: _Fields) -> Response:
    scores = scored.values.tolist()
    results = []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index])[: fields.top_n]:
        result: dict[str, Any] = {"index": index, "relevance_score": scores[index]}
        if fields.return_documents:
            result["document"] = {"text": fields.documents[index]}
        results.append(result)
    return JSONResponse({"object": "list", "results": results, "model": model, "usage": usage(scored)})
