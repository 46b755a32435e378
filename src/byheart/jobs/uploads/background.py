"""Runs a task on one of a server's models, in the time and the memory that live requests leave."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import closing, suppress
from typing import NamedTuple

from byheart.config.settings import Settings
from byheart.jobs.executor import TICK_SECONDS, Outcomes
from byheart.jobs.request_task import executor_for
from byheart.runtime.pool import ServedModel
from byheart.runtime.registry import ModelRegistry
from byheart.tasks.task import Item, Task

_CALM_SECONDS = 10.0  # with no live request, before a model that one pushed out is loaded again


class LiveServer(NamedTuple):
    """All that background work knows of the server."""

    models: ModelRegistry
    has_live_requests: Callable[[], bool]
    count_usage: Callable[[str, Counter[str]], None]  # a row's tokens, under its model's name


class _Evicted(Exception):
    """A live request's model needs the memory."""


class BackgroundExecutor:
    # A batch carries on in any server that has its model, whatever that server's settings and version.
    identity = "background"

    def __init__(
        self, server: LiveServer, model: ServedModel | None, settings: Settings, poll: Callable[[], None]
    ) -> None:
        """Work that only has to end needs no `model`. `poll` is called every tick, and raises to stop."""
        self._server = server
        self._model = model
        self._settings = settings
        self._poll = poll

    def run(self, task: Task, items: Iterable[Item]) -> Outcomes:
        """Items that are dropped to make way for another model are begun again afterwards."""
        model = self._model
        assert model is not None
        unread, begun = iter(items), dict[bytes, Item]()

        def unfinished() -> Iterator[Item]:
            yield from list(begun.values())
            for item in unread:
                begun[item.key] = item
                yield item

        while True:
            with suppress(_Evicted), closing(self._run_on(model, task, unfinished())) as outcomes:
                for key, result in outcomes:
                    del begun[key]
                    self._server.count_usage(model.name, result.usage)
                    yield key, result
                return
            self._wait_for_calm()

    def close(self) -> None:
        """The model belongs to the server."""

    def _run_on(self, model: ServedModel, task: Task, items: Iterator[Item]) -> Outcomes:
        models = self._server.models
        has_one_engine = [each.info.kind for each in models.served] == ["language"]

        def may_start() -> bool:
            self._poll()
            if models.is_unloading(model):
                raise _Evicted
            # An engine puts its own live requests first, but knows nothing of other models'.
            return has_one_engine or not self._server.has_live_requests()

        while not may_start():
            time.sleep(TICK_SECONDS)
        with models.lease(model) as loading:
            while not wait([loading], TICK_SECONDS).done:
                self._poll()
            executor = executor_for(loading.result(), self._settings, background=True)
            yield from executor.run(task, items, may_start)

    def _wait_for_calm(self) -> None:
        calm_since = time.monotonic()
        while time.monotonic() - calm_since < _CALM_SECONDS:
            time.sleep(TICK_SECONDS)
            self._poll()
            if self._server.has_live_requests():
                calm_since = time.monotonic()
