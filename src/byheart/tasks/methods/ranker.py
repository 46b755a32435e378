"""A log-linear ranker: each of a row's options gets a share that grows with the weights of its features.

It uses only arithmetic that IEEE 754 rounds in one way, and sums in one order, so no CPU changes a bit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Options = Sequence[Sequence[str]]  # the features of each

_PENALTY = 0.2  # on the squares of the weights
_STEPS = 60
_RATE, _MOMENTUM = 0.1, 0.7


class Lesson(NamedTuple):
    options: Options
    is_right: Sequence[bool]  # several may be, and the ranker finds out which of them to go by


class Ranker(NamedTuple):
    weights: dict[str, float]

    def shares(self, options: Options) -> list[float]:
        scores = np.array([math.fsum(self.weights.get(name, 0) for name in option) for option in options])
        shares: list[float] = _softmax(scores, np.zeros(len(scores), np.intp)).tolist()
        return shares


class Lessons:
    """In arrays, which are made once for all the folds of a cross-validation."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        options = [option for lesson in lessons for option in lesson.options]
        self._numbers: dict[str, int] = {}
        numbered = (self._numbers.setdefault(name, len(self._numbers)) for each in options for name in each)
        self._features = np.fromiter(numbered, np.intp)  # [entries]
        self._options = _owners(options)  # [entries]
        self._lessons = _owners([lesson.options for lesson in lessons])  # [options]
        self._is_right = np.array([is_right for lesson in lessons for is_right in lesson.is_right], bool)

    def fit(self, without: Sequence[int] = ()) -> Ranker:
        """AdaGrad with momentum, on the likelihood that the pick is one of the right options."""
        is_used = np.isin(self._lessons, without, invert=True)
        if not is_used.any():
            return Ranker({})
        features, options = (each[is_used[self._options]] for each in (self._features, self._options))
        size = len(self._numbers)
        weights, velocity, squares = np.zeros((3, size))
        for _ in range(_STEPS):
            scores = np.bincount(options, weights[features], len(is_used)).astype(np.float64)
            wanted = _softmax(np.where(self._is_right, scores, -np.inf), self._lessons)
            excess = _softmax(scores, self._lessons) - wanted
            slope = np.bincount(features, excess[options], size) + _PENALTY * weights
            squares += slope * slope
            velocity = _MOMENTUM * velocity - _RATE * slope / np.sqrt(squares + 1)
            weights += velocity
        return Ranker(
            {name: weight for name, weight in zip(self._numbers, weights.tolist(), strict=True) if weight}
        )


def _owners(groups: Sequence[Sequence[object]]) -> NDArray[np.intp]:
    """For each member of each group, the number of its group."""
    return np.repeat(np.arange(len(groups)), np.array([len(group) for group in groups], np.intp))


def _softmax(scores: Floats, groups: NDArray[np.intp]) -> Floats:
    highest = np.maximum.reduceat(scores, np.flatnonzero(np.diff(groups, prepend=-1)))
    weights = _exp(scores - highest[groups])
    return weights / np.bincount(groups, weights)[groups]  # `sum` promises no order


def _exp(values: Floats) -> Floats:
    """(1 + x / 2^20) ^ 2^20, which is near enough for x up to 0. NumPy's and libm's own differ by CPU."""
    result = 1 + np.maximum(values, -60) / (1 << 20)
    for _ in range(20):
        result *= result
    return result
