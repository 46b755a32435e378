"""How long a context, in which KV type and in how much memory, a model gets on the native backend."""

from dataclasses import dataclass
from functools import partial

from byheart.backends.budget import (
    BLOCK_TOKENS,
    MB,
    KvFit,
    allowed_kv_room,
    blocks_for,
    memory_budget,
    process_bytes,
    weights_fit,
)
from byheart.backends.native.architectures import cache_specs_of
from byheart.backends.native.cache_spec import bytes_per_block, bytes_per_state
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.rotary import unscaled_context
from byheart.backends.native.shape import Shape
from byheart.config.settings import Settings

_LEAST_SHARED_CONTEXT = 8192  # sharing the memory shortens no context below this
_SPARE_STATES = 3  # the blank one, and two snapshots
_WANTED_SNAPSHOTS = 32  # beside those, so that a prompt of a thousand tokens keeps all of its own
_MOST_STATES = 2048
_DRAFT_ROWS = 64  # the most drafts in a step


@dataclass(frozen=True)
class KvPlan:
    kv_type: str
    context: int
    blocks: int
    memory: int  # bytes, for all the blocks and the states
    notes: tuple[str, ...]
    parallel: int
    states: int  # slots for recurrent states


def block_bytes(shape: Shape, kv_type: str) -> int:
    return bytes_per_block(cache_specs_of(shape), kv_type)


def tokens_in(room: int, shape: Shape, kv_type: str) -> int:
    return room // block_bytes(shape, kv_type) * BLOCK_TOKENS


def state_bytes(shape: Shape, states: int) -> int:
    """For so many recurrent states, and for what they are to get from a step's drafts."""
    specs = cache_specs_of(shape)
    return states * bytes_per_state(specs) + 4 * _DRAFT_ROWS * sum(spec.state_inputs for spec in specs)


def _plan_states(shape: Shape, room: int, parallel: int) -> tuple[int, int]:
    """How many states, and how many running sequences. Each needs two, to go on from a snapshot.

    They get an eighth of the room, or up to a third where that would be too few.
    """
    if not (size := bytes_per_state(cache_specs_of(shape))):
        return 0, parallel
    wanted = max(2 * parallel + _SPARE_STATES + _WANTED_SNAPSHOTS, min(room // 8 // size, _MOST_STATES))
    states = max(min(wanted, room // 3 // size), 2 + _SPARE_STATES)
    return states, min(parallel, (states - _SPARE_STATES) // 2)


def plan_kv(shape: Shape, weight_bytes: int, settings: Settings, memory: int) -> KvPlan:
    """Goes by the limit of memory and not by what is free, so that each start gives the same answers."""
    room = allowed_kv_room(weight_bytes, shape.vocabulary, memory, settings)
    states, parallel = _plan_states(shape, room, settings.parallel)
    room = max(0, room - state_bytes(shape, states))
    # Phi-3 answers short prompts worse once it is set up for long ones, so that takes asking.
    longest = unscaled_context(shape) if shape.architecture == "phi3" else shape.trained_context
    fit = KvFit(room, partial(block_bytes, shape), longest, settings)
    if settings.kv_memory_mb:
        context, blocks = settings.ctx_size or min(longest, fit.most), blocks_for(fit.most)
    else:  # byheart leaves most of the machine to other programs
        context = settings.ctx_size or min(longest, fit.most, max(fit.wanted, fit.most // 2))
        blocks = blocks_for(max(context, min(fit.most // 4, settings.parallel * context)))

    notes = []
    if not weights_fit(weight_bytes, shape.vocabulary, memory):
        notes.append(
            f"too little memory: {weight_bytes // MB:,} MB of weights leave no room in this machine's "
            f"{memory // MB:,} MB, so the model runs from disk, slowly"
        )
    if parallel < settings.parallel:
        notes.append(f"there is room to run {parallel} requests at once, not {settings.parallel}")
    notes += fit.notes(context, shape.trained_context)
    total = blocks * block_bytes(shape, fit.kv_type) + state_bytes(shape, states)
    return KvPlan(fit.kv_type, context, blocks, total, tuple(notes), parallel, states)


def plan_kv_share(model: PackedModel, settings: Settings, sharers: int) -> KvPlan:
    """Goes by the models that could be loaded and not by those that are, so answers never vary.

    A model that an equal share would cramp takes more, and others make way for it. So its KV type
    is the one that it has alone.
    """
    budget = memory_budget(settings)
    alone = plan_kv(model.shape, model.weight_bytes, settings, budget)
    if sharers == 1 or settings.kv_memory_mb:
        return alone
    blocks = blocks_for(settings.ctx_size or min(alone.context, _LEAST_SHARED_CONTEXT))
    least_kv = max(blocks * block_bytes(model.shape, alone.kv_type), model.weight_bytes // 16)
    least_kv += state_bytes(model.shape, alone.states)
    share = max(budget // sharers, process_bytes(model.shape.vocabulary) + model.weight_bytes + least_kv)
    return alone if share >= budget else plan_kv(model.shape, model.weight_bytes, settings, share)
