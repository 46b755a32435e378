"""The one path from the engine's events to a reply."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from byheart.chat.formats import PLAIN_TEXT, Syntax
from byheart.chat.formats.scanner import Part
from byheart.chat.splitter import Splitter
from byheart.decoding.request import Delta, Drafted, Event, Failed, Finished, Request, Token
from byheart.models.tokenizers import Tokenizer


@dataclass(frozen=True, kw_only=True)
class Logprob:
    """A token and the model's own log probability for it, before bias, penalties and temperature."""

    token_id: int
    token: bytes  # may be only a part of a character
    logprob: float
    top: tuple["Logprob", ...] = ()  # the likeliest tokens at this position, likeliest first


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # a JSON object, unless the answer was cut short


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A whole answer. It ends with "length" if `max_tokens` or the context cut it short."""

    text: str
    finish_reason: Literal["stop", "length", "tool_calls"]
    prompt_tokens: int
    # The parts of the prompt that were not computed again, by where they came from.
    ram_tokens: int
    disk_tokens: int
    memo_tokens: int
    completion_tokens: int
    logprobs: tuple[Logprob, ...] = ()  # one for each token, if they were asked for
    drafts: Mapping[str, Drafted] = field(default_factory=dict, hash=False)  # by source
    consensus: tuple[int, int] | None = None  # with `best_of`: k of N candidates agreed
    tokens: tuple[int, ...] = field(default=(), repr=False)  # all that was written, less the end of turn
    deltas: tuple["ReplyDelta", ...] = field(default=(), repr=False, compare=False)  # as it was streamed
    stop_string: str | None = None  # the one that ended it
    # Of a chat, and not in its text.
    reasoning: str = ""
    reasoning_tokens: int = 0
    tool_calls: tuple[ToolCall, ...] = ()

    @property
    def cached_tokens(self) -> int:
        return self.ram_tokens + self.disk_tokens + self.memo_tokens


@dataclass(frozen=True)
class ReplyDelta:
    """More of an answer. It has no parts while a character, a stop string or a marker is incomplete."""

    parts: tuple[Part, ...] = ()
    logprobs: tuple[Logprob, ...] = ()
    call_ids: tuple[str, ...] = ()  # of all the answer's tool calls so far

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if part.kind == "text")


class ReplyBuilder:
    """Follows one request's events, and splits their text into reasoning, text and tool calls."""

    def __init__(self, tokenizer: Tokenizer, request: Request, syntax: Syntax = PLAIN_TEXT) -> None:
        self.reply: Reply | None = None  # after the last event
        self._tokenizer = tokenizer
        self._splitter = Splitter(syntax)
        # Under a grammar, the engine leaves SentencePiece's first space in the text.
        self._drops_space = request.starts_text and tokenizer.adds_space and bool(request.grammar)
        self._deltas: list[ReplyDelta] = []
        self._tokens: list[int] = []
        self._reasoning_tokens = 0
        self._calls: list[ToolCall] = []

    def add(self, event: Event) -> ReplyDelta:
        """What the event adds. A failure is raised."""
        match event:
            case Delta():
                self._split(event)
                return self._take_delta(event.tokens)
            case Finished():
                self._splitter.finish()
                delta = self._take_delta(())
                self.reply = self._whole(event)
                return delta
            case Failed(error):
                raise error

    def _split(self, delta: Delta) -> None:
        text, was_reasoning = delta.text, self._splitter.is_reasoning
        if self._drops_space and text:
            text, self._drops_space = text.removeprefix(" "), False
        self._splitter.add(text)
        self._tokens += (token.id for token in delta.tokens)
        if was_reasoning or self._splitter.is_reasoning:
            self._reasoning_tokens += len(delta.tokens)

    def _take_delta(self, tokens: tuple[Token, ...]) -> ReplyDelta:
        parts = self._splitter.take_parts()
        calls = self._calls
        for kind, text in parts:
            if kind == "call":
                calls.append(ToolCall(id=f"call_{secrets.token_hex(12)}", name=text, arguments=""))
            elif kind == "arguments":
                calls[-1] = replace(calls[-1], arguments=calls[-1].arguments + text)
        self._deltas.append(ReplyDelta(parts, self._logprobs(tokens), tuple(call.id for call in calls)))
        return self._deltas[-1]

    def _whole(self, end: Finished) -> Reply:
        parts = [part for delta in self._deltas for part in delta.parts]
        has_called = self._splitter.has_whole_calls and end.reason == "stop"
        memo_tokens = end.cached_tokens if end.from_memo else 0
        return Reply(
            text="".join(text for kind, text in parts if kind == "text"),
            reasoning="".join(text for kind, text in parts if kind == "reasoning"),
            reasoning_tokens=self._reasoning_tokens,
            tool_calls=tuple(self._calls),
            finish_reason="tool_calls" if has_called else end.reason,
            prompt_tokens=end.prompt_tokens,
            ram_tokens=end.cached_tokens - end.disk_tokens - memo_tokens,
            disk_tokens=end.disk_tokens,
            memo_tokens=memo_tokens,
            completion_tokens=end.completion_tokens,
            logprobs=tuple(logprob for delta in self._deltas for logprob in delta.logprobs),
            drafts=dict(end.drafts),
            consensus=end.consensus,
            stop_string=end.stop_string,
            tokens=tuple(self._tokens),
            deltas=tuple(self._deltas),
        )

    def _logprobs(self, tokens: tuple[Token, ...]) -> tuple[Logprob, ...]:
        return tuple(
            self._labelled(token.id, token.logprob, tuple(self._labelled(*rival) for rival in token.top))
            for token in tokens
            if token.logprob is not None
        )

    def _labelled(self, token_id: int, logprob: float, top: tuple[Logprob, ...] = ()) -> Logprob:
        return Logprob(
            token_id=token_id, token=self._tokenizer.token_label(token_id), logprob=logprob, top=top
        )
