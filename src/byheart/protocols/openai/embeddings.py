"""POST /v1/embeddings"""

import asyncio
import base64
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, StrictBool, field_validator
from pydantic_core import to_json

from byheart.errors import RequestError
from byheart.models.tokenizers.encoder import DEFAULT_PROMPT
from byheart.protocols.body import Body, read_as
from byheart.protocols.unread_fields import ENCODER_FIELDS, refuse_fields
from byheart.runtime.encoder import Encoded, EncoderRuntime

MAX_TEXTS = 2048  # in one request, as at OpenAI
MAX_CHARACTERS = 250_000  # in one text; counting a longer one's tokens would take seconds
_PROMPT_FIELDS = ("prompt_name", "input_type")  # sentence-transformers' name, and that of Cohere and Voyage

InputText = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Count = Annotated[int, Field(strict=True, ge=1)]


class _Fields(BaseModel):
    input: list[InputText] = Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True)
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Count | None = None
    truncate: StrictBool | None = None
    prompt_name: str | None = None
    input_type: str | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _as_texts(cls, value: object) -> object:
        first = value[0] if isinstance(value, list) and value else None
        if isinstance(first, int | list):
            raise ValueError(
                "send text, since token ids from another tokenizer mean nothing to this model; "
                "in LangChain, pass check_embedding_ctx_length=False"
            )
        return [value] if isinstance(value, str) else value


async def embed(encoder: EncoderRuntime, body: Body, tenant: str) -> bytes:
    refuse_fields(body, ENCODER_FIELDS, reads=_PROMPT_FIELDS if encoder.tokenizer.prompts else ())
    fields = read_as(_Fields, body)
    embedded = await encoder.embed(
        fields.input,
        prefix=_prefix(encoder, fields),
        dimensions=fields.dimensions,
        truncate=bool(fields.truncate),
        tenant=tenant,
    )
    return await asyncio.to_thread(_reply, encoder.name, embedded, fields)


def encoder_usage(encoded: Encoded) -> dict[str, int]:
    return {"prompt_tokens": encoded.tokens, "total_tokens": encoded.tokens}


def _prefix(encoder: EncoderRuntime, fields: _Fields) -> str:
    if fields.prompt_name and fields.input_type:
        raise RequestError("give prompt_name or input_type, not both", param="input_type")
    name = fields.prompt_name or fields.input_type or DEFAULT_PROMPT
    if (prefix := encoder.tokenizer.prefix(name)) is None:
        field = "prompt_name" if fields.prompt_name else "input_type"
        names = ", ".join(filter(None, encoder.tokenizer.prompts))
        raise RequestError(f"{field} cannot be {name!r:.40}: {encoder.name} has {names}", param=field)
    return prefix


def _reply(model: str, embedded: Encoded, fields: _Fields) -> bytes:
    # A vector at a time: one call for a million numbers would hold the GIL, and so the event loop.
    data = b",".join(
        to_json({"object": "embedding", "index": index, "embedding": _spell(vector, fields)})
        for index, vector in enumerate(embedded.values)
    )
    usage = to_json(encoder_usage(embedded))
    return b'{"object":"list","data":[%b],"model":%b,"usage":%b}' % (data, to_json(model), usage)


def _spell(vector: NDArray[np.float32], fields: _Fields) -> object:
    if fields.encoding_format == "base64":
        return base64.b64encode(vector.astype("<f4").tobytes()).decode()
    return vector.tolist()
