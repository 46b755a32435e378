"""What a completion route does in its own way, and the envelope that all of them share."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from byheart.chat.reply import Piece, Reply
from byheart.chat.voting.answerer import candidates
from byheart.decoding.request import Request
from byheart.protocols.body import CommonFields
from byheart.protocols.usage import usage
from byheart.runtime.language import Runtime

Json = dict[str, Any]


class BaseExchange(ABC):
    """One request over HTTP: what the engine is asked, and how its answers go over the wire."""

    requests: list[Request]
    streamed: bool
    last_line: ClassVar[str] = "data: [DONE]\n\n"

    async def keep(self, replies: Sequence[Reply]) -> None:  # noqa: B027 (most routes keep nothing)
        """Called once every answer is whole, before the client hears so."""

    @abstractmethod
    def whole(self, replies: Sequence[Reply]) -> Json: ...

    def opening_chunks(self) -> Iterator[Json]:
        yield from ()

    @abstractmethod
    def chunks(self, index: int, added: Piece | Reply) -> Iterator[Json]: ...

    @abstractmethod
    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]: ...

    def error_chunks(self, status: int, body: Json) -> Iterator[Json]:
        """For a failure after the stream has begun, from the error in OpenAI's shape."""
        yield body

    def frame(self, chunks: Iterable[Json]) -> str:
        # ASCII only, as some clients split lines at U+2028.
        return "".join(f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n" for chunk in chunks)


class Exchange(BaseExchange):
    """In the envelope of OpenAI's two completion routes, with one choice for each answer."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, runtime: Runtime, request: Request, fields: CommonFields) -> None:
        self.requests = candidates(request, fields.n) if fields.n and fields.n > 1 else [request]
        self._wants_logprobs = request.top_logprobs is not None
        self.streamed = bool(fields.stream)
        self._include_usage = fields.include_usage
        self._envelope = {
            "id": f"{self.id_prefix}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": runtime.name,
            "system_fingerprint": runtime.fingerprint,
        }

    def whole(self, replies: Sequence[Reply]) -> Json:
        choices = [
            {"index": index, **self._whole_choice(index, reply), **_ending(reply)}
            for index, reply in enumerate(replies)
        ]
        return {**self._envelope, "object": self.whole_object, "choices": choices, "usage": usage(replies)}

    def chunks(self, index: int, added: Piece | Reply) -> Iterator[Json]:
        if isinstance(added, Reply):
            yield self._chunk(index, self._chunk_choice(index, Piece("", ())) | _ending(added))
        elif added.text or added.logprobs:
            yield self._chunk(index, self._chunk_choice(index, added))

    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]:
        if self._include_usage:
            yield {**self._envelope, "object": self.chunk_object, "choices": [], "usage": usage(replies)}

    @abstractmethod
    def _whole_choice(self, index: int, reply: Reply) -> Json: ...

    @abstractmethod
    def _chunk_choice(self, index: int, piece: Piece) -> Json: ...

    def _chunk(self, index: int, content: Json) -> Json:
        choice = {"index": index, "finish_reason": None, **content}
        chunk = {**self._envelope, "object": self.chunk_object, "choices": [choice]}
        return {**chunk, "usage": None} if self._include_usage else chunk


def _ending(reply: Reply) -> Json:
    ending: Json = {"finish_reason": reply.finish_reason}
    if reply.consensus is not None:
        votes, voters = reply.consensus
        ending["consensus"] = {"votes": votes, "of": voters}
    return ending
