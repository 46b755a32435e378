"""How long a context, how many sequences and how much memory a model gets under llama.cpp."""

from contextlib import suppress
from dataclasses import dataclass

from byheart.backends.budget import MB, kv_room, weights_fit
from byheart.backends.llamacpp.profile import Profile
from byheart.config.settings import Settings
from byheart.errors import SettingsError

BLOCK_TOKENS = 32
_MOST_SEQUENCES = 127  # llama.cpp has 256 ids; a sequence may need two, and one pair is scratch
_MOST_CACHED = 48
_LEAST_CACHED = 2
_USEFUL_CONTEXT = 8192
_LONGEST_DEFAULT = 32768  # llama.cpp takes all of its KV's memory at the start
_LEAST_CONTEXT = 512
_MOST_SNAPSHOTS = 64
_ROLLBACK_TOKENS = 3


@dataclass(frozen=True)
class Plan:
    kv_type: str
    context: int
    capacity: int  # tokens, of all sequences together
    parallel: int
    cached: int  # sequences that are kept after they have ended
    rollback: int  # tokens that llama.cpp is asked to be able to take back from a recurrent state
    snapshots: int
    memory: int  # bytes, for all of that
    notes: tuple[str, ...]

    @property
    def sequences(self) -> int:
        """One more, for a fork that is not yet running or kept."""
        return self.parallel + self.cached + 1


def plan_share(profile: Profile, settings: Settings, memory: int, sharers: int) -> Plan:
    """An equal share of the memory, unless that would cramp the model. Then others make way for it."""
    alone = plan_memory(profile, settings, memory)
    if (
        sharers > 1
        and not settings.kv_memory_mb
        and weights_fit(profile.weight_bytes, profile.vocabulary, memory // sharers)
    ):
        with suppress(SettingsError):
            if (shared := plan_memory(profile, settings, memory // sharers)).notes == alone.notes:
                return shared
    return alone


def plan_memory(profile: Profile, settings: Settings, memory: int) -> Plan:
    room, notes = kv_room(profile.weight_bytes, profile.vocabulary, memory), []
    if settings.kv_memory_mb:
        if settings.kv_memory_mb * MB > room:
            raise SettingsError(
                f"{settings.origin('kv_memory_mb')} is {settings.kv_memory_mb:,} MB, but of "
                f"{memory // MB:,} MB only {room // MB:,} MB are left beside the model"
            )
        room = settings.kv_memory_mb * MB

    # Recurrent states get a third of the room: half of that for sequences, and half for snapshots.
    states = room // 6 // profile.state_bytes if profile.state_bytes else 2 * _MOST_SEQUENCES
    states = states if profile.is_divisible else 0
    rollback = _ROLLBACK_TOKENS if settings.drafts_are_on and states >= 8 * (1 + _ROLLBACK_TOKENS) else 0
    places = min(states // (1 + rollback), _MOST_SEQUENCES) - 1
    parallel = max(1, min(settings.parallel, places - _LEAST_CACHED))
    cached = max(_LEAST_CACHED, min(places - parallel, parallel if profile.state_bytes else _MOST_CACHED))
    snapshots = max(2, min(states, _MOST_SNAPSHOTS))
    state_bytes = profile.state_bytes * ((parallel + cached + 2) * (1 + rollback) + snapshots)
    room = max(0, room - state_bytes)

    def tokens_in_room(kv_type: str) -> int:
        return room // max(1, profile.token_bytes(kv_type)) // BLOCK_TOKENS * BLOCK_TOKENS

    wanted = settings.ctx_size or min(profile.trained_context, _USEFUL_CONTEXT)
    kv_type = settings.kv_type or ("f16" if tokens_in_room("f16") >= wanted else "q8_0")
    most = tokens_in_room(kv_type)
    if most < (needed := settings.ctx_size or min(wanted, _LEAST_CONTEXT)):
        raise SettingsError(
            f"too little memory for a context of {needed:,} tokens: "
            f"the {room / MB:,.0f} MB left for {kv_type} KV hold {most:,} tokens"
        )
    spare = most if settings.kv_memory_mb else min(most // 4, _LONGEST_DEFAULT)
    context = settings.ctx_size or min(profile.trained_context, most, max(wanted, spare))
    capacity = max(context, min(spare, (parallel + cached if settings.kv_memory_mb else parallel) * context))
    capacity += -capacity % BLOCK_TOKENS

    if parallel < settings.parallel:
        notes.append(f"there is room to run {parallel} requests at once, not {settings.parallel}")
    if kv_type != (settings.kv_type or "f16"):
        notes.append(f"keeping KV in q8_0, because {wanted:,} tokens in f16 would not fit")
    if context < wanted:
        notes.append(f"the context is {context:,} tokens, which is all that fits in memory")
    if context > profile.trained_context:
        notes.append(
            f"the model was trained on {profile.trained_context:,} tokens, and answers badly past them"
        )
    total = state_bytes + capacity * profile.token_bytes(kv_type)
    return Plan(kv_type, context, capacity, parallel, cached, rollback, snapshots, total, tuple(notes))
