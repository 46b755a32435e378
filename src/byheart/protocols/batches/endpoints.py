"""The routes that a line of a batch may name, each with its wire format."""

from collections.abc import Callable

from byheart.protocols.body import Body
from byheart.protocols.exchange import Exchange, TenantModel
from byheart.protocols.extensions.classify import ClassifyExchange
from byheart.protocols.llama_server.rerank import rerank
from byheart.protocols.openai.chat import ChatExchange
from byheart.protocols.openai.completions import CompletionExchange
from byheart.protocols.openai.embeddings import embed
from byheart.protocols.openai.responses import ResponseExchange
from byheart.runtime.models import ModelKind

LANGUAGE_ENDPOINTS: dict[str, Callable[[TenantModel, Body], Exchange]] = {
    "/v1/chat/completions": ChatExchange,
    "/v1/completions": CompletionExchange,
    "/v1/responses": ResponseExchange,
    "/v1/classify": ClassifyExchange,
}
ENCODER_ENDPOINTS = {"/v1/embeddings": embed, "/v1/rerank": rerank}
ENDPOINTS = (*LANGUAGE_ENDPOINTS, *ENCODER_ENDPOINTS)


def model_kind_for(url: str) -> ModelKind:
    return "encoder" if url in ENCODER_ENDPOINTS else "language"
