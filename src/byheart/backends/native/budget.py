"""How long a context, in which KV type and in how much memory, a model gets on this machine."""

from dataclasses import dataclass

from byheart.backends.budget import MB, kv_room, weights_fit
from byheart.backends.native import _core
from byheart.backends.native.rotary import unscaled_context
from byheart.backends.native.shape import MAX_CONTEXT, Shape
from byheart.config.settings import Settings
from byheart.errors import SettingsError

_USEFUL_CONTEXT = 8192  # by default, f16 gives way to q8_0 before the context falls below this
_LEAST_CONTEXT = 512


@dataclass(frozen=True)
class KvPlan:
    kv_type: str
    context: int
    blocks: int
    notes: tuple[str, ...]  # what the user got in place of what they might expect, and why


def block_bytes(shape: Shape, kv_type: str) -> int:
    return shape.layers * shape.kv_heads * _core.kv_head_bytes(_core.KvType[kv_type], shape.head_size)


def tokens_in(room: int, shape: Shape, kv_type: str) -> int:
    return room // block_bytes(shape, kv_type) * _core.BLOCK_TOKENS


def plan_kv(shape: Shape, weight_bytes: int, settings: Settings, memory: int) -> KvPlan:
    """Goes by the limit of memory and not by what is free, so that each start gives the same answers."""
    notes = []
    if not weights_fit(weight_bytes, shape.vocabulary, memory):
        notes.append(
            f"too little memory: {weight_bytes // MB:,} MB of weights leave no room in this machine's "
            f"{memory // MB:,} MB, so the model runs from disk, slowly"
        )
    room = kv_room(weight_bytes, shape.vocabulary, memory)
    if settings.kv_memory_mb:
        if settings.kv_memory_mb * MB > room:
            raise SettingsError(
                f"{settings.origin('kv_memory_mb')} is {settings.kv_memory_mb:,} MB, but of this machine's "
                f"{memory // MB:,} MB only {room // MB:,} MB are left beside the model"
            )
        room = settings.kv_memory_mb * MB

    # Phi-3 answers short prompts worse once it is set up for long ones, so that takes asking.
    full = unscaled_context(shape) if shape.architecture == "phi3" else shape.trained_context
    wanted = settings.ctx_size or min(full, _USEFUL_CONTEXT)
    kv_type = settings.kv_type or ("f16" if tokens_in(room, shape, "f16") >= wanted else "q8_0")
    most = min(tokens_in(room, shape, kv_type), MAX_CONTEXT)
    needed = settings.ctx_size or min(wanted, _LEAST_CONTEXT)
    if most < needed:
        needed_bytes = _blocks_for(needed) * block_bytes(shape, kv_type)
        raise SettingsError(
            f"too little memory for a context of {needed:,} tokens: its {kv_type} KV takes "
            f"{needed_bytes / MB:,.0f} MB, and the {room / MB:,.0f} MB left for KV hold {most:,} tokens"
        )
    # Unless it is told otherwise, byheart leaves most of the machine to other programs.
    context = settings.ctx_size or min(full, most, max(wanted, most if settings.kv_memory_mb else most // 2))
    tokens = most if settings.kv_memory_mb else max(context, min(most // 4, settings.parallel * context))

    if kv_type != (settings.kv_type or "f16"):
        notes.append(
            f"keeping KV in q8_0, because {wanted:,} tokens in f16 would not fit in {room // MB:,} MB"
        )
    if context < wanted:
        notes.append(f"the context is {context:,} tokens, which is all that fits in memory")
    if context > shape.trained_context:
        notes.append(
            f"the model was trained on {shape.trained_context:,} tokens, and answers badly past them"
        )
    return KvPlan(kv_type, context, _blocks_for(tokens), tuple(notes))


def _blocks_for(tokens: int) -> int:
    return -(-tokens // _core.BLOCK_TOKENS)
