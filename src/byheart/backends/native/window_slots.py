"""Which slot holds the window layers' part of which block, and which gives way when all are taken."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Set

_KEPT_PER_PASSED = 3  # so a long prompt pushes out little that is of known use, and is never left no room


class WindowSlots:
    """It touches no tensors. A block and its copies share a slot until one of them is written.

    Slots are `kept` while a later sequence is likely to go on from them, and `passed` otherwise.
    `spared` are the blocks that running sequences attend to.
    """

    def __init__(self, planned: int, total: int, most_passed: int, place: Callable[[int, int], None]) -> None:
        """Slots past the planned ones serve only a step that would otherwise fail."""
        self.of: dict[int, int] = {}  # by block
        self._planned, self._most_passed, self._place = planned, most_passed, place
        self._blocks: dict[int, set[int]] = {}  # by slot
        # A stack, so that memory is touched only as far as it has ever been needed.
        self._free = list(reversed(range(total)))
        self._kept: OrderedDict[int, None] = OrderedDict()  # least recently used first
        self._passed: OrderedDict[int, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._blocks)

    def make_room(self, spared: Set[int]) -> bool:
        """For one more slot within the plan."""
        if len(self) < self._planned:
            return True
        is_crowded = len(self._passed) * _KEPT_PER_PASSED > len(self._kept)
        first, second = (self._passed, self._kept) if is_crowded else (self._kept, self._passed)
        return self._evict(first, spared) or self._evict(second, spared)

    def take(self, block: int) -> int:
        """A new slot for the block alone."""
        self.forget(block)
        assert self._free, "a step is far wider than step_tokens"
        slot = self._free.pop()
        self._blocks[slot], self._kept[slot] = set(), None
        self._give(block, slot)
        return slot

    def is_own(self, block: int) -> bool:
        return block in self.of and len(self._blocks[self.of[block]]) == 1

    def share(self, source: int, target: int) -> None:
        if source in self.of and target not in self.of:
            self._give(target, self.of[source])

    def forget(self, block: int) -> None:
        if (slot := self.of.pop(block, None)) is None:
            return
        self._blocks[slot].remove(block)
        if not self._blocks[slot]:
            del self._blocks[slot], (self._kept if slot in self._kept else self._passed)[slot]
            self._free.append(slot)

    def keep(self, blocks: Iterable[int]) -> None:
        self._move(blocks, self._kept)

    def pass_by(self, blocks: Iterable[int], spared: Set[int]) -> None:
        self._move(blocks, self._passed)
        while len(self._passed) > self._most_passed and self._evict(self._passed, spared):
            pass

    def _give(self, block: int, slot: int) -> None:
        self.of[block] = slot
        self._blocks[slot].add(block)
        self._place(block, slot)

    def _move(self, blocks: Iterable[int], queue: OrderedDict[int, None]) -> None:
        for slot in (self.of[block] for block in blocks if block in self.of):
            del (self._kept if slot in self._kept else self._passed)[slot]
            queue[slot] = None

    def _evict(self, queue: OrderedDict[int, None], spared: Set[int]) -> bool:
        holders = next((self._blocks[slot] for slot in queue if spared.isdisjoint(self._blocks[slot])), set())
        found = bool(holders)
        for block in list(holders):
            self.forget(block)
        return found
