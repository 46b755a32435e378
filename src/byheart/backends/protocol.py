"""What the engine asks of whatever runs a model. It speaks of sequences, never of blocks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, NewType, Protocol

from byheart.backends.media import Placer
from byheart.models.tokenizers import Tokenizer

# Names one sequence's computed tokens in a backend.
Handle = NewType("Handle", int)


class Chunk(NamedTuple):
    """Tokens to compute after those that a sequence already has."""

    handle: Handle
    tokens: Sequence[int]
    outputs: int  # how many of the last tokens get a row of logits


class Draw(NamedTuple):
    """How to pick a token from one row of a step's logits."""

    row: int  # counted over the outputs of all the step's chunks
    later_rows: Sequence[int] = ()  # those that may be drawn from next, so that one pass gives their logits
    position: int = 0
    recent: Sequence[int] = ()  # the tokens that repeat_penalty applies to
    answer: Sequence[int] = ()  # the tokens that the other two penalties apply to
    allowed: bytes | None = None  # a bit for each token that a grammar allows, lowest bit first
    forced: int | None = None  # the token is this one; only its logprobs are wanted
    # From here on, an answer's draws are all alike.
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    bias: Sequence[tuple[int, float]] = ()
    # The noise is a function of these two, the position and the token's id.
    seed: int = 0
    candidate: int = 0
    top_logprobs: int | None = None
    rivals: Sequence[int] = ()  # tokens whose logprobs follow the top ones


class Sample(NamedTuple):
    token: int | None  # None where the logits are not finite
    logprob: float  # this and `top` only where the draw asked for logprobs
    top: Sequence[tuple[int, float]]


class Backend(Protocol):
    """Used from one thread at a time."""

    vocabulary: int  # the width of a row of logits
    context: int  # the most tokens that a sequence can have; one such sequence always fits
    capacity: int  # the most tokens that all sequences can have together
    piece_tokens: int  # KV is exported and imported in pieces of this many tokens
    piece_bytes: int
    # Unless this is 0, a sequence that is imported goes on only from a snapshot, and there can be one after
    # every so many tokens. It is exported and imported as a piece of no tokens.
    snapshot_tokens: int
    snapshot_bytes: int
    # Unless this is 0, a piece is shorter if it has lost the KV of the layers with a window. A sequence goes
    # on only where its last so many tokens have that.
    window: int
    fingerprint: str  # names everything that the logits depend on, besides the tokens

    @property
    def used_tokens(self) -> int:
        """How much of the capacity is taken."""

    def create(self) -> Handle:
        """A sequence with no tokens."""

    def fork(self, handle: Handle, length: int) -> Handle:
        """A sequence with another's first `length` tokens, at no cost in memory."""

    def truncate(self, handle: Handle, length: int) -> None:
        """Forget the tokens from `length` on, and give back the room reserved for them."""

    def release(self, handle: Handle) -> None: ...

    def reserve(self, handle: Handle, length: int) -> bool:
        """Make room for a sequence to reach `length` tokens, or change nothing and say no."""

    def could_hold(self, lengths: Mapping[Handle, int]) -> bool:
        """Whether these sequences could reach these lengths if all others were released."""

    def forward(self, chunks: Sequence[Chunk]) -> None:
        """Compute the chunks as one batch, in room that was reserved since the last fork."""

    def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        """Pick tokens from the logits of the last `forward`."""

    def export_piece(self, handle: Handle, start: int, count: int) -> memoryview | None:
        """A copy of the KV of up to one piece's tokens, if it can be had. `start` is a piece's start."""

    def import_piece(self, handle: Handle, data: bytes | memoryview, count: int) -> None:
        """Append a piece's first `count` tokens, in reserved room, to a sequence of whole pieces."""


class Snapshotting(Protocol):
    """The rest of a backend whose sequences cannot go on from just any token.

    A recurrent state cannot be wound back, and a picture is read whole. A fork or a cut elsewhere is
    still correct, but the backend then computes tokens again that the scheduler takes for done.
    """

    def resumable(self, handle: Handle, length: int) -> int:
        """The most of a sequence's first `length` tokens that a fork can go on from."""

    def snapshot_at(self, handle: Handle, lengths: Iterable[int]) -> None:
        """Take a snapshot as the sequence reaches each of these lengths, which makes it resumable."""

    def snapshot_prompt(self, handle: Handle, prompt: Sequence[int]) -> None:
        """Take snapshots where later prompts are likely to diverge from this one."""

    def set_tenant(self, handle: Handle, tenant: str) -> None:
        """Whose work the sequence is, for what the backend reuses by itself."""


# A multi-token-prediction head: it draws the token after a sequence and some tokens beyond it, if it can.
PredictToken = Callable[[Handle, Sequence[int], Draw], Sample | None]


class LoadedModel(NamedTuple):
    """A model on either backend, as the runtime needs it to build an engine."""

    backend: Backend
    tokenizer: Tokenizer
    identity: bytes  # names all that an answer depends on, beside the request
    parallel: int  # the most sequences that can run at once
    cached: int | None = None  # the most that can be kept after they end
    snapshots: Snapshotting | None = None
    predict: PredictToken | None = None
    projector: Placer | None = None
    sampling: Mapping[str, float] = {}  # what the model's files recommend
