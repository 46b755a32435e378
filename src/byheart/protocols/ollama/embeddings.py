"""/api/embed, and /api/embeddings, which came before it. Ollama cuts a long text unless it is told not to;
here a text is cut only on request.
"""

import asyncio

from pydantic import BaseModel, Field, NonNegativeInt, StrictBool, field_validator
from pydantic_core import to_json

from byheart.chat.validation import renaming
from byheart.models.tokenizers.encoder import DEFAULT_PROMPT
from byheart.protocols.body import Body, read_as
from byheart.protocols.ollama.reply import Heading
from byheart.protocols.openai.embeddings import MAX_TEXTS, InputText
from byheart.protocols.unread_fields import ENCODER_FIELDS, refuse_fields
from byheart.runtime.encoder import EncoderRuntime


class _Fields(BaseModel):
    truncate: StrictBool | None = None
    dimensions: NonNegativeInt | None = None


class _EmbedFields(_Fields):
    input: list[InputText] = Field(default=[], max_length=MAX_TEXTS, fail_fast=True)

    @field_validator("input", mode="before")
    @classmethod
    def _as_texts(cls, value: object) -> object:
        if value in (None, ""):
            return []
        return [value] if isinstance(value, str) else value


class _EmbeddingsFields(_Fields):
    prompt: InputText | None = None


async def embed(heading: Heading, encoder: EncoderRuntime, body: Body, tenant: str) -> bytes:
    heading.note_loaded()
    refuse_fields(body, {**ENCODER_FIELDS, "prompt": ("",)})  # or a mix-up of the routes would get no vectors
    fields = read_as(_EmbedFields, body)
    vectors, tokens = await _vectors(encoder, fields.input, fields, tenant)
    rest = to_json({"model": heading.model, **heading.durations(), "prompt_eval_count": tokens})
    return b'{"embeddings":[%b],%b' % (b",".join(vectors), rest[1:])


async def embed_one(encoder: EncoderRuntime, body: Body, tenant: str) -> bytes:
    refuse_fields(body, {**ENCODER_FIELDS, "input": ("", [])})
    fields = read_as(_EmbeddingsFields, body)
    with renaming({"input": "prompt"}):
        vectors, _ = await _vectors(encoder, [fields.prompt] if fields.prompt else [], fields, tenant)
    return b'{"embedding":%b}' % (vectors[0] if vectors else b"[]")


async def _vectors(
    encoder: EncoderRuntime, texts: list[str], fields: _Fields, tenant: str
) -> tuple[list[bytes], int]:
    """Each as JSON, and how many tokens were read. A request without texts only loads the model."""
    if not texts:
        return [], 0
    embedded = await encoder.embed(
        texts,
        prefix=encoder.tokenizer.prefix(DEFAULT_PROMPT) or "",
        dimensions=fields.dimensions or None,
        truncate=bool(fields.truncate),
        tenant=tenant,
    )
    # A vector at a time: one call for a million numbers would hold the GIL, and so the event loop.
    return await asyncio.to_thread(
        lambda: [to_json(row.tolist()) for row in embedded.values]
    ), embedded.tokens
