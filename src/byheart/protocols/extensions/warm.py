"""/v1/warm: reads a document ahead of the first question about it."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from byheart.chat.reply import Reply
from byheart.chat.warming import require_cache, warm_request
from byheart.errors import RequestError
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import Exchange, TenantModel
from byheart.protocols.usage import prompt_tokens_details


class _WarmFields(BaseModel):
    messages: object = None
    prompt: object = None
    tools: object = None
    pin: bool | None = None
    store: bool | None = None


class WarmExchange(Exchange):
    def __init__(self, model: TenantModel, body: Body) -> None:
        require_cache(model.settings)
        fields = read_as(_WarmFields, body)
        if fields.pin and fields.store is False:
            raise RequestError("pin keeps a prompt on disk, which store: false forbids", param="pin")
        request = warm_request(
            model.requests,
            messages=fields.messages,
            prompt=fields.prompt,
            tools=fields.tools,
            pin=bool(fields.pin),
        )
        self.requests = [replace(request, store=False, durable=False) if fields.store is False else request]

    def whole(self, replies: Sequence[Reply]) -> Json:
        (reply,) = replies
        return {"warmed": True, "tokens": reply.prompt_tokens, **prompt_tokens_details(reply)}
