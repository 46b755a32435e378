"""What turns questions into results."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Self

from byheart.config.settings import Settings
from byheart.decoding.abandonment import abandoned_on_exit, is_abandoned
from byheart.errors import ByheartError, EngineError, RequestError, SettingsError, shortage_behind
from byheart.runtime.language import Runtime
from byheart.tasks.task import Executor, Item, Result, Task
from byheart.tasks.worker import Worker

log = logging.getLogger(__name__)

_IN_RESERVE = 4  # rows beyond the engine's places, so that a place is filled in the step after it is freed
RETRY_SECONDS = (0.5, 2.0, 8.0)  # the waits of a row that failed for want of a resource
TICK_SECONDS = 0.25  # between two looks at whether to go on, while no row ends

Loader = Callable[[str, Settings], Executor]
Answering = Callable[[Item], tuple[bytes, Result]]
Outcomes = Generator[tuple[bytes, Result], None, None]


class ThreadedExecutor(ABC):
    """Runs each row on a thread of this process."""

    width: int  # rows at once

    def run(
        self, task: Task, items: Iterable[Item], may_start: Callable[[], bool] = lambda: True
    ) -> Outcomes:
        """`may_start` is asked at least once a tick. It can hold new rows back, or raise to drop them all."""
        items = iter(items)
        ended: SimpleQueue[Future[tuple[bytes, Result]]] = SimpleQueue()
        upcoming, running = next(items, None), 0
        with (
            ThreadPoolExecutor(self.width, "byheart-row") as pool,
            abandoned_on_exit(),
            self._answering(task) as answer,
        ):
            while upcoming or running:
                is_allowed = may_start()
                while is_allowed and upcoming and running < self.width:
                    pool.submit(copy_context().run, answer, upcoming).add_done_callback(ended.put)
                    upcoming, running = next(items, None), running + 1
                with suppress(Empty):
                    yield ended.get(timeout=TICK_SECONDS).result()
                    running -= 1

    @abstractmethod
    def _answering(self, task: Task) -> AbstractContextManager[Answering]:
        """What answers the items of one run."""


class LocalExecutor(ThreadedExecutor):
    """Keeps the engine of this process full."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.identity = worker.identity
        self.width = worker.settings.parallel + _IN_RESERVE

    @classmethod
    def load(cls, model: str, settings: Settings) -> Self:
        return cls(Worker(Runtime(model, settings), settings))

    def close(self) -> None:
        self.worker.runtime.close()

    @contextmanager
    def _answering(self, task: Task) -> Iterator[Answering]:
        with self.worker.for_one_run() as worker:
            yield partial(_answer, task, worker)


def _answer(task: Task, worker: Worker, item: Item) -> tuple[bytes, Result]:
    try:
        return item.key, with_retries(partial(task.answer, worker, item.question), RETRY_SECONDS)
    except (EngineError, SettingsError):  # no row is to blame, and none would do better
        raise
    except ByheartError as error:
        is_overlong = isinstance(error, RequestError) and error.code == "context_length_exceeded"
        if is_overlong and task.reads_rows_whole():
            return item.key, Result(error=f"{error}; --long passages reads only the row's best parts")
        return item.key, Result(error=str(error))


def with_retries(answer: Callable[[], Result], waits: Iterable[float]) -> Result:
    """Tries again after a shortage, since other rows give back descriptors and memory as they end."""
    for wait in waits:
        try:
            return answer()
        except Exception as error:
            if not (shortage := shortage_behind(error)) or is_abandoned():
                raise
            log.warning("a row will be tried again: %s", shortage)
        time.sleep(wait)
    return answer()
