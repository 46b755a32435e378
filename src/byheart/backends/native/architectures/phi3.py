"""Phi-3, Phi-3.5 and Phi-4. Q, K and V share one matrix, and so do the gate and up projections."""

from functools import partial

from byheart.backends.native._core import Pairing
from byheart.backends.native.architectures import llama
from byheart.backends.native.cache_spec import sliding_window

cache_specs = sliding_window
build = partial(llama.build, pairing=Pairing.HALVES)  # the rest follows from its tensors
