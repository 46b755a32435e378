"""How many workers there are, and how many threads each has."""

from collections.abc import Sequence
from typing import NamedTuple

from byheart.errors import SettingsError


class WorkerPlacement(NamedTuple):
    workers: int
    threads: int  # and the CPUs that each reserves
    per_machine: int  # at most

    def __str__(self) -> str:
        return f"{_count(self.workers, 'worker')} of {_count(self.threads, 'thread')}"


def place_here(cores: int, workers: int | None, threads: int | None) -> WorkerPlacement:
    """On one machine, which is overbooked if the user says so."""
    workers = workers or (max(1, cores // threads) if threads else min(2, cores))
    return WorkerPlacement(workers, threads or max(1, cores // workers), workers)


def place_on(cpus: Sequence[int], workers: int | None, threads: int | None) -> WorkerPlacement:
    """On machines with these numbers of CPUs. By default a worker is as large as the smallest of them."""

    def room(each: int) -> int:
        return sum(count // each for count in cpus)

    if threads is None:
        largest = max(cpus, default=1) if workers else min(filter(None, cpus), default=1)
        threads = next((each for each in range(largest, 1, -1) if room(each) >= (workers or 1)), 1)
    placement = WorkerPlacement(workers or max(1, room(threads)), threads, 1)
    if room(threads) < placement.workers:
        raise SettingsError(
            f"the cluster's {sum(cpus)} CPUs have no room for {placement}; see --workers and --threads"
        )
    return placement._replace(per_machine=min(placement.workers, max(cpus) // threads))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
