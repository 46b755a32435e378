"""The wire formats of /api/chat and /api/generate."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import Field, NonNegativeInt
from pydantic_core import from_json

from byheart.chat.infill import Infill
from byheart.chat.reply import Logprob, Reply, ReplyDelta
from byheart.chat.validation import renaming
from byheart.decoding.request import Request
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import StreamableExchange, TenantModel
from byheart.protocols.ollama.reply import Heading, ollama_error
from byheart.protocols.ollama.request import OLLAMAS_NAMES, CommonFields, Images, messages_in, with_images
from byheart.protocols.openai.completions import request_without_prompt
from byheart.protocols.openai.logprobs import logprob_entries
from byheart.protocols.options import chat_fields_in, forms_in
from byheart.protocols.unread_fields import refuse_unread


class OllamaExchange(StreamableExchange):
    """One answer, which is streamed unless the client says otherwise: a JSON object on each line."""

    media_type = "application/x-ndjson"
    last_line = ""

    def __init__(self, heading: Heading, model: TenantModel, body: Body) -> None:
        heading.note_loaded()
        self._heading = heading
        fields = read_as(CommonFields, body)
        self.streamed = fields.stream is not False
        with renaming(OLLAMAS_NAMES):
            self.requests = [self._request(model, {**body, **fields.form()}, fields)]

    @classmethod
    def without_answer(cls, heading: Heading, reason: str) -> Json:
        return {**heading.fields(), **cls._content(""), "done": True, "done_reason": reason}

    @property
    def keep_alive(self) -> str:
        return self.frame([self._chunk(self._content(""))])  # clients parse every line, even an empty one

    def frame(self, chunks: Iterable[Json]) -> str:
        return "".join(f"{json.dumps(chunk, separators=(',', ':'))}\n" for chunk in chunks)

    def whole(self, replies: Sequence[Reply]) -> Json:
        (reply,) = replies
        content = self._content(reply.text, reply.reasoning, _tool_calls(reply))
        return self._chunk(content, reply.logprobs) | self._ending(reply)

    def chunks(self, index: int, delta: ReplyDelta) -> Iterator[Json]:
        thinking = "".join(part.text for part in delta.parts if part.kind == "reasoning")
        if delta.text or thinking or delta.logprobs:
            yield self._chunk(self._content(delta.text, thinking), delta.logprobs)

    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]:
        (reply,) = replies
        if calls := _tool_calls(reply):
            yield self._chunk(self._content("", calls=calls))
        yield self._chunk(self._content("")) | self._ending(reply)

    def error_chunks(self, status: int, body: Json) -> Iterator[Json]:
        yield ollama_error(status, body)

    @abstractmethod
    def _request(self, model: TenantModel, body: Body, fields: CommonFields) -> Request: ...

    @staticmethod
    @abstractmethod
    def _content(text: str, thinking: str = "", calls: Sequence[Json] = ()) -> Json: ...

    def _chunk(self, content: Json, logprobs: Sequence[Logprob] = ()) -> Json:
        return {
            **self._heading.fields(),
            **content,
            "done": False,
            **_held(logprobs=logprob_entries(logprobs)),
        }

    def _ending(self, reply: Reply) -> Json:
        return {
            "done": True,
            "done_reason": "length" if reply.finish_reason == "length" else "stop",
            "prompt_eval_count": reply.prompt_tokens,
            "eval_count": reply.completion_tokens,
            **self._heading.answer_durations(),
        }


class OllamaChatExchange(OllamaExchange):
    def _request(self, model: TenantModel, body: Body, fields: CommonFields) -> Request:
        refuse_unread(body, reads=[*CommonFields.model_fields, "messages", *chat_fields_in(body)])
        request, self.syntax = model.requests.chat(
            messages_in(body), fields.chat_options(body), forms_in(body)
        )
        return request

    @staticmethod
    def _content(text: str, thinking: str = "", calls: Sequence[Json] = ()) -> Json:
        return {
            "message": {"role": "assistant", "content": text, **_held(thinking=thinking, tool_calls=calls)}
        }


class _GenerateFields(CommonFields):
    prompt: str | None = None
    system: str | None = None
    suffix: str | None = None
    raw: bool | None = None
    images: Images = None
    context: list[NonNegativeInt] | None = Field(default=None, fail_fast=True)


class GenerateExchange(OllamaExchange):
    _context: Sequence[int] = ()  # the prompt, if a later request can go on from it
    _turn_end: Sequence[int] = ()

    def _request(self, model: TenantModel, body: Body, fields: CommonFields) -> Request:
        fields = read_as(_GenerateFields, body)
        # Ollama continues the text for a model that has no template.
        if fields.raw or fields.suffix or not model.runtime.template.available:
            return _completion(model, body, fields)
        refuse_unread(body, reads=_GenerateFields.model_fields)
        messages = [{"role": "user", "content": with_images(fields.prompt, fields.images, "images")}]
        if fields.system:
            messages.insert(0, {"role": "system", "content": fields.system})
        with renaming({"messages": "prompt"}):
            request, self.syntax = model.requests.chat(messages, fields.chat_options(body), forms_in(body))
        tokenizer = model.runtime.tokenizer
        self._turn_end = [token for token in request.prompt if token in tokenizer.end_tokens][-1:]
        if fields.context:
            request = replace(request, prompt=_after(fields.context, request.prompt, tokenizer))
        if not request.pictures:  # no token stands for a picture
            self._context = request.prompt
        return request

    @staticmethod
    def _content(text: str, thinking: str = "", calls: Sequence[Json] = ()) -> Json:
        return {"response": text, **_held(thinking=thinking)}

    def _ending(self, reply: Reply) -> Json:
        context = [*self._context, *reply.tokens, *self._turn_end] if self._context else []
        return super()._ending(reply) | _held(context=context)


def _completion(model: TenantModel, body: Body, fields: _GenerateFields) -> Request:
    for field in ("system", "context", "images"):
        if getattr(fields, field):
            raise RequestError(
                f"{field} needs a chat template, so it cannot go with raw, a suffix or a model without one",
                param=field,
            )
    request = request_without_prompt(model, body, fields.answer_options(body), _GenerateFields.model_fields)
    if fields.suffix:
        return Infill(model.requests, "suffix").request(request, fields.prompt or "", fields.suffix)
    return replace(request, prompt=model.requests.encode_prompt(fields.prompt))


def _after(context: list[int], prompt: Sequence[int], tokenizer: Tokenizer) -> list[int]:
    start = tokenizer.encode("")  # BOS, if the model wants one, which the context has already
    return [*context, *(prompt[len(start) :] if list(prompt[: len(start)]) == start else prompt)]


def _tool_calls(reply: Reply) -> list[Json]:
    calls: list[Json] = []
    for index, call in enumerate(reply.tool_calls):
        with suppress(ValueError):  # it was cut short, and a client would run it with half its arguments
            function = {"index": index, "name": call.name, "arguments": from_json(call.arguments)}
            calls.append({"id": call.id, "function": function})
    return calls


def _held(**fields: object) -> Json:
    """Ollama leaves out a field that is empty."""
    return {name: value for name, value in fields.items() if value}
