"""The rules of memory planning that both backends follow."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import SettingsError

MB = 2**20
BLOCK_TOKENS = 32  # KV is counted in blocks of this many, which are those of kernels/kv.h
MAX_CONTEXT = 2**24
_PROCESS_BYTES = 300 * MB  # Python, a step's activations, and what goes with a small vocabulary
_SMALL_VOCABULARY = 50_000
_BYTES_PER_TOKEN = 1536  # of the vocabulary: the tokenizer, the grammars' index of it, and a step's logits
_USEFUL_CONTEXT = 8192  # by default, f16 gives way to q8_0 before the context falls below this
_LEAST_CONTEXT = 512


def memory_budget(settings: Settings) -> int:
    limit = host.memory_limit()
    return min(limit, settings.memory_mb * MB) if settings.memory_mb else limit


def process_bytes(vocabulary: int) -> int:
    """What a loaded model takes beside its weights and its KV."""
    return _PROCESS_BYTES + _BYTES_PER_TOKEN * max(0, vocabulary - _SMALL_VOCABULARY)


def kv_room(weight_bytes: int, vocabulary: int, memory: int) -> int:
    """The most bytes that KV can take. Weights that do not fit are read from disk as they are needed."""
    spare = max(0, memory - process_bytes(vocabulary))
    return spare - weight_bytes if weights_fit(weight_bytes, vocabulary, memory) else spare // 4


def weights_fit(weight_bytes: int, vocabulary: int, memory: int) -> bool:
    """Whether they stay in memory, with a twentieth as much again for KV."""
    return weight_bytes * 1.05 + process_bytes(vocabulary) <= memory


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS)


def allowed_kv_room(weight_bytes: int, vocabulary: int, memory: int, settings: Settings) -> int:
    """The room for KV, or as much of it as the settings give."""
    room = kv_room(weight_bytes, vocabulary, memory)
    if settings.kv_memory_mb and settings.kv_memory_mb * MB > room:
        raise SettingsError(
            f"{settings.origin('kv_memory_mb')} is {settings.kv_memory_mb:,} MB, but of this machine's "
            f"{memory // MB:,} MB only {room // MB:,} MB are left beside the model"
        )
    return settings.kv_memory_mb * MB if settings.kv_memory_mb else room


class KvCost(NamedTuple):
    """In bytes. Layers with a window take a slot beside each block, but need only so many slots."""

    block: int
    slot: int = 0
    least_slots: int = 0

    def of(self, tokens: int) -> int:
        blocks = blocks_for(tokens)
        return blocks * self.block + min(blocks, self.least_slots) * self.slot

    def tokens_in(self, room: int) -> int:
        past_the_slots = (room - self.least_slots * self.slot) // max(self.block, 1)  # all may have a window
        return min(max(past_the_slots, room // (self.block + self.slot)) * BLOCK_TOKENS, MAX_CONTEXT)


class KvFit:
    """The KV type for so many bytes of room, and the most tokens that the room then holds."""

    def __init__(self, room: int, kv_cost: Callable[[str], KvCost], longest: int, settings: Settings) -> None:
        """`longest` is the longest context that the model gets unless the settings ask for more."""

        def tokens_in_room(kv_type: str) -> int:
            return kv_cost(kv_type).tokens_in(room)

        self.wanted = settings.ctx_size or min(longest, _USEFUL_CONTEXT)  # the context to keep if possible
        self.kv_type = settings.kv_type or ("f16" if tokens_in_room("f16") >= self.wanted else "q8_0")
        self.most = tokens_in_room(self.kv_type)
        self._room, self._is_downgraded = room, self.kv_type != (settings.kv_type or "f16")
        if self.most < (needed := settings.ctx_size or min(self.wanted, _LEAST_CONTEXT)):
            raise SettingsError(
                f"too little memory for a context of {needed:,} tokens: its {self.kv_type} KV takes "
                f"{kv_cost(self.kv_type).of(needed) / MB:,.0f} MB, "
                f"and the {room / MB:,.0f} MB left for KV hold {self.most:,} tokens"
            )

    def notes(self, context: int, trained_context: int) -> Iterator[str]:
        """What the user gets in place of what they might expect, and why."""
        if self._is_downgraded:
            room = self._room // MB
            yield f"keeping KV in q8_0, because {self.wanted:,} tokens in f16 would not fit in {room:,} MB"
        if context < self.wanted:
            yield f"the context is {context:,} tokens, which is all that fits in memory"
        if context > trained_context:
            yield f"the model was trained on {trained_context:,} tokens, and answers badly past them"
