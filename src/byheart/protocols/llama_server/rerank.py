"""POST /v1/rerank, in the shape that Jina, Cohere and llama-server share."""

import asyncio
from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, StrictBool

from byheart.protocols.body import Body, Json, encode_json, read_as
from byheart.protocols.openai.embeddings import MAX_TEXTS, Count, InputText, encoder_usage
from byheart.protocols.unread_fields import ENCODER_FIELDS, refuse_fields
from byheart.runtime.encoder import Encoded, EncoderRuntime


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


async def rerank(encoder: EncoderRuntime, body: Body, tenant: str) -> bytes:
    refuse_fields(body, ENCODER_FIELDS)
    fields = read_as(_Fields, body)
    scored = await encoder.rerank(
        fields.query, fields.documents, truncate=bool(fields.truncate), tenant=tenant
    )
    return await asyncio.to_thread(_reply, encoder.name, scored, fields)


def _reply(model: str, scored: Encoded, fields: _Fields) -> bytes:
    scores = scored.values.tolist()
    results = []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index])[: fields.top_n]:
        result: Json = {"index": index, "relevance_score": scores[index]}
        if fields.return_documents:
            result["document"] = {"text": fields.documents[index]}
        results.append(result)
    return encode_json({"object": "list", "results": results, "model": model, "usage": encoder_usage(scored)})
