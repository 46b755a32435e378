"""The core's sampler on llama.cpp's logits, so that a seed, a mask and a penalty mean the same on both."""

from collections.abc import Sequence

from byheart.backends.llamacpp.model import LlamaModel
from byheart.backends.native import _core
from byheart.backends.native.program import sample_logits
from byheart.backends.protocol import Draw, Sample


class Sampler:
    def __init__(self, model: LlamaModel) -> None:
        self.logits = _core.Buffer(model.vocabulary)
        # One thread, as llama.cpp's have the cores.
        self._program = _core.Program([], _core.instruction_sets()[0], 1)
        self._suppressed = model.suppressed_tokens()

    def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        return sample_logits(self._program, self.logits, draws, self._suppressed)
