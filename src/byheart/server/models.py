"""/v1/models, which loads none of them. A reply has both OpenAI's fields and Anthropic's."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request

from byheart.protocols.exchange import Json
from byheart.runtime.offers import Offer
from byheart.server.service import Service, service_of

router = APIRouter(prefix="/v1/models")


@router.get("")
async def list_all(request: Request) -> Json:
    service = service_of(request)
    cards = [_card(service, offer, name) for offer in service.offers for name in offer.names]
    return {
        "object": "list",
        "data": cards,
        "has_more": False,
        "first_id": cards[0]["id"],
        "last_id": cards[-1]["id"],
    }


@router.get("/{name:path}")
async def get(name: str, request: Request) -> Json:
    service = service_of(request)
    offer = service.find(name)
    return _card(service, offer, name if name in offer.names else offer.name)


def _card(service: Service, offer: Offer, name: str) -> Json:
    return {
        "id": name,
        "object": "model",
        "created": service.started_at,
        "owned_by": "byheart",
        "max_model_len": offer.outline.context,  # vLLM's name, which clients look for
        "kind": offer.outline.kind,
        "type": "model",
        "display_name": name,
        "created_at": datetime.fromtimestamp(service.started_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "lifecycle": "active",
        "max_input_tokens": offer.outline.context,
    }
