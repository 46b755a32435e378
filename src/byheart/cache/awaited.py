"""Prompts that were warmed or pinned. Their replies wait for the disk, while other answers go on.

Those answers' steps may evict a prompt before all of it is written. It is then read again, and the second
time no step runs until it is on the disk.
"""

from collections import deque
from typing import NamedTuple
from weakref import WeakSet

from byheart.cache.disk_cache import DiskCache
from byheart.cache.saver import PrefixSaver
from byheart.cache.staging import KvTransfer, RamTier, Steps
from byheart.decoding.sequence import Sequence
from byheart.errors import ByheartError
from byheart.store.protocol import Origin, cleared_meanwhile

_PUBLISHING_SECONDS = 1.0  # the longest that a warming reply waits until other nodes can load its prompt


class Written(NamedTuple):
    sequence: Sequence
    fault: ByheartError | None = None  # why a durable request's prompt is not on the disk
    must_repeat: bool = False


class AwaitedWrites:
    """One at a time, in order. Used from the engine's thread."""

    def __init__(self, ram: RamTier, saver: PrefixSaver, cache: DiskCache) -> None:
        self._ram, self._saver, self._cache = ram, saver, cache
        self._queue: deque[Steps] = deque()
        self._current: KvTransfer | None = None
        self._written: list[Written] = []
        self._repeated: WeakSet[Sequence] = WeakSet()

    def __bool__(self) -> bool:
        return bool(self._queue or self._written)

    def add(self, sequence: Sequence, origin: Origin) -> None:
        """For a sequence that has just ended."""
        self._queue.append(self._write(sequence, origin, self._in_ram(sequence)))
        if sequence in self._repeated or not sequence.request.only_warms:  # an answer cannot be repeated
            self.advance(None)

    def advance(self, deadline: float | None) -> None:
        while self._queue:
            self._current = self._current or KvTransfer(self._queue[0])
            if not self._current.advance(deadline):
                return
            self._queue.popleft()
            self._current = None

    def take_written(self) -> list[Written]:
        written, self._written = self._written, []
        return written

    def _write(self, sequence: Sequence, origin: Origin, in_ram: int) -> Steps:
        request = sequence.request
        prompt = sequence.tokens[: min(sequence.computed, sequence.prompt_length)]
        fault = yield from self._saver.write_and_confirm(prompt, origin)
        if self._cache.clear_watcher.came_after(origin.tenant, origin.time):
            fault = cleared_meanwhile()
        elif (request.durable or request.pin) and self._in_ram(sequence) < in_ram:
            self._repeated.add(sequence)
            self._written.append(Written(sequence, must_repeat=True))
            return
        yield self._cache.publishing(_PUBLISHING_SECONDS)
        self._written.append(Written(sequence, fault if request.durable else None))

    def _in_ram(self, sequence: Sequence) -> int:
        return self._ram.length(sequence.request.tenant, sequence.tokens[: sequence.prompt_length])
