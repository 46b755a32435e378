"""Tries methods on examples that they were not shown. Only answers decide it, never a clock."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from byheart.tasks.thresholds import Thresholds

LEAST_FOR_A_TRIAL = 20  # examples
MAX_HELD_OUT = 100

_ROUND = 10  # rows, after which the methods that are clearly behind are dropped
_Z = 1.96  # for 95%


class Verdict(NamedTuple):
    probability: float  # that the method gave its answer
    right: bool


class Standing(NamedTuple):
    method: str
    verdicts: list[Verdict]  # on the first rows, if it was dropped
    rows_an_hour: float


# From some held-out rows to the verdicts of some methods on them. Methods may share their work.
Judge = Callable[[Sequence[str], range], Mapping[str, Sequence[Verdict]]]


def race(methods: Sequence[str], rows: int, judge: Judge) -> tuple[str, dict[str, list[Verdict]]]:
    """The method with the most right answers, or of equals the first, and every method's verdicts."""
    verdicts: dict[str, list[Verdict]] = {method: [] for method in methods}
    running, leader = list(methods), methods[0]
    for start in range(0, rows, _ROUND):
        judged = judge(running, range(start, min(start + _ROUND, rows)))
        for method in running:
            verdicts[method] += judged[method]
        leader = max(running, key=lambda method: _right(verdicts[method]))
        running = [method for method in running if not _is_behind(verdicts[method], verdicts[leader])]
    return leader, verdicts


def interval(right: int, count: int, z: float = _Z) -> tuple[float, float]:
    """Wilson's, which holds for few rows and for shares near 0 or 1."""
    middle = (right + z**2 / 2) / (count + z**2)
    half = z * math.sqrt(right * (count - right) / count + z**2 / 4) / (count + z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def trial_report(winner: str, standings: Sequence[Standing]) -> list[str]:
    thresholds = Thresholds()
    for verdict in next(standing.verdicts for standing in standings if standing.method == winner):
        thresholds.add(*verdict)
    return [
        *standing_lines(standings),
        f"Method: {winner}; --method names another. On the held-out examples, by its probability:",
        *thresholds.lines(),
    ]


def standing_lines(standings: Sequence[Standing]) -> Iterator[str]:
    yield f"  {'Method':<12}{'Right':>11}{'Accuracy':>10}{'95% interval':>14}{'Rows an hour':>14}"
    for method, verdicts, speed in standings:
        right, count = _right(verdicts), len(verdicts)
        low, high = interval(right, count)
        share, between = f"{right} of {count}", f"{low:.0%} to {high:.0%}"
        yield f"  {method:<12}{share:>11}{right / count:>10.0%}{between:>14}{speed:>14,.0f}"


def _right(verdicts: Sequence[Verdict]) -> int:
    return sum(verdict.right for verdict in verdicts)


def _is_behind(ours: Sequence[Verdict], theirs: Sequence[Verdict]) -> bool:
    """McNemar's test: only the rows that one got right and the other wrong tell them apart."""
    differing = sum(one.right != other.right for one, other in zip(ours, theirs, strict=True))
    return _right(theirs) - _right(ours) > _Z * math.sqrt(differing)
