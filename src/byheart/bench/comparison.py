"""Turns, gathered into one comparison for each measure."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median

from byheart.bench.receipt import OURS, JobResult, Receipt, Speed


@dataclass
class Comparison:
    measure: str
    tokens: int = 1  # that are computed in those seconds
    seconds: dict[str, dict[int, float]] = field(default_factory=dict)  # by rival, then by turn

    def add(self, rival: str, turn: int, seconds: float) -> None:
        self.seconds.setdefault(rival, {})[turn] = seconds

    @property
    def best_peer(self) -> str | None:
        peers = [rival for rival in self.seconds if rival != OURS]
        return min(peers, key=lambda peer: median(self.seconds[peer].values()), default=None)

    @property
    def speedups(self) -> list[float]:
        """byheart's speed over the best peer's, in each turn that both finished."""
        ours, theirs = self.seconds.get(OURS, {}), self.seconds.get(self.best_peer or "", {})
        return [theirs[turn] / ours[turn] for turn in ours if turn in theirs]


def compare_speeds(receipt: Receipt) -> list[Comparison]:
    """Prompts, decode, and the wider steps that a peer was timed at too."""
    comparisons: dict[str, Comparison] = {}
    shared = {_name(speed) for speed in receipt.speeds if speed.engine != OURS}
    for speed in sorted(receipt.speeds, key=lambda speed: (speed.kind, speed.width, speed.depth)):
        if (name := _name(speed)) in shared or speed.kind == "prompt" or speed.width == 1:
            comparison = comparisons.setdefault(name, Comparison(name, speed.width))
            comparison.add(speed.engine, speed.turn, speed.seconds)
    return list(comparisons.values())


def compare_jobs(receipt: Receipt) -> list[tuple[Comparison, list[JobResult]]]:
    rows: dict[str, list[JobResult]] = defaultdict(list)
    for job in receipt.jobs:
        rows[f"{job.requests} {job.workload}, {job.clients} client{'s' * (job.clients > 1)}"].append(job)
    compared = []
    for name, jobs in rows.items():
        compared.append((comparison := Comparison(name), jobs))
        for job in jobs:
            comparison.add(job.server, job.turn, job.seconds)
    return compared


def _name(speed: Speed) -> str:
    if speed.kind == "prompt":
        return f"A prompt of {speed.width:,}"
    what = "Decode" if speed.width == 1 else f"A step of {speed.width}"
    return f"{what} at depth {speed.depth:,}"
