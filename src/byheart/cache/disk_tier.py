"""The disk as the engine sees it: loads before a request runs, and writes after."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from byheart.backends.protocol import Backend
from byheart.cache.disk_cache import DiskCache
from byheart.cache.ledger import Tier
from byheart.cache.loader import Arrival, Loader
from byheart.cache.pieces import PieceStore
from byheart.cache.prefixes import PrefixCache
from byheart.cache.saver import Saver
from byheart.cache.staging import Resident
from byheart.decoding.sequence import Sequence
from byheart.engine.stepper import Stepper
from byheart.errors import ByheartError
from byheart.store.protocol import Origin, cleared_meanwhile

# What one request alone has used is written after this long without work, so a batch spares the disk.
QUIET_SECONDS = 1.0
_PUBLISHING_SECONDS = 1.0  # so that what was warmed is as a rule on hand for other nodes when the reply is
_SLICE_SECONDS = 0.005  # how long an idle engine waits for the disk before it looks for requests
_LOOK_SECONDS = 1.0  # between two looks at whether the cache was cleared; each request also takes one

# Drops what some part keeps in RAM of one tenant's requests or, for None, of all.
Forget = Callable[[str | None], None]


class Retired(NamedTuple):
    disk_tokens: int = 0  # those of its cached tokens that were loaded
    fault: ByheartError | None = None  # why a durable request's prompt is not on the disk


class DiskTier:
    """Used from the engine's thread, except for `look_up`."""

    def __init__(
        self,
        backend: Backend,
        prefixes: PrefixCache,
        stepper: Stepper,
        cache: DiskCache,
        others: Iterable[Forget] = (),
    ) -> None:
        """When the cache is cleared, it forgets the prefixes in RAM, and has `others` forget too."""
        resident = Resident(backend, prefixes, stepper)
        pieces = PieceStore(cache.store, backend.fingerprint, backend.piece_tokens, cache.shared)
        self._loader = Loader(stepper, resident, pieces, cache.worker, cache.ledger)
        self._saver = Saver(resident, pieces, cache.worker)
        self._cache = cache
        self._ledger = cache.ledger
        self._clearings = cache.clearings
        self._forgetting = (prefixes.forget, self._saver.forget, *others)
        self._next_look = 0.0
        self._arrivals: dict[Sequence, Arrival] = {}
        self._last_step_end = 0.0
        self._last_step_seconds = 0.0

    def look_up(self, sequence: Sequence) -> Callable[[], None]:
        """Starts the search for its prompt. The engine's thread calls the result, not `Stepper.add`."""
        self._clearings.look()
        return partial(self._add, self._loader.look_up(sequence))

    def retire(self, sequence: Sequence) -> Retired:
        """For a sequence that is out of the stepper."""
        if (arrival := self._arrivals.pop(sequence, None)) is None:
            return Retired()
        self._loader.remove(arrival)
        request, cached = sequence.request, sequence.cached or 0
        loaded = len(range(arrival.loaded.start, min(arrival.loaded.stop, cached)))
        if self._clearings.came_after(request.tenant, arrival.time):
            self._forget(request.tenant)  # again, since this one has just left its tokens in RAM
            return Retired(loaded, cleared_meanwhile() if request.durable else None)
        if not request.store or not sequence.computed:
            return Retired(loaded)

        self._record_hits(arrival, cached, loaded)
        tokens, origin = sequence.tokens[: sequence.worth_keeping], Origin(request.tenant, arrival.time)
        fault = None
        if request.pin or request.only_warms:
            pin = request.pin and len(tokens) >= sequence.prompt_length  # or else it was cancelled
            # The next step might evict it, so steps wait. Writing is far faster than computing was.
            fault = self._saver.write_now(tokens[: sequence.prompt_length], origin._replace(pin=pin))
            self._cache.wait_until_published(_PUBLISHING_SECONDS)
        if not request.only_warms:
            self._saver.note(tokens, cached, origin)
        return Retired(loaded, fault if request.durable else None)

    def after_step(self, tokens: int, seconds: float) -> None:
        self._ledger.record_step(tokens, seconds)
        self._last_step_end, self._last_step_seconds = time.monotonic(), seconds
        self._saver.write_shared(deadline=self._last_step_end)

    def before_step(self) -> None:
        """Loads get as much time as steps do, or a busy engine would load no faster than it computes."""
        now = time.monotonic()
        self._loader.advance(now + max(self._last_step_seconds, _SLICE_SECONDS))
        for tenant in self._clearings.news():  # after the loader, so that no request it let in finds any
            self._forget(tenant)
        if now >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._clearings.look()

    def while_idle(self) -> float:
        """Does a little work. Says how long until there is more."""
        now, self._last_step_seconds = time.monotonic(), 0.0
        if self._loader.is_busy:
            return 0
        if self._saver.has_shared:
            self._saver.write_shared(now + _SLICE_SECONDS)
            return 0
        if not self._saver.has_tails:
            return _LOOK_SECONDS
        if (wait := self._last_step_end + QUIET_SECONDS - now) > 0:
            return min(wait, _LOOK_SECONDS)
        self._saver.write_tails(now + _SLICE_SECONDS)
        return 0

    def flush(self) -> None:
        self._saver.write_shared(None)
        self._saver.write_tails(None)

    def _forget(self, tenant: str | None) -> None:
        for forget in self._forgetting:
            forget(tenant)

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
