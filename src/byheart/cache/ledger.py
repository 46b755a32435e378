"""What computing costs on this machine, and how much of it each tier has saved."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from byheart.cache.worker import CacheWorker, Priority
from byheart.store.disk import DiskStore

Tier = Literal["ram", "disk", "shared", "memo"]
TIERS: tuple[Tier, ...] = ("ram", "disk", "shared", "memo")

_PROMPT_STEP_TOKENS = 16  # a step this wide costs about as much for each token as a prompt does
_RATE_WINDOW = 2048  # tokens


class Savings(NamedTuple):
    hits: float
    tokens: float
    seconds: float


def savings(counters: Mapping[str, float], tier: Tier) -> Savings:
    return Savings(*(counters.get(f"{tier} {name}", 0) for name in Savings._fields))


class Rate:
    """Seconds for each unit of work, over about the last `window` units."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._units = 0.0
        self.seconds = 0.0  # stays 0 until something is measured

    def add(self, units: float, seconds: float) -> None:
        before = min(self._units, self._window)
        self._units = before + units
        self.seconds = (self.seconds * before + seconds) / self._units


class Ledger:
    """Any thread may call it. Its figures are added to the store's counters, which all processes share."""

    def __init__(self, store: DiskStore, worker: CacheWorker, fingerprint: str) -> None:
        self._store = store
        self._worker = worker
        self._rates = {"prompt": Rate(_RATE_WINDOW), "answer": Rate(_RATE_WINDOW)}
        self._rate_names = {
            work: (f"{fingerprint} {work} tokens", f"{fingerprint} {work} seconds") for work in self._rates
        }
        self._unsaved: defaultdict[str, float] = defaultdict(int)
        self._lock = threading.Lock()
        worker.submit(Priority.AWAITED, self._recall_rates)

    def cost(self, prompt_tokens: int, answer_tokens: int = 0) -> float:
        """The seconds that computing these would take; 0 if that was never measured."""
        return prompt_tokens * self._rates["prompt"].seconds + answer_tokens * self._rates["answer"].seconds

    def record_step(self, tokens: int, seconds: float) -> None:
        work = "prompt" if tokens >= _PROMPT_STEP_TOKENS else "answer"
        with self._lock:
            self._rates[work].add(tokens, seconds)
            tokens_name, seconds_name = self._rate_names[work]
            self._unsaved[tokens_name] += tokens
            self._unsaved[seconds_name] += seconds

    def record_hit(self, tier: Tier, tokens: int, seconds_saved: float) -> None:
        amounts = Savings(1, tokens, max(0, seconds_saved))._asdict()
        with self._lock:
            for name, amount in amounts.items():
                self._unsaved[f"{tier} {name}"] += amount

    def save(self) -> None:
        self._worker.submit(Priority.SPARE, self._add_to_store)

    def _add_to_store(self) -> None:
        with self._lock:
            amounts, self._unsaved = self._unsaved, defaultdict(int)
        if amounts:
            self._store.count(amounts)

    def _recall_rates(self) -> None:
        counters = self._store.counters()
        for work, rate in self._rates.items():
            tokens, seconds = (counters.get(name, 0) for name in self._rate_names[work])
            if tokens > 0:
                with self._lock:
                    rate.add(tokens, seconds)
