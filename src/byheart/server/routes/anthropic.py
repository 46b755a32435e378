"""Anthropic's routes."""

from fastapi import APIRouter, Request, Response

from byheart.protocols.anthropic.messages import MessageExchange
from byheart.protocols.anthropic.request import count_tokens
from byheart.server import answering

router = APIRouter(prefix="/v1/messages")


@router.post("")
async def messages(request: Request) -> Response:
    return await answering.generate(request, MessageExchange)


@router.post("/count_tokens")
async def messages_count_tokens(request: Request) -> Response:
    return await answering.tokenize(request, count_tokens)
