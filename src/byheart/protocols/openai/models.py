"""/v1/models, which loads none of them. A reply has both OpenAI's fields and Anthropic's."""

from collections.abc import Sequence
from datetime import UTC, datetime

from byheart.protocols.body import Json, list_page
from byheart.runtime.pool import ServedModel


def model_list(served: Sequence[ServedModel], created_at: int) -> Json:
    cards = [model_object(model, name, created_at) for model in served for name in model.names]
    return list_page(cards, len(cards))


def model_object(model: ServedModel, name: str, created_at: int) -> Json:
    return {
        "id": name,
        "object": "model",
        "created": created_at,
        "owned_by": "byheart",
        "max_model_len": model.info.context,  # vLLM's name, which clients look for
        "kind": model.info.kind,
        "type": "model",
        "display_name": name,
        "created_at": datetime.fromtimestamp(created_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "lifecycle": "active",
        "max_input_tokens": model.info.context,
    }
