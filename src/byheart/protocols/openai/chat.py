"""The wire format of /v1/chat/completions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import ClassVar

from pydantic import NonNegativeInt

from byheart.chat.attachments import with_files_read
from byheart.chat.formats.scanner import Part
from byheart.chat.messages import Message, parse_messages, split_prefill
from byheart.chat.reply import Logprob, Reply, ReplyDelta, ToolCall
from byheart.errors import RequestError
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import TenantModel
from byheart.protocols.extensions.sessions import sessions_for
from byheart.protocols.openai.choices import ChoicesExchange
from byheart.protocols.openai.documents import ask_documents
from byheart.protocols.openai.logprobs import logprob_entries
from byheart.protocols.options import (
    CommonFields,
    chat_fields_in,
    chat_options_in,
    forms_in,
    options_in,
)
from byheart.protocols.unread_fields import refuse_unread, unsupported
from byheart.retrieval.judge import NOT_FOUND


class _ChatFields(CommonFields):
    messages: object
    documents: object = None
    session: str | None = None
    max_completion_tokens: NonNegativeInt | None = None
    logprobs: bool | None = None
    top_logprobs: NonNegativeInt | None = None


class ChatExchange(ChoicesExchange):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    empty_chunk: ClassVar[Json] = {"delta": {}}

    def __init__(self, model: TenantModel, body: Body) -> None:
        refuse_unread(body, reads=[*_ChatFields.model_fields, *chat_fields_in(body)])
        fields = read_as(_ChatFields, body)
        if fields.top_logprobs and not fields.logprobs:
            raise RequestError("top_logprobs needs logprobs to be true", param="top_logprobs")
        options = options_in(body, fields) | chat_options_in(body)
        options["top_logprobs"] = (fields.top_logprobs or 0) if fields.logprobs else None
        if fields.max_completion_tokens is not None:
            options["max_tokens"] = fields.max_completion_tokens
        if fields.session is not None and fields.n not in (None, 1):
            raise unsupported("n", "a session keeps one answer, so n above 1")

        sessions = sessions_for(model.settings)
        session = None if fields.session is None else sessions.get(fields.session)
        reading = cache(partial(model.requests.reading, options))
        # Read here, so that a session keeps their texts, which outlive an uploaded file.
        given = with_files_read(parse_messages(fields.messages), reading)
        messages, forms = [*(session.messages if session else ()), *given], forms_in(body)
        chat = model.requests.chat(messages, options, forms)  # a fault in it should not wait for a search
        asked, self._sources = None, Json()
        if fields.documents not in (None, "", [], {}):
            asked, self._sources = ask_documents(model, fields.documents, reading(), messages, options, forms)
            chat = asked.result or chat
        request, self.syntax = chat
        if session and request.store:
            continues = options["continue_final_message"] is not False
            turns, prefill = split_prefill(messages) if continues else (messages, None)
            sent = turns[len(session.messages) :]
            self.keep = lambda replies: sessions.extend(session, [*sent, *_to_keep(replies[0], prefill)])
        super().__init__(model.runtime, [request], fields)
        self._calls_sent = [0] * len(self.requests)
        self._declined: list[Reply] = []
        self._refuses = bool(asked and asked.is_inexpressible)
        if asked and asked.result is None:
            self._decline(asked.stand_in or NOT_FOUND)

    def whole(self, replies: Sequence[Reply]) -> Json:
        return super().whole(replies or self._declined) | self._sources

    def chunks(self, index: int, delta: ReplyDelta) -> Iterator[Json]:
        """A chunk for each part. The logprobs go with the first, or alone."""
        changes = [self._change(index, part, delta.call_ids) for part in delta.parts]
        logprobs = _logprobs(delta.logprobs) if delta.logprobs else None
        for change in changes or ([{}] if logprobs else []):
            yield self._chunk(index, {"delta": change, "logprobs": logprobs})
            logprobs = None

    def opening_chunks(self) -> Iterator[Json]:
        opening = {"delta": {"role": "assistant", "content": None if self._refuses else ""}, "logprobs": None}
        for index in range(len(self._declined or self.requests)):
            yield self._chunk(index, opening) | (self._sources if index == 0 else {})
        for index, reply in enumerate(self._declined):
            change = {"refusal" if self._refuses else "content": reply.text}
            yield self._chunk(index, {"delta": change, "logprobs": None})
            yield from self.ending_chunks(index, reply)

    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]:
        return super().closing_chunks(replies or self._declined)

    def _decline(self, text: str) -> None:
        """The documents have no answer, so the model is not asked."""
        counts: Json = {"prompt_tokens": 0, "ram_tokens": 0, "disk_tokens": 0, "memo_tokens": 0}
        reply = Reply(text=text, finish_reason="stop", completion_tokens=0, **counts)
        self._declined, self.requests = [reply] * len(self.requests), []
        if self.keep:
            self.keep(self._declined)
            self.keep = None

    def _whole_choice(self, index: int, reply: Reply) -> Json:
        refusal = {"content": None, "refusal": reply.text} if self._refuses else {"refusal": None}
        return {
            "message": _message(reply) | refusal,
            "logprobs": _logprobs(reply.logprobs) if self._wants_logprobs else None,
        }

    def _change(self, index: int, part: Part, call_ids: Sequence[str]) -> Json:
        calls = self._calls_sent[index]
        if part.kind == "call":
            self._calls_sent[index] += 1
            call = ToolCall(id=call_ids[calls], name=part.text, arguments="")
            return {"tool_calls": [{"index": calls, **_tool_call(call)}]}
        if part.kind == "arguments":
            return {"tool_calls": [{"index": calls - 1, "function": {"arguments": part.text}}]}
        return {"content" if part.kind == "text" else "reasoning_content": part.text}


def _to_keep(reply: Reply, prefill: Message | None) -> list[Message]:
    if prefill is not None:  # it and its continuation are one message
        reasoning = prefill.get("reasoning_content", "") + reply.reasoning
        reply = replace(reply, text=prefill["content"] + reply.text, reasoning=reasoning)
    return parse_messages([_message(reply)])


def _message(reply: Reply) -> Message:
    message: Message = {"role": "assistant", "content": reply.text}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message |= {"content": reply.text or None, "tool_calls": list(map(_tool_call, reply.tool_calls))}
    return message


def _tool_call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _logprobs(tokens: Sequence[Logprob]) -> Json:
    return {"content": logprob_entries(tokens), "refusal": None}
