"""Qwen2 and Qwen2.5. Their Q, K and V matrices come with biases."""

from functools import partial

from byheart.backends.native._core import Pairing
from byheart.backends.native.architectures import llama
from byheart.backends.native.cache_spec import full_attention

cache_specs = full_attention
build = partial(llama.build, pairing=Pairing.HALVES)  # the rest follows from its tensors
