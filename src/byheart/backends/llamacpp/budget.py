"""How long a context, how many sequences and how much memory a model gets under llama.cpp."""

from contextlib import suppress
from dataclasses import dataclass

from byheart.backends.budget import BLOCK_TOKENS, KvCost, KvFit, allowed_kv_room, weights_fit
from byheart.backends.llamacpp.profile import Profile
from byheart.config.settings import Settings
from byheart.errors import SettingsError

_MOST_SEQUENCES = 127  # llama.cpp has 256 ids; a sequence may need two, and one pair is scratch
_MOST_CACHED = 48
_LEAST_CACHED = 2
_LONGEST_DEFAULT = 32768  # llama.cpp takes all of its KV's memory at the start
_MOST_SNAPSHOTS = 64
_ROLLBACK_TOKENS = 3


@dataclass(frozen=True)
class LlamaPlan:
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


def plan_share(profile: Profile, settings: Settings, memory: int, sharers: int) -> LlamaPlan:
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


def plan_memory(profile: Profile, settings: Settings, memory: int) -> LlamaPlan:
    room = allowed_kv_room(profile.weight_bytes, profile.vocabulary, memory, settings)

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

    def block_bytes(kv_type: str) -> int:
        return BLOCK_TOKENS * max(1, profile.token_bytes(kv_type))

    fit = KvFit(room, lambda kv_type: KvCost(block_bytes(kv_type)), profile.trained_context, settings)
    spare = fit.most if settings.kv_memory_mb else min(fit.most // 4, _LONGEST_DEFAULT)
    context = settings.ctx_size or min(profile.trained_context, fit.most, max(fit.wanted, spare))
    capacity = max(context, min(spare, (parallel + cached if settings.kv_memory_mb else parallel) * context))
    capacity += -capacity % BLOCK_TOKENS

    notes = []
    if parallel < settings.parallel:
        notes.append(f"there is room to run {parallel} requests at once, not {settings.parallel}")
    notes += fit.notes(context, profile.trained_context)
    total = state_bytes + capacity * profile.token_bytes(fit.kv_type)
    return LlamaPlan(
        fit.kv_type, context, capacity, parallel, cached, rollback, snapshots, total, tuple(notes)
    )
