"""Anthropic's routes."""

from functools import partial

from fastapi import APIRouter

from byheart.protocols.anthropic.messages import MessageExchange
from byheart.protocols.anthropic.request import count_tokens
from byheart.server import answering

router = APIRouter(prefix="/v1/messages")
router.post("")(partial(answering.generate, MessageExchange))
router.post("/count_tokens")(partial(answering.use_tokenizer, count_tokens))
