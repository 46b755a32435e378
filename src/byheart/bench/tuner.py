"""The search behind `byheart tune`: one setting at a time, its candidates in turns, against the clock."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from random import Random
from statistics import median
from typing import NamedTuple

from byheart.backends.native.backend import NativeBackend
from byheart.backends.native.opening import open_backend
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.tuning import Tuning, is_open
from byheart.backends.protocol import Backend, Chunk
from byheart.config import host
from byheart.config.settings import Settings

STEP_TOKENS = (64, 128, 256, 512)
TILE_TOKENS = (16, 32, 48, 64)
_LEAST_TURNS, _MOST_TURNS = 3, 9
_LEAST_GAIN = 1.03  # less than this is noise, and the default stays
_DECODED_TOKENS = 6


class SearchResult(NamedTuple):
    name: str
    default: int | None
    speeds: dict[int | None, float]  # against the default's; empty where the time did not allow a comparison
    best: int | None


def compare(
    name: str,
    default: int | None,
    others: Sequence[int],
    trial: Callable[[int | None], float],
    deadline: float,
) -> SearchResult:
    """`trial` gives a candidate's cost. A machine's speed drifts, so only costs of one turn are compared."""
    candidates = [default, *(other for other in others if other != default)]
    turns: list[dict[int | None, float]] = []
    longest = 0.0
    while len(turns) < _MOST_TURNS:
        costs = {}
        for candidate in candidates[:: -1 if len(turns) % 2 else 1]:
            if (start := time.monotonic()) + longest > deadline:
                break
            costs[candidate] = trial(candidate)
            longest = max(longest, time.monotonic() - start)
        if len(costs) < len(candidates):
            break
        turns.append(costs)
    if len(turns) < 2:
        return SearchResult(name, default, {}, default)
    ratios = {each: sorted(costs[default] / costs[each] for costs in turns) for each in candidates}
    speeds = {each: median(ratios[each]) for each in candidates}
    # A winner is ahead in three turns of four, or in all of fewer.
    winners = [
        each for each in candidates if speeds[each] > _LEAST_GAIN and ratios[each][len(turns) // 4] > 1
    ]
    return SearchResult(name, default, speeds, max(winners, key=speeds.__getitem__, default=default))


class Tuner:
    def __init__(self, model: PackedModel, settings: Settings) -> None:
        self.tuning = Tuning()
        self._model, self._settings = model, settings
        self._rng = Random(0)

    def search(self, seconds: float) -> Iterator[SearchResult]:
        """Settings that the user gave are left alone."""
        deadline = time.monotonic() + seconds
        backend = self._load()
        self._time(backend, 16, 16)  # reads the weights from disk, if need be
        token_seconds = self._time(backend, 32, 32) / 32
        del backend
        stages = {"threads": self._threads, "tile_tokens": self._tiles, "step_tokens": self._steps}
        names = [name for name in stages if is_open(name, self._settings)]
        for index, name in enumerate(names):
            # The last stage has the longest trials.
            share = (deadline - time.monotonic()) / (1 if name == names[-1] else len(names) - index + 1)
            finding = stages[name](time.monotonic() + share, share / _LEAST_TURNS / token_seconds)
            if finding.best != finding.default:
                self.tuning = self.tuning.model_copy(update={name: finding.best})
            yield finding

    def _threads(self, deadline: float, turn_tokens: float) -> SearchResult:
        """Prompts want every core, and decode only enough of them to keep the memory busy."""
        cores = host.default_threads()
        counts = sorted({max(1, cores // 2), max(1, cores * 3 // 4), cores, host.most_threads()})
        tokens = 32 if turn_tokens < 1024 else 128

        def trial(threads: int | None) -> float:
            backend = self._load(threads=threads)
            self._time(backend, tokens, tokens)  # a new backend pays for the first touch of its memory
            return math.sqrt(self._time(backend, tokens, tokens) * self._time(backend, _DECODED_TOKENS, 1))

        return compare("threads", cores, counts, trial, deadline)

    def _tiles(self, deadline: float, turn_tokens: float) -> SearchResult:
        backend = self._load()
        tokens = 64 if turn_tokens < 192 * (len(TILE_TOKENS) + 1) else 192  # whole tiles of every size

        def trial(tile_tokens: int | None) -> float:
            backend.set_tile_tokens(tile_tokens)
            return self._time(backend, tokens, tokens)

        self._time(backend, tokens, tokens)
        return compare("tile_tokens", None, TILE_TOKENS, trial, deadline)

    def _steps(self, deadline: float, turn_tokens: float) -> SearchResult:
        """Every candidate reads a prompt of the same length, as long a one as there is time for."""
        backend, default = self._load(), self._settings.step_tokens
        has_time = turn_tokens >= STEP_TOKENS[-1] * len(STEP_TOKENS)
        tokens = min(STEP_TOKENS[-1] if has_time else default, backend.context)
        budgets = [budget for budget in STEP_TOKENS if tokens >= budget >= (0 if has_time else default // 2)]
        self._time(backend, tokens, tokens)
        return compare(
            "step_tokens", default, budgets, lambda budget: self._time(backend, tokens, budget or 1), deadline
        )

    def _load(self, **changes: int | None) -> NativeBackend:
        context = min(STEP_TOKENS[-1], self._model.shape.trained_context)
        settings = self.tuning.applied_to(self._settings).model_copy(update={"ctx_size": context, **changes})
        return open_backend(self._model, settings)

    def _time(self, backend: Backend, tokens: int, step_tokens: int) -> float:
        prompt = self._rng.choices(range(backend.vocabulary), k=min(tokens, backend.context))
        handle = backend.create()
        backend.reserve(handle, len(prompt))
        start = time.perf_counter()
        for first in range(0, len(prompt), step_tokens):
            backend.forward([Chunk(handle, prompt[first : first + step_tokens], int(step_tokens == 1))])
        seconds = time.perf_counter() - start
        backend.release(handle)
        return seconds
