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
from byheart.backends.native.cache_spec import bytes_per_block
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.rotary import unscaled_context
from byheart.backends.native.shape import Shape
from byheart.config.settings import Settings

_LEAST_SHARED_CONTEXT = 8192  # sharing the memory shortens no context below this


@dataclass(frozen=True)
class KvPlan:
    kv_type: str
    context: int
    blocks: int
    memory: int  # bytes, for all the blocks
    notes: tuple[str, ...]


def block_bytes(shape: Shape, kv_type: str) -> int:
    return bytes_per_block(cache_specs_of(shape), kv_type)


def tokens_in(room: int, shape: Shape, kv_type: str) -> int:
    return room // block_bytes(shape, kv_type) * BLOCK_TOKENS


def plan_kv(shape: Shape, weight_bytes: int, settings: Settings, memory: int) -> KvPlan:
    """Goes by the limit of memory and not by what is free, so that each start gives the same answers."""
    room = allowed_kv_room(weight_bytes, shape.vocabulary, memory, settings)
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
    notes += fit.notes(context, shape.trained_context)
    return KvPlan(fit.kv_type, context, blocks, blocks * block_bytes(shape, fit.kv_type), tuple(notes))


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
    share = max(budget // sharers, process_bytes(model.shape.vocabulary) + model.weight_bytes + least_kv)
    return alone if share >= budget else plan_kv(model.shape, model.weight_bytes, settings, share)
