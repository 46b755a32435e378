"""What a wire format provides: the engine's requests for a body, and a body for the engine's replies.

An exchange neither sends nor waits. The server and the runner of batches do that, each in its own way.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from byheart.chat.formats import PLAIN_TEXT
from byheart.chat.reply import Reply, ReplyDelta
from byheart.chat.requests import RequestBuilder
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.protocols.body import Json
from byheart.runtime.language import Runtime


@dataclass(frozen=True)
class TenantModel:
    """A language model, as one tenant sees it."""

    runtime: Runtime
    requests: RequestBuilder
    settings: Settings  # from `Settings.for_tenant`


class Exchange(ABC):
    """One request and its response. It is made from a TenantModel and a body, which can take seconds."""

    requests: list[Request]
    syntax = PLAIN_TEXT  # of their answers
    # Called once every answer is whole, before the client hears so. Most routes keep nothing.
    keep: Callable[[Sequence[Reply]], None] | None = None

    @abstractmethod
    def whole(self, replies: Sequence[Reply]) -> Json: ...


class StreamableExchange(Exchange):
    """Its stream is of server-sent events, unless a subclass replaces `frame` and these three texts."""

    media_type: ClassVar[str] = "text/event-stream"
    last_line: ClassVar[str] = "data: [DONE]\n\n"

    streamed: bool

    @property
    def keep_alive(self) -> str:
        return ": keep-alive\n\n"

    def opening_chunks(self) -> Iterator[Json]:
        yield from ()

    @abstractmethod
    def chunks(self, index: int, delta: ReplyDelta) -> Iterator[Json]: ...

    def ending_chunks(self, index: int, reply: Reply) -> Iterator[Json]:
        """After one answer's last delta."""
        yield from ()

    @abstractmethod
    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]: ...

    def error_chunks(self, status: int, body: Json) -> Iterator[Json]:
        """For a failure after the stream has begun, from the error in OpenAI's shape."""
        yield body

    def frame(self, chunks: Iterable[Json]) -> str:
        # ASCII only, as some clients split lines at U+2028.
        return "".join(f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n" for chunk in chunks)
