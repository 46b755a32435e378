"""The last stored tasks that were run, with what they learnt, so that a call for one row trains nothing."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from byheart.decoding.abandonment import Turns
from byheart.tasks.definition import Assembly

_MOST_FITTED = 16


class FittedTasks:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, object], Assembly] = OrderedDict()  # by tenant; the oldest first
        self._lock, self._fitting = threading.Lock(), Turns(1)

    def get(self, name: object, fit: Callable[[], Assembly], tenant: str = "") -> Assembly:
        with self._fitting.of(key := (tenant, name)):
            found = self._kept.get(key) or fit()
            with self._lock:
                self._kept[key] = found
                self._kept.move_to_end(key)
                if len(self._kept) > _MOST_FITTED:
                    self._kept.popitem(last=False)
            return found

    def forget(self, tenant: str | None) -> None:
        with self._lock:
            self._kept = OrderedDict(each for each in self._kept.items() if tenant not in (None, each[0][0]))

    def close(self) -> None:
        self.forget(None)
