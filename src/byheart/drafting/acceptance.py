"""How likely each guess is to be right, learnt from the guesses before it.

The guesses at one place compete with each other and with "none of them", in a softmax. A guess's score is
the sum of its traits' weights. Each weight has a variance, so that a new trait is learnt from a few cases
while the well-known ones hold still.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import NamedTuple

from byheart.drafting.source import LONGEST_MATCH, Guess

_FIRST_ODDS = 0.3  # for each token of a match, before anything is learnt
_FIRST_VARIANCE = 1.0
_LEAST_VARIANCE = 0.03  # so that the weights follow a change of work
_MOST_WEIGHTS = 2000  # of a source, in about half a megabyte; the longest unchanged go first
_MOST_SCORE = 12.0


class Rated(NamedTuple):
    odds: float  # against none of the guesses being right
    token: int
    source: str
    traits: Sequence[Hashable]


class Acceptance:
    def __init__(self) -> None:
        self._weights: defaultdict[str, dict[Hashable, tuple[float, float]]] = defaultdict(dict)

    def rate(self, source: str, guess: Guess) -> Rated:
        token, match, share, traits = guess
        # The source itself, the match's length in powers of two, and the share in quarters, below zero.
        traits = (None, min(match, LONGEST_MATCH).bit_length(), -1 - round(share * 4), *traits)
        weights, score = self._weights[source], 0.0
        for trait in traits:
            if trait in weights:
                score += weights[trait][0]
        prior = _FIRST_ODDS * match * (share + 0.1)
        return Rated(prior * math.exp(min(score, _MOST_SCORE)), token, source, traits)

    def observe(self, guesses: Sequence[Rated], token: int) -> None:
        """This token came where these were guessed."""
        total = 1 + sum([guess.odds for guess in guesses])
        right = sum([guess.odds for guess in guesses if guess.token == token])
        for odds, guessed, source, traits in guesses:
            chance = odds / total
            error = (odds / right if right and guessed == token else 0) - chance
            if abs(error) < 0.01:
                continue
            weights, curvature = self._weights[source], chance * (1 - chance)
            known = [weights.pop(trait, (0.0, _FIRST_VARIANCE)) for trait in traits]
            damping = 1 + curvature * sum([variance for _, variance in known])
            for trait, (weight, variance) in zip(traits, known, strict=True):
                left = max(_LEAST_VARIANCE, variance - variance * variance * curvature / damping)
                weights[trait] = weight + variance * error / damping, left
            if len(weights) > _MOST_WEIGHTS:
                for trait in list(islice(weights, _MOST_WEIGHTS // 10)):
                    del weights[trait]
