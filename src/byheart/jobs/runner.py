"""Finds which rows still need an answer, gets those answers, and reads all of them back in order."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from byheart.errors import EngineError, RequestError
from byheart.jobs.journal import Journal
from byheart.store.protocol import digest
from byheart.tables.spool import Spool
from byheart.tables.table import Row, Unreadable
from byheart.tasks.distillation import DistillationTally
from byheart.tasks.task import Executor, Item, Question, Result, Task

WINDOW_ROWS = 1024
_WINDOW_CHARACTERS = 8 << 20

Progress = Callable[[int, int], None]  # rows done, of those that this run has to compute


@dataclass
class Tally:
    computed: int = 0
    resumed: int = 0  # an earlier run had finished them
    repeated: int = 0  # equal to an earlier row
    usage: Counter[str] = field(default_factory=Counter)
    distillation: DistillationTally | None = None

    def seconds_per_row(self, seconds: float) -> float | None:
        """A row that was only remembered says nothing of the speed, so there may be no figure."""
        prompt = sum(self.usage[source] for source in ("read", "ram", "disk", "memo"))
        timed = self.computed * (1 - self.usage["memo"] / prompt if prompt else 1)  # a classifier has none
        return seconds / timed if timed else None


class Runner:
    window_rows = WINDOW_ROWS  # how many rows to give it at once, where they come as a stream

    def __init__(self, task: Task, executor: Executor, journal: Journal) -> None:
        self.task = task.settle(executor, journal)
        self.tally = Tally()
        self._executor = executor
        self._journal = journal
        self._identity = digest(executor.identity, json.dumps(self.task.identity()))

    def key(self, question: Question) -> bytes:
        return digest(self._identity, json.dumps(question))

    def answer(
        self,
        rows: Iterable[Row],
        progress: Progress | None = None,
        journalled: Callable[[Result], None] | None = None,
    ) -> Iterator[Result]:
        """Computes and journals what is missing, and only then returns: each row's result."""
        planned, pending = self._plan(rows)
        report = progress or (lambda done, total: None)
        report(done := 0, len(pending))
        with ExitStack() as stack:
            results = self._executor.run(self.task, in_prefix_order(pending))
            if close := getattr(results, "close", None):  # so that an error here stops the work at once
                stack.callback(close)
            for key, result in results:
                if self._journal.get(key) is None:  # an executor that retries may tell of a row twice
                    self._journal.put(key, result)
                    self.tally.computed += 1
                    self.tally.usage.update(result.usage)
                    report(done := done + 1, len(pending))
                    if journalled:
                        journalled(result)
        if done < len(pending):
            raise EngineError(f"{len(pending) - done} rows got no answer; the same command carries on")
        return map(self._result, planned)

    def _plan(self, rows: Iterable[Row]) -> tuple[Spool[bytes | Result], Spool[Item]]:
        """Each row's key, or its failure; and the items that the journal lacks."""
        planned, pending = Spool[bytes | Result](), Spool[Item]()
        for row in rows:
            try:
                if isinstance(row, Unreadable):
                    raise RequestError(row.reason)
                question = self.task.question(row)
            except RequestError as error:
                planned.append(Result(error=str(error)))
                continue
            key = self.key(question)
            planned.append(key)
            if not self._journal.want(key):
                self.tally.repeated += 1
            elif self._journal.get(key) is not None:
                self.tally.resumed += 1
            else:
                pending.append(Item(key, question))
        return planned, pending

    def _result(self, outcome: bytes | Result) -> Result:
        result = outcome if isinstance(outcome, Result) else self._journal.get(outcome)
        assert result is not None
        return result


def in_prefix_order(items: Iterable[Item]) -> Iterator[Item]:
    """Sorted within a window, so that rows with a common start run while it is still in memory."""
    window: list[tuple[str, Item]] = []
    size = 0
    for item in items:
        window.append((text := json.dumps(item.question), item))
        size += len(text)
        if len(window) == WINDOW_ROWS or size > _WINDOW_CHARACTERS:
            yield from _sorted(window)
            window, size = [], 0
    yield from _sorted(window)


def _sorted(window: list[tuple[str, Item]]) -> list[Item]:
    return [item for _, item in sorted(window, key=lambda entry: entry[0])]
