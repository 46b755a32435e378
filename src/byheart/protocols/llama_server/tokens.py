"""/tokenize, /detokenize and /tokenizer_info, with both llama-server's and vLLM's field names."""

from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, StrictInt

from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import TenantModel
from byheart.protocols.options import (
    chat_fields_in,
    chat_options_in,
)
from byheart.protocols.unread_fields import PROMPT_FIELDS, refuse_fields

# Not the context, since clients tokenise a text to learn whether it fits.
MAX_TEXT_LENGTH = 1_000_000
MAX_TOKENS = 1_000_000


_Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]


class _TokenizeFields(BaseModel):
    content: _Text | None = None
    prompt: _Text | None = None
    messages: object = None
    add_special: bool | None = Field(None, validation_alias=AliasChoices("add_special", "add_special_tokens"))
    parse_special: bool | None = None
    with_pieces: bool | None = None
    return_token_strs: bool | None = None


class _DetokenizeFields(BaseModel):
    tokens: list[StrictInt] = Field(max_length=MAX_TOKENS, fail_fast=True)


def tokenizer_info(tokenizer: Tokenizer) -> Json:
    """With this, lm-evaluation-harness needs no tokenizer of its own."""
    return {**tokenizer.named_tokens, "chat_template": tokenizer.chat_template}


def tokenize(model: TenantModel, body: Body) -> Json:
    fields = read_as(_TokenizeFields, body)
    if [fields.content, fields.prompt, fields.messages].count(None) != 2:
        raise RequestError("give one of content, prompt and messages", param="content")
    refuse_fields(body, PROMPT_FIELDS, reads=["prompt", "messages", *chat_fields_in(body)])
    if fields.messages is None:
        tokens = _encode(model.runtime.tokenizer, fields)
    else:
        tokens = model.requests.encode_chat(fields.messages, chat_options_in(body))
    reply: Json = {"tokens": tokens, "count": len(tokens), "max_model_len": model.runtime.context}
    labels = {token: model.runtime.tokenizer.token_label(token) for token in set(tokens)}
    if fields.with_pieces:
        pieces = {token: {"id": token, "piece": _piece(label)} for token, label in labels.items()}
        reply["tokens"] = [pieces[token] for token in tokens]
    if fields.return_token_strs:
        reply["token_strs"] = [labels[token].decode(errors="replace") for token in tokens]
    return reply


def _encode(tokenizer: Tokenizer, fields: _TokenizeFields) -> list[int]:
    text = fields.content or fields.prompt or ""
    # By default vLLM, whose field is `prompt`, adds BOS, and llama-server does not.
    adds_bos = fields.prompt is not None if fields.add_special is None else fields.add_special
    if fields.parse_special is False:
        text = tokenizer.quote(text)
    return tokenizer.encode(text) if adds_bos else tokenizer.encode_verbatim(text)


def _piece(label: bytes) -> str | list[int]:
    try:
        return label.decode()
    except UnicodeDecodeError:
        return list(label)


def detokenize(model: TenantModel, body: Body) -> Json:
    tokens = read_as(_DetokenizeFields, body).tokens
    tokenizer, size = model.runtime.tokenizer, model.runtime.backend.vocabulary
    labels = {}
    for token in set(tokens):
        if not 0 <= token < size:
            raise RequestError(f"tokens has the id {token}, but ids run from 0 to {size - 1}", param="tokens")
        labels[token] = tokenizer.token_label(token)
    text = b"".join(labels[token] for token in tokens).decode(errors="replace")
    # llama-server keeps the space that SentencePiece puts before a first word, and vLLM does not.
    return {"content": text, "prompt": text.removeprefix(" ") if tokenizer.adds_space else text}
