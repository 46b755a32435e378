"""A small classifier: kernel ridge regression on how alike texts are in meaning, words and spelling.

It has a closed form, which also says how each example would fare if it were left out. Products are
of whole numbers and other sums have one order, so no CPU, thread count or BLAS changes a bit.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from byheart.tasks.methods.words import UNIT, TermIndex, spellings, words

Floats = NDArray[np.float64]

# Choosing these anew from 200 examples did no better, on eight data sets, than leaving them.
_MEANING, _WORDS, _SPELLING, _CONSTANT = 0.5, 0.25, 0.25, 0.1
_RIDGE = 0.3

_BLOCK, _LIMB = 128, 1 << 22  # a sum of so many products of two limbs is exact
_SHARPNESSES = (0.5, 1, 1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32)


class KernelRidge:
    """From a text to some numbers. `vectors` are the texts' embeddings, of length 1."""

    def __init__(
        self, texts: Sequence[str], vectors: NDArray[np.float32], targets: Floats, constant: float
    ) -> None:
        self._vectors, self._constant = whole(vectors), constant
        self._words, self._spellings = TermIndex(texts, words), TermIndex(texts, spellings)
        kernel = np.array([self._likeness(*example) for example in zip(texts, vectors, strict=True)])
        inverse = _invert(kernel + _RIDGE * np.eye(len(texts)))
        self._weights = np.array([_weighted_sum(row, targets) for row in inverse])  # [examples][numbers]
        # What it would predict for each example, if it had learnt only from the others.
        self.left_out: Floats = targets - self._weights / np.diag(inverse)[:, np.newaxis]

    def predict(self, text: str, vector: NDArray[np.float32]) -> Floats:
        return _weighted_sum(self._likeness(text, vector), self._weights)

    def _likeness(self, text: str, vector: NDArray[np.float32]) -> Floats:
        return (
            _MEANING * cosines(self._vectors, vector)
            + _WORDS * self._words.likeness(text)
            + _SPELLING * self._spellings.likeness(text)
            + self._constant
        )


class ExampleClassifier:
    """An answer is an index below `labels`."""

    def __init__(
        self, texts: Sequence[str], vectors: NDArray[np.float32], answers: Sequence[int], labels: int
    ) -> None:
        self._ridge = ridge = KernelRidge(texts, vectors, np.eye(labels)[list(answers)], _CONSTANT)
        self._sharpness = min(_SHARPNESSES, key=lambda value: _surprise(ridge.left_out * value, answers))

    def probabilities(self, text: str, vector: NDArray[np.float32]) -> list[float]:
        return softmax(self._ridge.predict(text, vector) * self._sharpness)

    def left_out(self, example: int) -> list[float]:
        """What a classifier that had learnt from all the others would answer for this example."""
        return softmax(self._ridge.left_out[example] * self._sharpness)


def cosines(vectors: NDArray[np.int64], vector: NDArray[np.float32]) -> Floats:
    """`vectors` are `whole`, and all were of length 1."""
    found: Floats = (vectors @ whole(vector)) / UNIT**2
    return found


def whole(values: NDArray[np.float32] | Floats) -> NDArray[np.int64]:
    return np.rint(values * UNIT).astype(np.int64)


def _weighted_sum(weights: Floats, rows: Floats) -> Floats:
    total: Floats = np.cumsum(weights[:, np.newaxis] * rows, axis=0)[-1]  # `sum` promises no order
    return total


def _invert(matrix: Floats) -> Floats:
    """Gauss-Jordan in place, by blocks. A positive definite matrix needs no search for pivots."""
    if len(matrix) <= _BLOCK:
        return _invert_block(matrix)
    for start in range(0, len(matrix), _BLOCK):
        block = slice(start, start + _BLOCK)
        columns = matrix[:, block].copy()
        matrix[:, block] = 0
        matrix[block, block] = np.eye(columns.shape[1])
        rows = _product(_invert_block(columns[block].copy()), matrix[block])
        matrix -= _product(columns, rows)
        matrix[block] = rows
    return matrix


def _invert_block(matrix: Floats) -> Floats:
    for index in range(len(matrix)):
        column = matrix[:, index].copy()
        matrix[:, index] = 0
        matrix[index, index] = 1
        row = matrix[index] / column[index]
        matrix -= column[:, np.newaxis] * row
        matrix[index] = row
    return matrix


def _product(left: Floats, right: Floats) -> Floats:
    """At the speed of BLAS, whose order of sums has no say: it adds whole numbers below 2^53."""
    left_high, left_low, left_unit = _limbs(left)
    right_high, right_low, right_unit = _limbs(right)
    crossed = left_high @ right_low + left_low @ right_high
    product: Floats = (left_high @ right_high + crossed / _LIMB) * (left_unit * right_unit)
    return product


def _limbs(values: Floats) -> tuple[Floats, Floats, float]:
    """Whole numbers such that the values are (high + low / _LIMB) * unit, to 44 bits."""
    unit = math.ldexp(1 / _LIMB, math.frexp(np.abs(values).max())[1])
    high = np.rint(scaled := values / unit)
    return high, np.rint((scaled - high) * _LIMB), unit


def softmax(scores: Floats) -> list[float]:
    weights = [math.exp(score) for score in (scores - scores.max()).tolist()]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def _surprise(scores: Floats, answers: Sequence[int]) -> float:
    """The log loss with one more answer that could be any, or faultless examples would promise certainty."""
    doubt = 1 / (len(answers) * scores.shape[1])
    losses: list[float] = []
    for row, answer in zip(scores, answers, strict=True):
        logs = [math.log(probability) for probability in softmax(row)]
        losses += [-logs[answer], -doubt * math.fsum(logs)]
    return math.fsum(losses)
