"""The one path from the engine's events to a reply."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from byheart.decoding.request import Delta, Drafted, Event, Failed, Finished, Token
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
    stop_string: str | None = None  # the one that ended it
    # Of a chat, and not in its text.
    reasoning: str = ""
    reasoning_tokens: int = 0
    tool_calls: tuple[ToolCall, ...] = ()

    @property
    def cached_tokens(self) -> int:
        return self.ram_tokens + self.disk_tokens + self.memo_tokens


@dataclass(frozen=True)
class Piece:
    """More of an answer. The text is empty while a character or a stop string is incomplete."""

    text: str
    logprobs: tuple[Logprob, ...]
    tokens: tuple[int, ...] = ()


class ReplyBuilder:
    """Follows one request's events."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._pieces: list[Piece] = []

    def add(self, event: Event) -> Piece | Reply:
        """What the event adds or, for the last one, the whole reply. A failure is raised."""
        match event:
            case Delta(text, tokens):
                self._pieces.append(Piece(text, self._logprobs(tokens), tuple(token.id for token in tokens)))
                return self._pieces[-1]
            case Finished():
                return self._reply(event)
            case Failed(error):
                raise error

    def _reply(self, end: Finished) -> Reply:
        memo_tokens = end.cached_tokens if end.from_memo else 0
        return Reply(
            text="".join(piece.text for piece in self._pieces),
            finish_reason=end.reason,
            prompt_tokens=end.prompt_tokens,
            ram_tokens=end.cached_tokens - end.disk_tokens - memo_tokens,
            disk_tokens=end.disk_tokens,
            memo_tokens=memo_tokens,
            completion_tokens=end.completion_tokens,
            logprobs=tuple(logprob for piece in self._pieces for logprob in piece.logprobs),
            drafts=dict(end.drafts),
            consensus=end.consensus,
            stop_string=end.stop_string,
            tokens=tuple(token for piece in self._pieces for token in piece.tokens),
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
