"""OpenAI's /v1/responses. Nothing is stored, so each request brings its whole conversation."""

import itertools
import time
import uuid
from collections.abc import Iterator, Sequence

from byheart.chat.reply import Logprob, Reply
from byheart.protocols.block_exchange import Block, BlockExchange
from byheart.protocols.body import Body, Json
from byheart.protocols.exchange import TenantModel
from byheart.protocols.openai.logprobs import logprob_entries
from byheart.protocols.openai.responses_request import ResponseRequest
from byheart.protocols.openai.responses_tools import INPUT

_ID_PREFIXES = {"reasoning": "rs", "text": "msg", "function": "fc", "custom": "ctc", "tool_search": "tsc"}
_EVENT_NAMES = {"reasoning": "reasoning_text", "text": "output_text", "function": "function_call_arguments"}


def count_input_tokens(model: TenantModel, body: Body) -> Json:
    return {"object": "response.input_tokens", "input_tokens": ResponseRequest(body).count_tokens(model)}


class ResponseExchange(BlockExchange):
    def __init__(self, model: TenantModel, body: Body) -> None:
        request = ResponseRequest(body)
        fields, chat = request.fields, request.chat(model)
        self._tools = request.tools.by_name
        super().__init__(model, chat, streamed=bool(fields.stream))
        self._id = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._envelope = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self._model_name,
            "error": None,
            "incomplete_details": None,
            "instructions": fields.instructions,
            "max_output_tokens": chat.request.max_tokens,
            "metadata": fields.metadata or {},
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "previous_response_id": None,
            "reasoning": body.get("reasoning"),
            "temperature": chat.request.sampling.temperature,
            "text": body.get("text") or {"format": {"type": "text"}},
            "tool_choice": fields.tool_choice or "auto",
            "tools": fields.tools or [],
            "top_logprobs": chat.request.top_logprobs or 0,
            "top_p": chat.request.sampling.top_p,
            "truncation": "disabled",
            "usage": None,
        }

    def opening_chunks(self) -> Iterator[Json]:
        for name in ("created", "in_progress"):
            yield self._event(name, response=self._envelope | {"status": "in_progress", "output": []})

    def error_chunks(self, status: int, body: Json) -> Iterator[Json]:
        code = "server_error" if status >= 500 else "invalid_prompt"
        error = {"code": code, "message": body["error"]["message"]}
        failure = {"status": "failed", "output": [], "error": error}
        yield self._event("failed", response=self._envelope | failure)

    def _whole(self, reply: Reply) -> Json:
        status = _status(reply)
        last = self._blocks[-1] if self._blocks else None
        return self._envelope | {
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
            "output": [self._item(block, status if block is last else "completed") for block in self._blocks],
            "usage": _usage(reply),
        }

    def _block_opened(self, block: Block) -> Iterator[Json]:
        item = self._item(block, "in_progress")
        if block.kind == "call":
            yield self._event("output_item.added", output_index=block.index, item=item)
        else:
            yield self._event("output_item.added", output_index=block.index, item=item | {"content": []})
            yield self._block_event("content_part.added", block, part=_part(block))

    def _block_grew(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Iterator[Json]:
        if name := _EVENT_NAMES.get(self._kind(block)):  # other calls are sent once they are whole
            yield self._block_event(f"{name}.delta", block, delta=text, **_logprobs(block, logprobs))

    def _block_closed(self, block: Block, reply: Reply | None) -> Iterator[Json]:
        match kind := self._kind(block):
            case "function":
                name = self._tools[block.name].name
                yield self._block_event(f"{_EVENT_NAMES[kind]}.done", block, name=name, arguments=block.text)
            case "custom":
                yield self._block_event("custom_tool_call_input.delta", block, delta=_input(block))
                yield self._block_event("custom_tool_call_input.done", block, input=_input(block))
            case "reasoning" | "text":
                done = f"{_EVENT_NAMES[kind]}.done"
                yield self._block_event(done, block, text=block.text, **_logprobs(block, block.logprobs))
                yield self._block_event("content_part.done", block, part=_part(block))
        item = self._item(block, _status(reply))
        yield self._event("output_item.done", output_index=block.index, item=item)

    def _ended(self, reply: Reply) -> Iterator[Json]:
        yield self._event(_status(reply), response=self._whole(reply))

    def _item(self, block: Block, status: str) -> Json:
        item = {"id": self._item_id(block), "status": status}
        if block.kind == "reasoning":
            return {"type": "reasoning", **item, "summary": [], "content": [_part(block)]}
        if block.kind == "text":
            return {"type": "message", **item, "role": "assistant", "content": [_part(block)]}
        tool = self._tools[block.name]
        item["call_id"] = block.call_id
        if tool.kind == "tool_search":
            return {"type": "tool_search_call", **item, "execution": "client", "arguments": block.arguments()}
        item |= {"name": tool.name} | ({"namespace": tool.namespace} if tool.namespace else {})
        if tool.kind == "custom":
            return {"type": "custom_tool_call", **item, "input": _input(block)}
        return {"type": "function_call", **item, "arguments": block.text}

    def _kind(self, block: Block) -> str:
        return self._tools[block.name].kind if block.kind == "call" else block.kind

    def _item_id(self, block: Block) -> str:
        return f"{_ID_PREFIXES[self._kind(block)]}_{self._id}{block.index:02}"

    def _block_event(self, event: str, block: Block, **content: object) -> Json:
        if block.kind != "call":
            content["content_index"] = 0
        return self._event(event, item_id=self._item_id(block), output_index=block.index, **content)

    def _event(self, event: str, **content: object) -> Json:
        return {"type": f"response.{event}", "sequence_number": next(self._numbers), **content}


def _part(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": [], **_logprobs(block, block.logprobs)}


def _logprobs(block: Block, tokens: Sequence[Logprob]) -> Json:
    return {"logprobs": logprob_entries(tokens)} if block.kind == "text" else {}


def _input(block: Block) -> object:
    return block.arguments(with_open_string=True).get(INPUT, "")


def _status(reply: Reply | None) -> str:
    return "incomplete" if reply and reply.finish_reason == "length" else "completed"


def _usage(reply: Reply) -> Json:
    return {
        "input_tokens": reply.prompt_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": reply.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
    }
