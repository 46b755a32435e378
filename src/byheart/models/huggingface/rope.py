"""Rotary scaling as GGUF states it: a few keys, and tensors that divide each frequency.

Powers and logarithms come from `decimal`, because libm's and NumPy's differ between CPUs.
"""

import math
from decimal import Context, Decimal, localcontext
from typing import Any

from byheart.errors import ModelError
from byheart.models.huggingface.config import Config, Rope
from byheart.models.huggingface.gemma4 import full_head_size

_PRECISION = Context(prec=34)
_STANDSTILL = 1e30  # the divisor by which GGUF says that a pair does not turn


def rope_metadata(config: Config) -> dict[str, Any]:
    rope = config.rope_parameters
    fields: dict[str, Any] = {"rope.freq_base": rope.rope_theta, "rope.dimension_count": _turned(config)}
    if rope.rope_type in ("linear", "yarn"):
        fields["rope.scaling.type"] = rope.rope_type
        fields["rope.scaling.factor"] = _required_factor(rope)
    if rope.rope_type in ("yarn", "longrope"):
        fields["rope.scaling.original_context_length"] = rope.original_max_position_embeddings
    if rope.rope_type == "longrope":
        fields["rope.scaling.attn_factor"] = rope.attention_factor or _longrope_attention_factor(config)
    return fields


def rope_factors(config: Config) -> dict[str, list[float]]:
    """Tensors by name, each with one divisor for each pair of rotated dimensions."""
    rope, pairs = config.rope_parameters, _turned(config) // 2
    if rope.rope_type == "proportional":
        turning = int(rope.partial_rotary_factor * pairs)
        return {"rope_freqs.weight": [rope.factor or 1.0] * turning + [_STANDSTILL] * (pairs - turning)}
    if rope.rope_type == "llama3":
        return {"rope_freqs.weight": [_llama3_divisor(rope, pair, pairs) for pair in range(pairs)]}
    if rope.rope_type == "longrope":
        if not len(rope.short_factor) == len(rope.long_factor) == pairs:
            raise ModelError(f"short_factor and long_factor must have {pairs} values each")
        return {"rope_factors_short.weight": rope.short_factor, "rope_factors_long.weight": rope.long_factor}
    return {}


def _turned(config: Config) -> int:
    return full_head_size(config) if config.architecture == "gemma4" else config.rotary_size


def _required_factor(rope: Rope) -> float:
    if rope.factor is None:
        raise ModelError(f"rotary scaling of type {rope.rope_type} needs a factor")
    return rope.factor


def _llama3_divisor(rope: Rope, pair: int, pairs: int) -> float:
    """Slow pairs are slowed by the whole factor, fast ones not at all, and those between by a blend."""
    factor = _required_factor(rope)
    with localcontext(_PRECISION):
        wavelength = math.tau * float(Decimal(rope.rope_theta) ** (Decimal(pair) / pairs))
    turns = rope.original_max_position_embeddings / wavelength
    if turns >= rope.high_freq_factor:
        return 1.0
    if turns <= rope.low_freq_factor:
        return factor
    kept = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)
    return 1 / (kept + (1 - kept) / factor)


def _longrope_attention_factor(config: Config) -> float:
    rope = config.rope_parameters
    trained_length = rope.original_max_position_embeddings
    stretch = rope.factor or config.max_position_embeddings / trained_length
    if stretch <= 1:
        return 1.0
    with localcontext(_PRECISION):
        return float((1 + Decimal(stretch).ln() / Decimal(trained_length).ln()).sqrt())
