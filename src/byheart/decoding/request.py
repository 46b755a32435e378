"""What goes into the engine, and the events that come out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from byheart.decoding.constraint import Grammar
from byheart.decoding.sampling import Sampling
from byheart.errors import ByheartError


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    max_tokens: int | None = None  # None: until the model stops or the context is full; 0: only read
    sampling: Sampling = field(default_factory=Sampling)
    stop: Sequence[str] = ()
    stop_tokens: Sequence[int] = ()  # these end the answer as the model's own end tokens do
    top_logprobs: int | None = None  # None: no logprobs; 0: only the chosen token's
    # A chat answer is a text of its own, so it drops the space that SentencePiece puts before
    # a first word. A completion continues its prompt, and keeps it.
    starts_text: bool = False
    markers: Sequence[int] = ()  # control tokens that write their names in the text, for a chat's parser
    # Tokens that continue the prompt, and whose logprobs are wanted. They come back before the
    # answer, in deltas without text, and count as prompt tokens.
    scored: Sequence[int] = ()
    # In place of an answer: several ways to continue the prompt, whose logprobs come back in a delta each.
    endings: Sequence[Sequence[int]] = ()
    grammar: Grammar | None = None
    candidate: int = 0  # candidates of one prompt and seed get different noise
    best_of: int = 1  # this many candidates vote on the answer
    tenant: str = ""  # nothing is reused across tenants

    # The fields above decide the answer. These decide only how it is computed and what is kept.
    store: bool = field(default=True, compare=False)  # False: nothing of it reaches the disk
    background: bool = field(default=False, compare=False)  # runs only when no other request can
    durable: bool = field(default=False, compare=False)  # it fails unless its prompt reaches the disk
    pin: bool = field(default=False, compare=False)  # its prompt is never evicted from the disk
    prediction: Sequence[int] = field(default=(), compare=False)  # what the answer may resemble
    pictures: Sequence[object] = field(default=(), compare=False)  # what the prompt's negative ids stand for
    # Requests with the same family share their prompt even when the cache is off.
    family: object | None = field(default=None, compare=False)

    @property
    def only_warms(self) -> bool:
        return self.max_tokens == 0 and not self.scored and not self.endings


@dataclass(frozen=True)
class Token:
    """A generated token. Logprobs are the model's own, before bias, penalties and temperature."""

    id: int
    logprob: float | None = None
    top: tuple[tuple[int, float], ...] = ()  # (id, logprob), likeliest first


@dataclass(frozen=True)
class Delta:
    """More of the answer. Text lags its tokens while a character or a stop string is incomplete."""

    text: str
    tokens: tuple[Token, ...]  # the end-of-turn token only where the request has scored tokens


class Drafted(NamedTuple):
    accepted: int
    rejected: int


@dataclass(frozen=True)
class Finished:
    reason: Literal["stop", "length"]
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int  # counts the end-of-turn token
    stop_string: str | None = None  # the one that ended it
    disk_tokens: int = 0  # those of the cached tokens that came from the disk
    from_memo: bool = False  # the whole answer was remembered, so every prompt token counts as cached
    drafts: Mapping[str, Drafted] = field(default_factory=dict)  # by source
    forced_tokens: int = 0  # those of the completion that a grammar dictated
    consensus: tuple[int, int] | None = None  # of a vote: k of N


@dataclass(frozen=True)
class Failed:
    error: ByheartError


Event = Delta | Finished | Failed

# Called on the engine's thread, so it must not block: any number of deltas, then one
# Finished or Failed. A cancelled request may hear neither.
Listener = Callable[[Event], None]


class Ticket(NamedTuple):
    """A submitted request. `cancel` may be called from any thread, and more than once."""

    cancel: Callable[[], None]


class Answerer(Protocol):
    """The engine, or a wrapper around it, such as the memo or best-of voting."""

    def submit(self, request: Request, listener: Listener) -> Ticket:
        """Never blocks. Raises RequestError for a request that cannot be answered."""
