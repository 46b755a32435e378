"""The model with examples in its prompt, and how it does on labelled rows that it is not shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from byheart.tasks.methods.base import answer_all
from byheart.tasks.methods.examples import SHOWN, LabelledRow, to_show
from byheart.tasks.prompted import PromptTask
from byheart.tasks.task import Executor, Question, Result

_ENOUGH_UNSEEN = 20  # rows; with fewer, the shown ones are worth the reading of two more prompts


class Showing:
    """Rows go by their numbers. The prompt shows the first of `to_offer` that fit."""

    def __init__(self, plain: PromptTask, labelled: Sequence[LabelledRow], to_offer: Sequence[int]) -> None:
        self._plain = plain
        self._labelled = labelled
        self._to_offer = to_offer

    @cached_property
    def task(self) -> PromptTask:
        return replace(self._plain, examples=to_show(self._plain, self._offered(), SHOWN))

    def can_hold_out(self, row: int) -> bool:
        return self._task_for(row) is not None

    def held_out(self, rows: Sequence[int], executor: Executor) -> list[Result | None]:
        tasks = {row: self._task_for(row) for row in rows}
        results: dict[int, Result] = {}
        for task in (self.task, *self._halves):
            if own := [row for row in tasks if tasks[row] is task]:
                questions = [self._labelled[row].question for row in own]
                results |= zip(own, answer_all(task, questions, executor), strict=True)
        return list(map(results.get, rows))

    def _offered(self) -> Iterator[LabelledRow]:
        names = self._plain.answers()
        for row in map(self._labelled.__getitem__, self._to_offer):
            if right := {name: value for name, value in row.right.items() if name in names}:
                yield row._replace(right=right)

    @cached_property
    def _halves(self) -> list[PromptTask]:
        """Each has every other example, and can be asked about the rest."""
        shown = self.task.examples
        unseen = sum(row.is_typical for row in self._labelled) - len(shown)
        return [replace(self.task, examples=shown[start::2]) for start in (0, 1) if unseen < _ENOUGH_UNSEEN]

    def _task_for(self, row: int) -> PromptTask | None:
        question = self._labelled[row].question
        return next((task for task in (self.task, *self._halves) if not _shows(task, question)), None)


def _shows(task: PromptTask, question: Question) -> bool:
    return any(example.question == question for example in task.examples)
