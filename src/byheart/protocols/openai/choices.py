"""The envelope of /v1/chat/completions and /v1/completions, with one choice for each answer."""

import time
import uuid
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from byheart.chat.reply import Reply
from byheart.chat.voting.answerer import candidates
from byheart.decoding.request import Request
from byheart.protocols.body import Json
from byheart.protocols.exchange import StreamableExchange
from byheart.protocols.options import (
    CommonFields,
)
from byheart.protocols.usage import usage
from byheart.runtime.language import Runtime


class ChoicesExchange(StreamableExchange):
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]
    empty_chunk: ClassVar[Json]

    def __init__(self, runtime: Runtime, prompts: Sequence[Request], fields: CommonFields) -> None:
        """Each prompt gets `n` choices."""
        n = fields.n or 1
        self.requests = [
            each for prompt in prompts for each in (candidates(prompt, n) if n > 1 else [prompt])
        ]
        self._prompts = len(prompts)
        self._wants_logprobs = prompts[0].top_logprobs is not None
        self.streamed = bool(fields.stream)
        self._include_usage = fields.stream_options and fields.stream_options.include_usage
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
        used = usage(replies, self._prompts)
        return {**self._envelope, "object": self.whole_object, "choices": choices, "usage": used}

    def ending_chunks(self, index: int, reply: Reply) -> Iterator[Json]:
        yield self._chunk(index, {**self.empty_chunk, "logprobs": None, **_ending(reply)})

    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]:
        if self._include_usage:
            used = usage(replies, self._prompts)
            yield {**self._envelope, "object": self.chunk_object, "choices": [], "usage": used}

    @abstractmethod
    def _whole_choice(self, index: int, reply: Reply) -> Json: ...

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
