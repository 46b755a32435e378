"""What Anthropic's messages and OpenAI's responses share: one answer, as blocks that open, grow and close."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from byheart.chat.formats.scanner import Part
from byheart.chat.reply import Logprob, Reply, ReplyDelta
from byheart.chat.requests import Chat
from byheart.protocols.body import Json
from byheart.protocols.exchange import StreamableExchange, TenantModel


@dataclass
class Block:
    index: int
    kind: Literal["reasoning", "text", "call"]
    text: str = ""  # so far; of a call, its arguments
    name: str = ""
    call_id: str = ""
    logprobs: list[Logprob] = field(default_factory=list)  # of a text's tokens, if they were asked for

    def arguments(self, *, with_open_string: bool = False) -> dict[str, Any]:
        """Of a call, as far as they go: `max_tokens` may have cut them."""
        try:
            partial: Literal["trailing-strings", "on"] = "trailing-strings" if with_open_string else "on"
            return dict(from_json(self.text, allow_partial=partial, allow_inf_nan=False))
        except ValueError:
            return {}


class BlockExchange(StreamableExchange):
    last_line = ""

    def __init__(self, model: TenantModel, chat: Chat, *, streamed: bool) -> None:
        self.requests = [chat.request]
        self.streamed = streamed
        self._model_name = model.runtime.name
        self.syntax = chat.syntax
        self._blocks: list[Block] = []
        self._unplaced: list[Logprob] = []  # of tokens whose text is still held back

    def frame(self, chunks: Iterable[Json]) -> str:
        data = super().frame
        return "".join(f"event: {chunk['type']}\n{data([chunk])}" for chunk in chunks)

    def whole(self, replies: Sequence[Reply]) -> Json:
        (reply,) = replies
        for delta in reply.deltas:  # builds the blocks
            list(self.chunks(0, delta))
        return self._whole(reply)

    def chunks(self, index: int, delta: ReplyDelta) -> Iterator[Json]:
        self._unplaced += delta.logprobs
        for part in delta.parts:
            logprobs, self._unplaced = self._unplaced if part.kind == "text" else [], []
            if block := self._block_opened_by(part, delta.call_ids):
                if self._blocks:
                    yield from self._block_closed(self._blocks[-1], None)
                self._blocks.append(block)
                yield from self._block_opened(block)
                logprobs = _without_markers(logprobs, part.text)
            if part.kind != "call":  # whose text is the tool's name
                self._blocks[-1].text += part.text
                self._blocks[-1].logprobs += logprobs
                yield from self._block_grew(self._blocks[-1], part.text, logprobs)

    def closing_chunks(self, replies: Sequence[Reply]) -> Iterator[Json]:
        (reply,) = replies
        if self._blocks:
            yield from self._block_closed(self._blocks[-1], reply)
        yield from self._ended(reply)

    @abstractmethod
    def _whole(self, reply: Reply) -> Json: ...

    @abstractmethod
    def _block_opened(self, block: Block) -> Iterator[Json]: ...

    @abstractmethod
    def _block_grew(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Iterator[Json]: ...

    @abstractmethod
    def _block_closed(self, block: Block, reply: Reply | None) -> Iterator[Json]:
        """The last block comes with the reply."""

    @abstractmethod
    def _ended(self, reply: Reply) -> Iterator[Json]: ...

    def _block_opened_by(self, part: Part, call_ids: Sequence[str]) -> Block | None:
        index = len(self._blocks)
        if part.kind == "call":
            calls = sum(block.kind == "call" for block in self._blocks)
            return Block(index, "call", name=part.text, call_id=call_ids[calls])
        if part.kind == "arguments" or (self._blocks and self._blocks[-1].kind == part.kind):
            return None
        return Block(index, part.kind)


def _without_markers(logprobs: list[Logprob], text: str) -> list[Logprob]:
    """Less the tokens before a text that only closed the reasoning."""
    for start in reversed(range(len(logprobs))):
        if text.encode() in b"".join(logprob.token for logprob in logprobs[start:]):
            return logprobs[start:]
    return logprobs
