"""Runs a task on one of a server's models for a client that waits, and keeps what the next request needs."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing
from typing import Any, NamedTuple, TypeVar, cast

from byheart.config.groups import PassageSettings
from byheart.config.settings import Settings
from byheart.jobs.executor import LocalExecutor, Outcomes
from byheart.jobs.fitted import FittedTasks
from byheart.runtime.language import Runtime
from byheart.tasks.definition import Assembly
from byheart.tasks.task import Item, Task
from byheart.tasks.worker import Worker

T = TypeVar("T")


class LiveExecutor(LocalExecutor):
    def __init__(
        self,
        runtime: Runtime,
        settings: Settings,
        poll: Callable[[], None],
        count_usage: Callable[[Counter[str]], None],
    ) -> None:
        """`poll` is called at least once a tick, and raises to stop."""
        super().__init__(_LiveWorker(runtime, settings))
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

    def fitted(self, name: object, fit: Callable[[], Assembly]) -> Assembly:
        """What `fit` gave for an earlier request with this name, so that one row costs no training."""
        return self.worker.runtime.companion(_open_fitted).get(name, fit, self.worker.settings.tenant)

    def close(self) -> None:
        """The model belongs to the server."""


class _LiveWorker(Worker):
    def shared(self, make: Callable[[Settings], AbstractContextManager[T]]) -> T:
        """With all requests, as hundreds of runs may be under way, each of one row."""
        chosen = tuple(self.settings.model_dump(include=set(PassageSettings.model_fields)).items())
        opened: Any = self.runtime.companion(_Opener(make, chosen))
        return cast(T, opened.for_request(self.settings.tenant, store=True))


class _Opener(NamedTuple):
    """Opens an encoder or a retriever. Tasks that name the same models have equal ones."""

    make: Callable[[Settings], Any]
    chosen: tuple[tuple[str, Any], ...]  # settings

    def __call__(self, settings: Settings) -> Any:
        return self.make(settings.model_copy(update=dict(self.chosen)))


def _open_fitted(settings: Settings) -> FittedTasks:
    return FittedTasks()
