"""The frequencies of rotary position embeddings.

Powers and logarithms go through `decimal`, because libm's last bit differs between machines.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal

from byheart.backends.budget import MAX_CONTEXT
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError

_PRECISE = Context(prec=30)
_STANDSTILL = 1e29  # a divisor that stands for infinity; its quotient would make slow, subnormal sines


@dataclass(frozen=True)
class Rotary:
    frequencies: list[float]  # radians per position, for each pair of dimensions
    magnitude: float = 1.0


def plain_rotary(shape: Shape, base: float, turned: int | None = None) -> Rotary:
    """`turned` is how many of a head's dimensions turn, where that is not as in most layers."""
    turned = turned or shape.count("rope.dimension_count", shape.head_size, least=2, most=shape.head_size)
    pairs = turned // 2
    step = _PRECISE.power(Decimal(base), _PRECISE.divide(-1, pairs))
    return Rotary([float(_PRECISE.power(step, pair)) for pair in range(pairs)])


def scaled_rotary(shape: Shape, divisors: Sequence[float] | None) -> Rotary:
    """As the metadata says. Llama 3 and Phi-3 give their scaling as a divisor for each frequency."""
    base = shape.number("rope.freq_base", 10_000.0)
    frequencies = plain_rotary(shape, base).frequencies
    if divisors is not None:
        if len(divisors) != len(frequencies) or not all(divisor > 0 for divisor in divisors):
            raise ModelError(f"its rotary factors must be {len(frequencies)} positive numbers")
        frequencies = [
            frequency / divisor if divisor < _STANDSTILL else 0.0
            for frequency, divisor in zip(frequencies, divisors, strict=True)
        ]

    magnitude = shape.number("rope.scaling.attn_factor", 1.0)
    factor = shape.number("rope.scaling.factor", shape.number("rope.scale_linear", 1.0))
    match shape.get("rope.scaling.type", "linear"):
        case "none" | "longrope":
            return Rotary(frequencies, magnitude)
        case "linear":
            return Rotary([frequency / factor for frequency in frequencies], magnitude)
        case "yarn":
            magnitude *= shape.number("rope.scaling.yarn_attn_factor", 1 + 0.1 * _ln(max(factor, 1)))
            return Rotary(_yarn(shape, frequencies, base, factor), magnitude)
        case other:
            raise ModelError(f"its rotary scaling, {other!r:.40}, is not supported")


def unscaled_context(shape: Shape) -> int:
    """The context that the model was trained on before its rotary embedding was stretched."""
    return shape.count("rope.scaling.original_context_length", shape.trained_context, most=MAX_CONTEXT)


def _yarn(shape: Shape, frequencies: list[float], base: float, factor: float) -> list[float]:
    """Slows the pairs that turn less than once in the unscaled context, and spares the fast ones."""
    if base <= 1:
        raise ModelError(f"its rotary base is {base}, but must be above 1")

    def pair_that_turns(times: float) -> float:
        return len(frequencies) * _ln(unscaled_context(shape) / (times * math.tau)) / _ln(base)

    first = max(pair_that_turns(shape.number("rope.scaling.yarn_beta_fast", 32)), 0)
    last = pair_that_turns(shape.number("rope.scaling.yarn_beta_slow", 1))
    # In gpt-oss the ramp starts and ends between two pairs, which its first GGUF files do not say.
    if shape.get("rope.scaling.yarn_truncate", shape.architecture != "gpt-oss"):
        first, last = math.floor(first), math.ceil(last)
    ramp = max(min(last, 2 * len(frequencies) - 1) - first, 0.001)
    slowed = [min(max((pair - first) / ramp, 0), 1) for pair in range(len(frequencies))]
    return [f * (1 - share + share / factor) for f, share in zip(frequencies, slowed, strict=True)]


def _ln(x: float) -> float:
    return float(_PRECISE.ln(Decimal(x)))
