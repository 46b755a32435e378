"""Anthropic's /v1/messages and /v1/messages/count_tokens."""

import uuid
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from byheart.chat.reply import Logprob, Reply
from byheart.protocols.anthropic.request import read_chat
from byheart.protocols.block_exchange import Block, BlockExchange
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import TenantModel

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class _Fields(BaseModel):
    stream: bool | None = None


def anthropic_error(status: int, body: Json) -> Json:
    """From the same error in OpenAI's shape."""
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": body["error"]["message"]}}


class MessageExchange(BlockExchange):
    def __init__(self, model: TenantModel, body: Body) -> None:
        super().__init__(model, read_chat(model, body), streamed=bool(read_as(_Fields, body).stream))
        self._context = model.runtime.context
        self._id = f"msg_{uuid.uuid4().hex}"

    def opening_chunks(self) -> Iterator[Json]:
        usage = {"input_tokens": len(self.requests[0].prompt), "output_tokens": 0}
        message = self._message() | {"stop_reason": None, "stop_sequence": None, "usage": usage}
        yield {"type": "message_start", "message": message}

    def error_chunks(self, status: int, body: Json) -> Iterator[Json]:
        yield anthropic_error(status, body)

    def _whole(self, reply: Reply) -> Json:
        return self._message() | self._ending(reply) | {"usage": _usage(reply)}

    def _block_opened(self, block: Block) -> Iterator[Json]:
        yield {"type": "content_block_start", "index": block.index, "content_block": _content(block)}

    def _block_grew(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Iterator[Json]:
        kind, field = {
            "reasoning": ("thinking_delta", "thinking"),
            "text": ("text_delta", "text"),
            "call": ("input_json_delta", "partial_json"),
        }[block.kind]
        yield {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, field: text}}

    def _block_closed(self, block: Block, reply: Reply | None) -> Iterator[Json]:
        yield {"type": "content_block_stop", "index": block.index}

    def _ended(self, reply: Reply) -> Iterator[Json]:
        yield {"type": "message_delta", "delta": self._ending(reply), "usage": _usage(reply)}
        yield {"type": "message_stop"}

    def _message(self) -> Json:
        content = [_content(block) for block in self._blocks]
        return {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": self._model_name,
            "content": content,
        }

    def _ending(self, reply: Reply) -> Json:
        if reply.finish_reason == "tool_calls":
            reason = "tool_use"
        elif reply.finish_reason == "stop":
            reason = "end_turn" if reply.stop_string is None else "stop_sequence"
        elif reply.prompt_tokens + reply.completion_tokens >= self._context:
            reason = "model_context_window_exceeded"
        else:
            reason = "max_tokens"
        sequence = reply.stop_string if reason == "stop_sequence" else None
        return {"stop_reason": reason, "stop_sequence": sequence}


def _content(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": ""}
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": block.arguments()}


def _usage(reply: Reply) -> Json:
    """Anthropic's three counts of input add up to the prompt."""
    return {
        "input_tokens": reply.prompt_tokens - reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": reply.cached_tokens,
        "output_tokens": reply.completion_tokens,
    }
