"""Reads a chat answer's tokens as reasoning, text and tool calls."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from byheart.chat.formats import Syntax
from byheart.chat.formats.scanner import Part
from byheart.chat.reply import Reply, ToolCall
from byheart.chat.splitter import Splitter
from byheart.decoding.request import Request
from byheart.decoding.text import AnswerText
from byheart.models.tokenizers import Tokenizer


class AnswerReader:
    """It starts from the tokens, because a marker that is a control token is not in the engine's text."""

    def __init__(self, tokenizer: Tokenizer, request: Request, syntax: Syntax) -> None:
        markers = frozenset(syntax.control_tokens(tokenizer).values())
        self._text = AnswerText(tokenizer, request.stop, request.starts_text, named=markers)
        self._splitter = Splitter(syntax)
        self._tokens_read = self._reasoning_tokens = self._parts_taken = 0
        self._id = secrets.token_hex(11)
        self._reply: Reply | None = None

    def call_id(self, index: int) -> str:
        return f"call_{self._id}{index:02}"

    def add(self, tokens: Sequence[int]) -> None:
        for token in tokens:
            was_reasoning = self._splitter.is_reasoning
            self._splitter.add(self._text.add(token))
            self._reasoning_tokens += was_reasoning or self._splitter.is_reasoning
        self._tokens_read += len(tokens)

    def take_parts(self) -> list[Part]:
        """Those that were not taken before."""
        parts = self._splitter.parts[self._parts_taken :]
        self._parts_taken += len(parts)
        return parts

    def finish(self, reply: Reply) -> Reply:
        """Reads whatever was not added, and returns the reply with its text split. It may be repeated."""
        if self._reply is None:
            self.add(reply.tokens[self._tokens_read :])
            self._splitter.add(self._text.finish())
            self._splitter.finish()
            self._reply = self._split(reply)
        return self._reply

    def _split(self, reply: Reply) -> Reply:
        parts = self._splitter.parts
        calls: list[tuple[str, list[str]]] = []
        for kind, text in parts:
            if kind == "call":
                calls.append((text, []))
            elif kind == "arguments":
                calls[-1][1].append(text)
        called = self._splitter.has_whole_calls and reply.finish_reason == "stop"
        return replace(
            reply,
            text="".join(text for kind, text in parts if kind == "text"),
            reasoning="".join(text for kind, text in parts if kind == "reasoning"),
            reasoning_tokens=self._reasoning_tokens,
            tool_calls=tuple(
                ToolCall(id=self.call_id(index), name=name, arguments="".join(arguments))
                for index, (name, arguments) in enumerate(calls)
            ),
            finish_reason="tool_calls" if called else reply.finish_reason,
        )
