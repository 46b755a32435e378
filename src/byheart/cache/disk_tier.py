"""Prefixes on the disk. The engine calls this between steps, to load them and to save them."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from byheart.backends.protocol import Backend, Handle, Snapshotting
from byheart.cache.awaited import AwaitedWrites, Written
from byheart.cache.disk_cache import DiskCache
from byheart.cache.ledger import Tier
from byheart.cache.loader import PendingLoad, PrefixLoader
from byheart.cache.pieces import PieceStore
from byheart.cache.prefixes import PrefixCache
from byheart.cache.saver import PrefixSaver
from byheart.cache.staging import RamTier
from byheart.decoding.sequence import Sequence
from byheart.errors import ByheartError
from byheart.store.protocol import Origin, cleared_meanwhile

# What one request alone has used is written after this long without work, so a batch spares the disk.
QUIET_SECONDS = 1.0
_SLICE_SECONDS = 0.005  # how long an idle engine waits for the disk before it looks for requests
_LOOK_SECONDS = 1.0  # between two looks at whether the cache was cleared; each request also takes one

# Drops what some part keeps in RAM of one tenant's requests or, for None, of all.
Forget = Callable[[str | None], None]


class Retired(NamedTuple):
    disk_tokens: int = 0  # those of its cached tokens that were loaded
    fault: ByheartError | None = None  # why a durable request's prompt is not on the disk
    is_awaited: bool = False  # its reply must wait until `write_awaited` gives it


class DiskTier:
    """Used from the engine's thread, except for `look_up`."""

    def __init__(
        self,
        backend: Backend,
        prefixes: PrefixCache,
        running: Mapping[Sequence, Handle],
        cache: DiskCache,
        others: Iterable[Forget] = (),
        snapshots: Snapshotting | None = None,
    ) -> None:
        """`running` is the scheduler's. Clearing the cache empties `prefixes`, and calls `others`."""
        ram = RamTier(backend, prefixes, running, snapshots)
        shared = cache.tiered.shared if cache.tiered else None
        with_window = backend.piece_bytes if backend.window else 0
        pieces = PieceStore(
            cache.store,
            backend.fingerprint,
            backend.piece_tokens,
            shared,
            backend.snapshot_tokens,
            with_window,
        )
        self._loader = PrefixLoader(ram, pieces, cache.worker, cache.ledger)
        self._saver = PrefixSaver(ram, pieces, cache.worker)
        self.awaited = AwaitedWrites(ram, self._saver, cache)
        self._ledger = cache.ledger
        self._clear_watcher = cache.clear_watcher
        self._forgetting = (prefixes.forget, self._saver.forget, *others)
        self._next_look = 0.0
        self._last_step_end = 0.0
        self._last_step_seconds = 0.0

    def look_up(self, sequence: Sequence) -> Callable[[], None]:
        """Starts the search for its prompt. The engine's thread calls the result, to queue its load."""
        self._clear_watcher.look()
        return partial(self._loader.add, self._loader.look_up(sequence))

    def retire(self, sequence: Sequence) -> Retired:
        """For a sequence that has ended or was cancelled, and no longer runs."""
        if (load := self._loader.remove(sequence)) is None:
            return Retired()
        request, cached = sequence.request, sequence.cached or 0
        loaded = len(range(load.loaded.start, min(load.loaded.stop, cached)))
        if self._clear_watcher.came_after(request.tenant, load.time):
            self._forget(request.tenant)  # again, since this one has just left its tokens in RAM
            return Retired(loaded, cleared_meanwhile() if request.durable else None)
        if not request.store or not sequence.computed:
            return Retired(loaded)

        self._record_hits(load, cached, loaded)
        tokens, origin = sequence.tokens[: sequence.worth_keeping], Origin(request.tenant, load.time)
        if is_awaited := request.pin or request.only_warms:
            pin = request.pin and len(tokens) >= sequence.prompt_length  # or else it was cancelled
            self.awaited.add(sequence, origin._replace(pin=pin))
        if not request.only_warms:
            self._saver.enqueue(tokens, cached, origin)
        return Retired(loaded, is_awaited=is_awaited)

    def write_awaited(self, *, between_steps: bool) -> list[Written]:
        """Does a little of it, and gives the requests whose prompts are now written."""
        self.awaited.advance(time.monotonic() + (0 if between_steps else _SLICE_SECONDS))
        return self.awaited.take_written()

    def after_step(self, tokens: int, seconds: float) -> None:
        self._ledger.record_step(tokens, seconds)
        self._last_step_end, self._last_step_seconds = time.monotonic(), seconds
        if self._saver.shared and not self.awaited:
            self._saver.write(self._saver.shared, self._last_step_end)

    def before_step(self) -> list[Sequence]:
        """Gives the sequences that have nothing more to load, and may now be scheduled."""
        now = time.monotonic()
        # Loads get as much time as steps do, or a busy engine would load no faster than it computes.
        ready = self._loader.advance(now + max(self._last_step_seconds, _SLICE_SECONDS))
        # After loading, so that no ready sequence reuses cleared KV.
        for tenant in self._clear_watcher.news():
            self._forget(tenant)
        if now >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._clear_watcher.look()
        return ready

    def while_idle(self) -> float:
        """Does a little work. Says how long until there is more."""
        now, self._last_step_seconds = time.monotonic(), 0.0
        if self._loader.is_busy or self.awaited:
            return 0
        if self._saver.shared:
            self._saver.write(self._saver.shared, now + _SLICE_SECONDS)
            return 0
        if not self._saver.tails:
            return _LOOK_SECONDS
        if (wait := self._last_step_end + QUIET_SECONDS - now) > 0:
            return min(wait, _LOOK_SECONDS)
        self._saver.write(self._saver.tails, now + _SLICE_SECONDS)
        return 0

    def flush(self) -> None:
        self.awaited.advance(None)
        self._saver.write(self._saver.shared, None)
        self._saver.write(self._saver.tails, None)

    def _forget(self, tenant: str | None) -> None:
        for forget in self._forgetting:
            forget(tenant)

    def _record_hits(self, load: PendingLoad, cached: int, loaded: int) -> None:
        end = load.loaded.start + loaded
        fetched = 0 if load.shared_from is None else max(0, end - load.shared_from)
        tiers: dict[Tier, int] = {"ram": cached - loaded, "disk": loaded - fetched, "shared": fetched}
        for tier, tokens in tiers.items():
            if tokens:
                loading = 0 if tier == "ram" else load.load_seconds * tokens / loaded
                self._ledger.record_hit(tier, tokens, self._ledger.cost(tokens) - loading)
        self._ledger.save()
