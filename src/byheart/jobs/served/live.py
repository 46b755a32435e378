"""Runs a task on one of a server's models for a client that waits, and keeps what the next request needs."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing

from byheart.cache.recent import RecentlyBuilt
from byheart.config.settings import Settings
from byheart.jobs.executor import LocalExecutor, Outcomes
from byheart.runtime.language import Runtime
from byheart.tasks.definition import Assembly
from byheart.tasks.sharing_worker import SharingWorker
from byheart.tasks.task import Item, Task

_MOST_FITTED = 16


class LiveExecutor(LocalExecutor):
    def __init__(
        self,
        runtime: Runtime,
        settings: Settings,
        poll: Callable[[], None],
        count_usage: Callable[[Counter[str]], None],
    ) -> None:
        """`poll` is called at least once a tick, and raises to stop."""
        super().__init__(SharingWorker(runtime, settings))
        self._poll = poll
        self._count_usage = count_usage

    def run(
        self, task: Task, items: Iterable[Item], may_start: Callable[[], bool] = lambda: True
    ) -> Outcomes:
        def polling() -> bool:
            self._poll()
            return may_start()

        with closing(super().run(task, items, polling)) as outcomes:
            for key, result in outcomes:
                self._count_usage(result.usage)
                yield key, result

    def fitted(self, name: Hashable, fit: Callable[[], Assembly]) -> Assembly:
        """What `fit` gave for an earlier request with this name, so that one row costs no training."""
        return self.worker.runtime.companion(_open_fitted).get(self.worker.settings.tenant, name, fit)

    def close(self) -> None:
        """The model belongs to the server."""


def _open_fitted(settings: Settings) -> RecentlyBuilt[Assembly]:
    return RecentlyBuilt(_MOST_FITTED)
