"""The wire format of /v1/completions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from byheart.chat.infill import Infill, tokens_named
from byheart.chat.reply import Reply, ReplyDelta
from byheart.decoding.request import Request
from byheart.engine.loop import MAX_TOP_LOGPROBS
from byheart.errors import RequestError
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import TenantModel
from byheart.protocols.openai.choices import ChoicesExchange
from byheart.protocols.openai.logprobs import LogprobColumns, spell
from byheart.protocols.options import (
    CommonFields,
    forms_in,
    options_in,
)
from byheart.protocols.unread_fields import refuse_unread, unsupported

MAX_CHOICES = 256  # prompts times `n`


class _CompletionFields(CommonFields):
    prompt: object
    suffix: str | None = None
    echo: bool | None = None
    logprobs: int | None = Field(default=None, ge=0, le=MAX_TOP_LOGPROBS)


def request_without_prompt(
    model: TenantModel, body: Body, options: Mapping[str, object], reads: Collection[str]
) -> Request:
    """What all routes that continue a text have in common."""
    if body.get("session") is not None:
        raise unsupported("session", "a session holds messages, so outside /v1/chat/completions it")
    refuse_unread(body, reads=reads)
    request = model.requests.completion([], options, forms_in(body))
    # Editors list control tokens among their stop strings, but those print nothing that could match.
    tokenizer = model.runtime.tokenizer
    named = tokens_named(tokenizer, request.stop)
    return replace(request, stop_tokens=[token for token in named if not tokenizer.token_bytes(token)])


class CompletionExchange(ChoicesExchange):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"
    empty_chunk: ClassVar[Json] = {"text": ""}

    def __init__(self, model: TenantModel, body: Body) -> None:
        fields = read_as(_CompletionFields, body)
        prompts = _prompts(fields)
        top_logprobs = None if body.get("logprobs") is False else fields.logprobs
        options = options_in(body, fields) | {"top_logprobs": top_logprobs}
        common = request_without_prompt(model, body, options, _CompletionFields.model_fields)
        requests, n = [], fields.n or 1
        self._echoed: list[str] = []
        self._columns: list[LogprobColumns] = []
        tokenizer = model.runtime.tokenizer
        for prompt in prompts:
            request = _with_prompt(model, common, prompt, fields.suffix)
            tokens = request.prompt if fields.echo else ()
            echoed = prompt if fields.echo and isinstance(prompt, str) else spell(tokenizer, tokens)
            if fields.echo and top_logprobs is not None:
                request = replace(request, prompt=tokens[:1], scored=tokens[1:])
            requests.append(request)
            self._echoed += [echoed] * n
            self._columns += [LogprobColumns(tokenizer, tokens, echoed) for _ in range(n)]
        super().__init__(model.runtime, requests, fields)

    def opening_chunks(self) -> Iterator[Json]:
        for index, echoed in enumerate(self._echoed):
            if echoed:
                logprobs = self._columns[index].add(()) if self._wants_logprobs else None
                yield self._chunk(index, {"text": echoed, "logprobs": logprobs})

    def chunks(self, index: int, delta: ReplyDelta) -> Iterator[Json]:
        if delta.text or delta.logprobs:
            logprobs = self._columns[index].add(delta.logprobs) if delta.logprobs else None
            yield self._chunk(index, {"text": delta.text, "logprobs": logprobs})

    def _whole_choice(self, index: int, reply: Reply) -> Json:
        logprobs = self._columns[index].add(reply.logprobs) if self._wants_logprobs else None
        return {"text": self._echoed[index] + reply.text, "logprobs": logprobs}


def _prompts(fields: _CompletionFields) -> list[object]:
    if fields.echo and fields.suffix:
        raise RequestError("echo cannot be used with a suffix", param="echo")
    match fields.prompt:
        case [str() | list(), *_] as prompts:
            if (choices := len(prompts) * (fields.n or 1)) > MAX_CHOICES:
                raise RequestError(
                    f"the prompts ask for {choices} choices, but the limit is {MAX_CHOICES}", param="prompt"
                )
            return list(prompts)
        case prompt:
            return [prompt]


def _with_prompt(model: TenantModel, request: Request, prompt: object, suffix: str | None) -> Request:
    if not suffix:
        return replace(request, prompt=model.requests.encode_prompt(prompt))
    if not isinstance(prompt, str):
        raise RequestError("with a suffix, a prompt must be a text", param="prompt")
    return Infill(model.requests, "suffix").request(request, prompt, suffix)
