"""The disk as the engine sees it: loads before a request runs, and writes after."""

import time
from collections.abc import Callable
from functools import partial

from byheart.backends.protocol import Backend
from byheart.engine.loader import Arrival, Loader
from byheart.engine.saver import Saver
from byheart.engine.sequence import Sequence
from byheart.engine.staging import Resident
from byheart.engine.stepper import Stepper
from byheart.memory.disk_cache import DiskCache
from byheart.memory.ledger import Tier
from byheart.memory.pieces import PieceStore
from byheart.memory.prefixes import PrefixCache
from byheart.store.protocol import Origin

# What one request alone has used is written after this long without work, so a batch spares the disk.
QUIET_SECONDS = 1.0
_PUBLISHING_SECONDS = 1.0  # so that what was warmed is as a rule on hand for other nodes when the reply is
_SLICE_SECONDS = 0.005  # how long an idle engine waits for the disk before it looks for requests


class DiskTier:
    """Used from the engine's thread, except for `look_up`."""

    def __init__(self, backend: Backend, prefixes: PrefixCache, stepper: Stepper, cache: DiskCache) -> None:
        resident = Resident(backend, prefixes, stepper)
        pieces = PieceStore(cache.store, backend.fingerprint, backend.piece_tokens, cache.shared)
        self._loader = Loader(stepper, resident, pieces, cache.worker, cache.ledger)
        self._saver = Saver(resident, pieces, cache.worker)
        self._cache = cache
        self._ledger = cache.ledger
        self._arrivals: dict[Sequence, Arrival] = {}
        self._last_step_end = 0.0
        self._last_step_seconds = 0.0

    def look_up(self, sequence: Sequence) -> Callable[[], None]:
        """Starts the search for its prompt. The engine's thread calls the result, not `Stepper.add`."""
        return partial(self._add, self._loader.look_up(sequence))

    def retire(self, sequence: Sequence) -> int:
        """For a sequence that is out of the stepper. Says how many of its cached tokens were loaded."""
        if (arrival := self._arrivals.pop(sequence, None)) is None:
            return 0
        self._loader.remove(arrival)
        request, cached = sequence.request, sequence.cached or 0
        loaded = len(range(arrival.loaded.start, min(arrival.loaded.stop, cached)))
        if not request.store or not sequence.computed:
            return loaded

        self._record_hits(arrival, cached, loaded)
        tokens, origin = sequence.tokens[: sequence.worth_keeping], Origin(request.tenant, arrival.time)
        if request.pin or request.only_warms:
            # The next step might evict it, so steps wait. Writing is far faster than computing was.
            self._saver.write_now(tokens[: sequence.prompt_length], origin._replace(pin=request.pin))
            self._cache.wait_until_published(_PUBLISHING_SECONDS)
        if not request.only_warms:
            self._saver.note(tokens, cached, origin)
        return loaded

    def after_step(self, tokens: int, seconds: float) -> None:
        self._ledger.record_step(tokens, seconds)
        self._last_step_end, self._last_step_seconds = time.monotonic(), seconds
        self._saver.write_shared(deadline=self._last_step_end)

    def before_step(self) -> None:
        """Loads get as much time as steps do, or a busy engine would load no faster than it computes."""
        self._loader.advance(time.monotonic() + max(self._last_step_seconds, _SLICE_SECONDS))

    def while_idle(self) -> float | None:
        """Does a little work. Says how long until there is more, or None if only a request brings any."""
        now, self._last_step_seconds = time.monotonic(), 0.0
        if self._loader.is_busy:
            return 0
        if self._saver.has_shared:
            self._saver.write_shared(now + _SLICE_SECONDS)
            return 0
        if not self._saver.has_tails:
            return None
        if (wait := self._last_step_end + QUIET_SECONDS - now) > 0:
            return wait
        self._saver.write_tails(now + _SLICE_SECONDS)
        return 0

    def flush(self) -> None:
        self._saver.write_shared(None)
        self._saver.write_tails(None)

    def _record_hits(self, arrival: Arrival, cached: int, loaded: int) -> None:
        end = arrival.loaded.start + loaded
        fetched = 0 if arrival.shared_from is None else max(0, end - arrival.shared_from)
        tiers: dict[Tier, int] = {"ram": cached - loaded, "disk": loaded - fetched, "shared": fetched}
        for tier, tokens in tiers.items():
            if tokens:
                loading = 0 if tier == "ram" else arrival.load_seconds * tokens / loaded
                self._ledger.record_hit(tier, tokens, self._ledger.cost(tokens) - loading)
        self._ledger.save()

    def _add(self, arrival: Arrival) -> None:
        self._arrivals[arrival.sequence] = arrival
        self._loader.add(arrival)
