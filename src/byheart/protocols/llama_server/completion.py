"""llama-server's own wire format, which editors use for autocomplete: /infill and /completion."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from pydantic import BaseModel, Field

from byheart.chat.infill import ExtraFile, Infill
from byheart.chat.reply import Reply, ReplyDelta
from byheart.decoding.request import Request
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import StreamableExchange, TenantModel
from byheart.protocols.openai.completions import request_without_prompt
from byheart.protocols.options import (
    CommonFields,
    options_in,
)
from byheart.protocols.unread_fields import refuse_fields

MAX_EXTRA_FILES = 1000


class _Extra(BaseModel):
    filename: str = "untitled"
    text: str


class _InfillFields(BaseModel):
    input_prefix: str
    input_suffix: str
    input_extra: list[_Extra] | None = Field(default=None, max_length=MAX_EXTRA_FILES, fail_fast=True)
    prompt: str | None = None


class ContentExchange(StreamableExchange):
    last_line = ""  # clients parse every line as JSON
    _reads: ClassVar[Collection[str]] = ("prompt",)

    def __init__(self, model: TenantModel, body: Body) -> None:
        refuse_fields(body, {"return_tokens": (False,)})
        fields = read_as(CommonFields, body)
        options = request_without_prompt(model, body, options_in(body, fields), self._reads)
        self.requests = [self._with_prompt(model, body, options)]
        self.streamed = bool(fields.stream)
        self._model_name = model.runtime.name

    def _with_prompt(self, model: TenantModel, body: Body, options: Request) -> Request:
        return replace(options, prompt=model.requests.encode_prompt(body.get("prompt")))

    def whole(self, replies: Sequence[Reply]) -> Json:
        (reply,) = replies
        stop_type = "word" if reply.stop_string else "eos"
        return {
            "index": 0,
            "content": reply.text,
            "stop": True,
            "stop_type": "limit" if reply.finish_reason == "length" else stop_type,
            "stopping_word": reply.stop_string or "",
            "model": self._model_name,
            "tokens_evaluated": reply.prompt_tokens,
            "tokens_cached": reply.cached_tokens,
            "tokens_predicted": reply.completion_tokens,
            "truncated": False,
        }

    def chunks(self, index: int, delta: ReplyDelta) -> Iterator[Json]:
        if delta.text:
            yield {"index": index, "content": delta.text, "stop": False}

    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]:
        yield self.whole(replies) | {"content": ""}


class InfillExchange(ContentExchange):
    _reads = tuple(_InfillFields.model_fields)

    def _with_prompt(self, model: TenantModel, body: Body, options: Request) -> Request:
        fields = read_as(_InfillFields, body)
        # llama-server's README puts `prompt` after the last marker, but its code ends the prefix with it.
        prefix = fields.input_prefix + (fields.prompt or "")
        others = [ExtraFile(extra.filename, extra.text) for extra in fields.input_extra or ()]
        return Infill(model.requests, "input_prefix").request(options, prefix, fields.input_suffix, others)
