"""The rules of memory planning that both backends follow."""

from byheart.config import host
from byheart.config.settings import Settings

MB = 2**20
_PROCESS_BYTES = 300 * MB  # Python, a step's activations, and what goes with a small vocabulary
_SMALL_VOCABULARY = 50_000
_BYTES_PER_TOKEN = 1536  # of the vocabulary: the tokenizer, the grammars' index of it, and a step's logits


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
