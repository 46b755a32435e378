"""The runner under `--agree`: only the rows that the student leaves are asked of the model and journalled."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from byheart.config.settings import Settings
from byheart.jobs.journal import Journal
from byheart.jobs.runner import Progress, Runner
from byheart.tables.spool import Spool
from byheart.tables.table import Row
from byheart.tasks.distillation import BLOCK_ROWS, Agreement, Distillation
from byheart.tasks.task import Executor, Result, Task


class DistillingRunner(Runner):
    window_rows = 10 * BLOCK_ROWS

    def __init__(
        self, task: Task, executor: Executor, journal: Journal, agreement: Agreement, settings: Settings
    ) -> None:
        super().__init__(task, executor, journal)
        self._distillation = Distillation(agreement, executor, settings)
        self.tally.distillation = self._distillation.tally

    def answer(
        self,
        rows: Iterable[Row],
        progress: Progress | None = None,
        journalled: Callable[[Result], None] | None = None,
    ) -> Iterator[Result]:
        kept, results = Spool(rows), Spool[Result]()
        rest, tally = iter(kept), self._distillation.tally
        ask = super().answer
        while block := list(islice(rest, BLOCK_ROWS)):
            start, skipped, resumed = time.perf_counter(), tally.skipped, self.tally.resumed
            for result in self._distillation.answer(block, lambda some: list(ask(some, None, journalled))):
                results.append(result)
            if self.tally.resumed == resumed:  # rows from the journal take no time
                tally.speeds.append(len(block) / (time.perf_counter() - start))
            self.tally.computed += tally.skipped - skipped
            if progress:
                progress(len(results), len(kept))
        return iter(results)


def runner_for(
    task: Task, executor: Executor, journal: Journal, agreement: Agreement | None, settings: Settings
) -> Runner:
    if agreement is None:
        return Runner(task, executor, journal)
    return DistillingRunner(task, executor, journal, agreement, settings)
