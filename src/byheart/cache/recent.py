"""The last few things that were costly to build, such as a search index, kept in RAM under their tenants."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from byheart.decoding.abandonment import Turns

T = TypeVar("T")


class RecentlyBuilt(Generic[T]):
    """Threads may share it. Only those that want the same thing wait for each other."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[tuple[str, Hashable], T] = OrderedDict()  # least recently used first
        self._lock, self._building = threading.Lock(), Turns(1)

    def get(self, tenant: str, name: Hashable, build: Callable[[], T]) -> T:
        with self._building.of(key := (tenant, name)):
            found = self._kept.get(key) or build()
            with self._lock:
                self._kept[key] = found
                self._kept.move_to_end(key)
                if len(self._kept) > self._most:
                    self._kept.popitem(last=False)
            return found

    def forget(self, tenant: str | None) -> None:
        """One tenant's, or all."""
        with self._lock:
            for key in [key for key in self._kept if tenant in (None, key[0])]:
                del self._kept[key]

    def close(self) -> None:
        self.forget(None)
