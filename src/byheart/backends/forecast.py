"""Whether a model would fit this machine, and about how fast it would write, without running it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from byheart.backends.budget import weights_fit
from byheart.backends.native import _core
from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.packed import SPARSE_TABLE
from byheart.backends.native.packing import packed_bytes
from byheart.backends.native.prepare import naming, open_supported
from byheart.backends.native.shape import Shape
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.catalog import CatalogEntry
from byheart.models.checkpoint import Source
from byheart.models.uses import active_share

# What a step with a short context reaches of the bandwidth: a little under the shares in docs/performance.md.
_BANDWIDTH_SHARE = 0.8
_READ_BYTES = 2**29  # more than a CPU's caches hold, and quick to read


class Footprint(NamedTuple):
    weight_bytes: int  # in memory
    active_bytes: int  # that each written token reads; 0 if that is unknown, or the model writes none
    vocabulary: int = 0

    @classmethod
    def of_entry(cls, entry: CatalogEntry) -> Self:
        size = entry.weights_gb * 1e9
        return cls(round(size), round(size * active_share(entry)))

    @classmethod
    def of_source(cls, source: Source) -> Self:
        """From its header."""
        try:
            checkpoint, shape = open_supported(source)
            with naming(source):
                sizes = {name: packed_bytes(tensor) for name, tensor in checkpoint.tensors.items()}
                active = used_by_a_token(sizes, shape)
        except ModelError:  # it is llama.cpp's to run, or running it will say what is wrong
            return cls(sum(file.stat().st_size for file in source.files), 0)
        sizes.pop(SPARSE_TABLE, None)
        writes = not (shape.is_encoder or shape.is_assistant)
        return cls(sum(sizes.values()), active if writes else 0, shape.vocabulary)

    def fits(self, memory: int) -> bool:
        return weights_fit(self.weight_bytes, self.vocabulary, memory)

    def tokens_per_second(self, bandwidth: float) -> float | None:
        return _BANDWIDTH_SHARE * bandwidth / self.active_bytes if self.active_bytes else None


def used_by_a_token(sizes: Mapping[str, int], shape: Shape) -> int:
    """The sum of the tensors' sizes, less the experts and the embeddings that a token does not use."""
    unused = {SPARSE_TABLE}
    if "output.weight" in sizes:  # otherwise the embeddings are the output head too
        unused.add("token_embd.weight")
    return sum(
        size * shape.count("expert_used_count") // shape.experts if "_exps." in name else size
        for name, size in sizes.items()
        if name not in unused and not shape.is_in_head(name)
    )


def measure_bandwidth(settings: Settings) -> float:
    """In bytes a second, on the threads that a model would get."""
    size = min(_READ_BYTES, host.memory_available() // 4)
    threads = settings.threads or host.default_threads()
    return _core.measure_bandwidth(choose_instruction_set(settings), threads, size)
