"""How long a context, in which KV type and in how much memory, a model gets on the native backend."""

from dataclasses import dataclass
from functools import partial

from byheart.backends.budget import (
    MB,
    KvCost,
    KvFit,
    allowed_kv_room,
    blocks_for,
    memory_budget,
    process_bytes,
    weights_fit,
)
from byheart.backends.native.architectures import cache_specs_of
from byheart.backends.native.cache_spec import bytes_per_block, bytes_per_state, full_and_window_layers
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.rotary import unscaled_context
from byheart.backends.native.shape import Shape
from byheart.config.settings import Settings

_LEAST_SHARED_CONTEXT = 8192  # sharing the memory shortens no context below this
_SPARE_STATES = 3  # the blank one, and two snapshots
_WANTED_SNAPSHOTS = 32  # beside those, so that a prompt of a thousand tokens keeps all of its own
_MOST_STATES = 2048
_WIDEST_STEP = 2048  # tokens; measurements and tuning run steps that are wider than the settings say
_DRAFT_ROWS = 64  # the most drafts in a step


@dataclass(frozen=True)
class KvPlan:
    kv_type: str
    context: int
    blocks: int
    memory: int  # bytes, for all the blocks and the states
    least_memory: int  # a --kv-memory-mb of this many bytes still holds the context
    notes: tuple[str, ...]
    parallel: int
    states: int  # slots for recurrent states
    slots: int  # for blocks of the layers with a window
    mapped_slots: int  # with those that take address space, and memory only if a step has to use them


def block_bytes(shape: Shape, kv_type: str) -> int:
    """Of all the layers."""
    return bytes_per_block(cache_specs_of(shape), kv_type)


def window_slots(window: int) -> int:
    """The most that one sequence needs: a window and a step may each start or end inside a block."""
    return blocks_for(window) + 2


def step_slots(settings: Settings) -> int:
    return blocks_for(settings.step_tokens)


def kv_cost(shape: Shape, settings: Settings, kv_type: str) -> KvCost:
    """There is always room for two windows, so that one can be loaded while another is in use."""
    layers = full_and_window_layers(shape, cache_specs_of(shape))
    block, slot = (bytes_per_block(specs, kv_type) for specs in layers)
    return KvCost(block, slot, 2 * window_slots(shape.window) + step_slots(settings))


def _plan_windows(cost: KvCost, room: int, context: int, settings: Settings) -> tuple[int, int]:
    """The blocks and the slots. Beside one context, they share the stated memory or a quarter of the room."""
    blocks = blocks_for(context)
    budget = room if settings.kv_memory_mb else min(room, blocks * cost.block + room // 4)
    # Blocks are of little use to the cache once most of them have lost their slots.
    wanted = min(budget // (cost.block + cost.slot // 2), blocks_for(cost.tokens_in(budget)))
    blocks = max(blocks, wanted if settings.kv_memory_mb else min(wanted, settings.parallel * blocks))
    return blocks, min(blocks, max(cost.least_slots, (budget - blocks * cost.block) // cost.slot))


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
    # The states that it cannot run without are set aside first, or weights that just fit would leave no room.
    aside = 0 if settings.kv_memory_mb else min(state_bytes(shape, 2 + _SPARE_STATES), memory // 2)
    room = aside + allowed_kv_room(weight_bytes, shape.vocabulary, memory - aside, settings)
    states, parallel = _plan_states(shape, room, settings.parallel)
    room = max(0, room - state_bytes(shape, states))
    # Phi-3 answers short prompts worse once it is set up for long ones, so that takes asking.
    longest = unscaled_context(shape) if shape.architecture == "phi3" else shape.trained_context
    fit = KvFit(room, partial(kv_cost, shape, settings), longest, settings)
    cost, slots, mapped_slots = kv_cost(shape, settings, fit.kv_type), 0, 0
    if settings.kv_memory_mb and not cost.slot:
        context, blocks = settings.ctx_size or min(longest, fit.most), blocks_for(fit.most)
    else:  # byheart leaves most of the machine to other programs
        context = settings.ctx_size or min(longest, fit.most, max(fit.wanted, fit.most // 2))
        blocks = blocks_for(max(context, min(fit.most // 4, settings.parallel * context)))
    if cost.slot:
        blocks, slots = _plan_windows(cost, room, context, settings)
        mapped_slots = min(blocks, slots + window_slots(shape.window + _WIDEST_STEP))

    notes = []
    if not weights_fit(weight_bytes, shape.vocabulary, memory - aside):
        notes.append(
            f"too little memory: {weight_bytes // MB:,} MB of weights leave no room in this machine's "
            f"{memory // MB:,} MB, so the model runs from disk, slowly"
        )
    if parallel < settings.parallel:
        notes.append(f"there is room to run {parallel} requests at once, not {settings.parallel}")
    notes += fit.notes(context, shape.trained_context)
    total = blocks * cost.block + slots * cost.slot + state_bytes(shape, states)
    # States take up to a third of what they are given.
    least = (
        (cost.of(context) + state_bytes(shape, 2 + _SPARE_STATES)) * 3 // 2 if states else cost.of(context)
    )
    return KvPlan(
        fit.kv_type, context, blocks, total, least, tuple(notes), parallel, states, slots, mapped_slots
    )


def plan_kv_share(model: PackedModel, settings: Settings, sharers: int) -> KvPlan:
    """Goes by the models that could be loaded and not by those that are, so answers never vary.

    A model that an equal share would cramp takes more, and others make way for it. So its KV type
    is the one that it has alone.
    """
    budget = memory_budget(settings)
    alone = plan_kv(model.shape, model.weight_bytes, settings, budget)
    if sharers == 1 or settings.kv_memory_mb:
        return alone
    context = settings.ctx_size or min(alone.context, _LEAST_SHARED_CONTEXT)
    least_kv = max(kv_cost(model.shape, settings, alone.kv_type).of(context), model.weight_bytes // 16)
    least_kv += state_bytes(model.shape, alone.states)
    share = max(budget // sharers, process_bytes(model.shape.vocabulary) + model.weight_bytes + least_kv)
    return alone if share >= budget else plan_kv(model.shape, model.weight_bytes, settings, share)
