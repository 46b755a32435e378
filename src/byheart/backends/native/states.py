"""Recurrent states: which slot of memory holds which, and which gives way when all slots are taken.

A sequence's own state moves on in place. A snapshot never changes, and any sequence that starts with
its tokens can go on from it, so a fork copies nothing.
"""

from array import array
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count

from blake3 import blake3

from byheart.backends.budget import BLOCK_TOKENS

_LEAST_YOUNG = 24  # the snapshots of a prompt of a thousand tokens


@dataclass(eq=False)
class State:
    slot: int
    length: int  # the tokens that it has read
    lineage: int
    worth: int  # about how many tokens it saves, if it is used
    used: int = 0
    is_freed: bool = False  # its slot may now be another's
    name: tuple[bytes, bytes] | None = None  # only a snapshot has one


@dataclass(eq=False)
class History:
    """A sequence's tokens. Its lineage is that of the sequence it was forked from, so none spans tenants."""

    lineage: int
    tokens: "array[int]" = field(default_factory=lambda: array("i"))
    _digests: list[bytes] = field(default_factory=list)  # of all that comes before each block

    def fork(self, length: int) -> "History":
        return History(self.lineage, self.tokens[:length], self._digests[: length // BLOCK_TOKENS + 1])

    def truncate(self, length: int) -> None:
        del self.tokens[length:], self._digests[length // BLOCK_TOKENS + 1 :]

    def name(self, length: int) -> tuple[bytes, bytes]:
        """Of its first tokens: a digest of those before their last block, and the ones in that block."""
        block, digests = (length - 1) // BLOCK_TOKENS, self._digests
        while len(digests) <= block:
            before = self.name(len(digests) * BLOCK_TOKENS) if digests else (b"%d" % self.lineage,)
            digests.append(blake3(b"".join(before)).digest())
        return digests[block], self.tokens[block * BLOCK_TOKENS : length].tobytes()


class StateSlots:
    """It touches no tensors."""

    def __init__(self, slots: range) -> None:
        # A stack, so that memory is touched only as far as it has ever been needed.
        self._free = list(reversed(slots))
        self._taken: OrderedDict[State, None] = OrderedDict()  # least recently used first
        self._snapshots: dict[bytes, dict[bytes, State]] = {}  # by the two parts of their names
        self._clock = count(1)

    def take(self, history: History, length: int, worth: int, spared: Collection[State]) -> State | None:
        """A state to be written, in a free slot or in that of the least useful state that is not spared."""
        if not self._free and (victim := self._least_useful(spared)):
            self.free(victim)
        if not self._free:
            return None
        state = State(self._free.pop(), length, history.lineage, worth)
        self._taken[state] = None
        self.renew(state)
        return state

    def renew(self, state: State) -> None:
        state.used = next(self._clock)
        self._taken.move_to_end(state)

    def publish(self, history: History, state: State) -> State:
        """Makes it a snapshot, unless there is one of the same tokens. Gives the snapshot."""
        digest, tokens = name = history.name(state.length)
        snapshot = self._snapshots.setdefault(digest, {}).setdefault(tokens, state)
        snapshot.name = name
        return snapshot

    def find(self, history: History, length: int) -> State | None:
        digest, tokens = history.name(length)
        return self._snapshots.get(digest, {}).get(tokens)

    def latest(self, history: History, length: int) -> State | None:
        """The snapshot that has read the most of the first `length` tokens, and no others."""
        while length:
            digest, tokens = history.name(length)
            in_block = self._snapshots.get(digest, {})
            if found := [read for read in in_block if tokens.startswith(read)]:
                return in_block[max(found, key=len)]
            length = (length - 1) // BLOCK_TOKENS * BLOCK_TOKENS
        return None

    def free(self, state: State) -> None:
        if state.is_freed:
            return
        self._free.append(state.slot)
        state.is_freed = True
        del self._taken[state]
        if state.name:
            digest, tokens = state.name
            del self._snapshots[digest][tokens]
            if not self._snapshots[digest]:
                del self._snapshots[digest]

    def forget(self, lineage: int) -> None:
        for state in [state for state in self._taken if state.lineage == lineage]:
            self.free(state)

    def _least_useful(self, spared: Collection[State]) -> State | None:
        """The younger half stays whole. The older is thinned out: the longer ago, the wider the gaps."""
        states, now = [state for state in self._taken if state not in spared], next(self._clock)
        older = states[: -max(len(states) // 2, _LEAST_YOUNG)] or states
        return min(older, key=lambda state: state.worth / (now - state.used), default=None)
