"""Which replica probably holds a request's prefix. It goes by text, so the endpoint needs no tokenizer.

A wrong guess costs only time.
"""

import json
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from blake3 import blake3
from pydantic_core import from_json

R = TypeVar("R", bound=Hashable)

# The fields that become the prompt on any route, in about the order in which they do.
_PROMPT_FIELDS = (
    "session",
    "tools",
    "instructions",
    "system",
    "labels",
    "state",
    "messages",
    "prompt",
    "input",
    "text",
    "input_extra",
    "input_prefix",
)
_BLOCK_BYTES = 128  # about one piece of KV
_MOST_BLOCKS = 1024
_HASHES_PER_REPLICA = 16_384
_MOST_HASHES = 2**20
_WORTHWHILE_SHARE = 0.25  # or one short system message would draw every document to the same replica
# A replica is overloaded with this many times the requests of the least busy one, and this many more.
_OVERLOAD_RATIO, _OVERLOAD_MARGIN = 1.5, 4


def prefix_hashes(tenant: str, body: bytes) -> tuple[bytes, ...]:
    """For each block of the request's prompt, a hash of all the text up to its end."""
    try:
        fields = from_json(body)
    except ValueError:  # the replica will say what is wrong
        return ()
    if not isinstance(fields, dict):
        return ()
    parts = [part for name in _PROMPT_FIELDS if (part := fields.get(name)) is not None]
    text = json.dumps(parts, sort_keys=True, ensure_ascii=False).encode() if parts else b""
    hasher = blake3(json.dumps(tenant).encode())
    starts = range(0, len(text), _BLOCK_BYTES)[:_MOST_BLOCKS]
    return tuple(hasher.update(text[start : start + _BLOCK_BYTES]).digest(8) for start in starts)


class Affinity(Generic[R]):
    def __init__(self) -> None:
        self._holders: OrderedDict[bytes, set[R]] = OrderedDict()  # least recently used first
        self._turns: dict[R, int] = {}  # when each replica was last given a new prefix
        self._turn = 0

    def assign(self, hashes: Sequence[bytes], loads: Mapping[R, int]) -> R:
        """`loads` has the requests under way on each replica that may be chosen."""
        limit = min(loads.values()) * _OVERLOAD_RATIO + _OVERLOAD_MARGIN
        able = {replica for replica, load in loads.items() if load < limit}
        holders = self._best_holders(hashes, able)
        chosen = min(holders or able, key=lambda replica: (loads[replica], self._turns.get(replica, 0)))
        if hashes and not holders:
            self._turn += 1
            self._turns[chosen] = self._turn
        self._remember(hashes, chosen, min(_MOST_HASHES, _HASHES_PER_REPLICA * len(loads)))
        return chosen

    def _best_holders(self, hashes: Sequence[bytes], able: set[R]) -> set[R]:
        for prefix in reversed(hashes[int(len(hashes) * _WORTHWHILE_SHARE) :]):
            if holders := able.intersection(self._holders.get(prefix, ())):
                return holders
        return set()

    def _remember(self, hashes: Sequence[bytes], replica: R, room: int) -> None:
        for prefix in reversed(hashes):  # so that a prefix is forgotten from its end, as a replica forgets it
            self._holders.setdefault(prefix, set()).add(replica)
            self._holders.move_to_end(prefix)
        while len(self._holders) > room:
            self._holders.popitem(last=False)
