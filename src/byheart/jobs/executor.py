"""What turns questions into results."""

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import SimpleQueue
from typing import Self

from byheart.config.settings import Settings
from byheart.errors import ByheartError, EngineError, RequestError, SettingsError, shortage_behind
from byheart.runtime.language import Runtime
from byheart.tasks.prompted import PromptTask
from byheart.tasks.task import Executor, Item, Result, Task
from byheart.tasks.worker import Worker

_IN_RESERVE = 4  # rows beyond the engine's places, so that a place is filled in the step after it is freed
RETRY_SECONDS = (0.5, 2.0, 8.0)  # the waits of a row that failed for want of a resource


Loader = Callable[[str, Settings], Executor]


class LocalExecutor:
    """Keeps the engine of this process full."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    @classmethod
    def load(cls, model: str, settings: Settings) -> Self:
        return cls(Worker(Runtime(model, settings), settings))

    @property
    def identity(self) -> str:
        return self.worker.identity

    def run(self, task: Task, items: Iterable[Item]) -> Generator[tuple[bytes, Result], None, None]:
        width = self.worker.settings.parallel + _IN_RESERVE
        items = iter(items)
        ended: SimpleQueue[Future[tuple[bytes, Result]]] = SimpleQueue()
        running = 0
        with ThreadPoolExecutor(width, "byheart-row") as pool, self.worker.for_one_run() as worker:
            while True:
                for item in islice(items, width - running):
                    pool.submit(_answer, task, worker, item).add_done_callback(ended.put)
                    running += 1
                if not running:
                    return
                yield ended.get().result()
                running -= 1

    def close(self) -> None:
        self.worker.runtime.close()


def _answer(task: Task, worker: Worker, item: Item) -> tuple[bytes, Result]:
    try:
        return item.key, _answer_patiently(task, worker, item)
    except (EngineError, SettingsError):  # no row is to blame, and none would do better
        raise
    except ByheartError as error:
        is_overlong = isinstance(error, RequestError) and error.code == "context_length_exceeded"
        if is_overlong and isinstance(task, PromptTask):
            return item.key, Result(error=f"{error}; --long passages reads only the row's best parts")
        return item.key, Result(error=str(error))


def _answer_patiently(task: Task, worker: Worker, item: Item) -> Result:
    """Other rows give back descriptors and memory as they end."""
    for wait in RETRY_SECONDS:
        try:
            return task.answer(worker, item.question)
        except Exception as error:
            if not shortage_behind(error) or worker.is_over:
                raise
        time.sleep(wait)
    return task.answer(worker, item.question)
