"""An answer as it is written, for callers that block."""

import weakref
from collections import deque
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Self

from byheart.chat.formats import PLAIN_TEXT, Syntax
from byheart.chat.formats.scanner import Part
from byheart.chat.reply import Reply, ReplyBuilder
from byheart.decoding.request import Answerer, Event, Request
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer


class Stream:
    """Yields an answer's text in pieces. Closing it, dropping it or Ctrl-C cancels the request.

    One thread reads it; any thread may close it.
    """

    def __init__(
        self, answerer: Answerer, tokenizer: Tokenizer, request: Request, syntax: Syntax = PLAIN_TEXT
    ) -> None:
        self._parts: deque[Part] = deque()
        self._builder = ReplyBuilder(tokenizer, request, syntax)
        self._events: SimpleQueue[Event | None] = SimpleQueue()
        # The engine holds only the queue, so a stream that its reader drops is collected.
        ticket = answerer.submit(request, self._events.put)
        self._cancel = weakref.finalize(self, ticket.cancel)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        for kind, text in self.parts():
            if kind == "text":
                return text
        raise StopIteration

    def parts(self) -> Iterator[Part]:
        """Yields the reasoning and the tool calls too, as pairs of a kind and a text."""
        while self._parts or self._read():
            yield self._parts.popleft()

    def reply(self) -> Reply:
        """Wait for the end, and return the whole answer, with the pieces that were read already."""
        with self:  # so that Ctrl-C cancels it between two reads too
            for _ in self:
                pass
        if self._builder.reply is None:
            raise RequestError("the stream was closed before its answer was complete", code="cancelled")
        return self._builder.reply

    def close(self) -> None:
        """Cancel the request, if it is still running."""
        self._cancel()
        self._events.put(None)  # wakes a reader on another thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(self) -> bool:
        """Waits for more parts, and tells whether any came."""
        try:
            while not self._parts and self._cancel.alive and (event := self._events.get()) is not None:
                self._parts += self._builder.add(event).parts
                if self._builder.reply:
                    self.close()
        except BaseException:
            self.close()
            raise
        return bool(self._parts)
