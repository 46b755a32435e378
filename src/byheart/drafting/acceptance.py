"""How often each kind of guess is right."""

from typing import NamedTuple

from byheart.drafting.source import LONGEST_MATCH, Guess

_PRIOR_WEIGHT = 3  # guesses
_MEMORY = 100  # guesses of a kind, so that the rates follow a change of work


class GuessKind(NamedTuple):
    source: str
    match: int  # rounded down to a power of two
    share: int  # in quarters
    support: int  # 1: another guess agrees; 0: there is no other; -1: all others disagree
    constrained: bool  # a guess that a grammar has let pass is likelier right

    @classmethod
    def of(cls, source: str, guess: Guess, support: int, constrained: bool) -> "GuessKind":
        match = 1 << min(guess.match, LONGEST_MATCH).bit_length() - 1
        return cls(source, match, round(guess.share * 4), max(-1, min(support, 1)), constrained)


class AcceptanceRates:
    def __init__(self) -> None:
        self._tallies: dict[GuessKind, tuple[float, int]] = {}  # the share that was right, and of how many

    def chance(self, kind: GuessKind) -> float:
        return self._tally(kind)[0]

    def observe(self, kind: GuessKind, was_right: bool) -> None:
        chance, count = self._tally(kind)
        self._tallies[kind] = chance + (was_right - chance) / (count + 1), min(count + 1, _MEMORY)

    def _tally(self, kind: GuessKind) -> tuple[float, int]:
        return self._tallies.get(kind) or (
            kind.match / (kind.match + 2) * (kind.share + 2) / 6,
            _PRIOR_WEIGHT,
        )
