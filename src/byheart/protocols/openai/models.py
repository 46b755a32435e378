"""/v1/models, which loads none of them. A reply has OpenAI's fields, Anthropic's and TypeSafe's."""

from collections.abc import Sequence
from datetime import UTC, datetime

from byheart.protocols.body import Json, list_page
from byheart.runtime.pool import ServedModel


def model_list(served: Sequence[ServedModel], created_at: int) -> Json:
    cards = [model_object(model, name, created_at) for model in served for name in model.names]
    typesafe = [
        {"name": card["id"], "description": f"{card['kind']} model", "release_date": card["created_at"][:10]}
        for card in cards
    ]
    return list_page(cards, len(cards)) | {"models": typesafe}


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
