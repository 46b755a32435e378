"""A model on either backend, as the runtime needs it to build an engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from byheart.backends.protocol import Backend, Draw, Handle, Resuming, Sample
from byheart.models.tokenizers import Tokenizer

if TYPE_CHECKING:
    from byheart.backends.llamacpp.projector import Projector

# Given a sequence and tokens that are to follow those computed, a head draws the next one, if it can.
Foresee = Callable[[Handle, Sequence[int], Draw], Sample | None]


class Loaded(NamedTuple):
    backend: Backend
    tokenizer: Tokenizer
    identity: bytes  # names all that an answer depends on, beside the request
    parallel: int  # the most sequences that can run at once
    cached: int | None = None  # the most that can be kept after they end
    resuming: Resuming | None = None
    foresee: Foresee | None = None
    projector: "Projector | None" = None
    sampling: Mapping[str, float] = {}  # what the model's files recommend
