"""What the methods of every kind of task have in common, so that their callers need to know none of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from byheart.config.settings import Settings
from byheart.tasks.methods.examples import LabelledRow
from byheart.tasks.prompted import PromptTask
from byheart.tasks.task import Executor, Item, Question, Result, Task

P = TypeVar("P", bound=PromptTask, covariant=True)


class Choice(NamedTuple):
    method: str  # as `Methods.task` takes it
    report: Sequence[str] = ()  # the lines that tell of the trial, if there was one


class Methods(ABC, Generic[P]):
    """The ways to answer a plain task, given some rows with their right answers, or none."""

    def __init__(self, plain: P, labelled: Sequence[LabelledRow], settings: Settings) -> None:
        self.plain = plain
        self.labelled = labelled
        self.settings = settings

    @abstractmethod
    def check(self, method: str | None) -> None:
        """Raises if the method cannot be used, as far as that shows without the model."""

    @abstractmethod
    def choose(self, executor: Executor) -> Choice:
        """The method for a user who names none. Only answers decide it, and never a clock."""

    def choose_as_first_released(self, executor: Executor) -> Choice:
        """For a job that byheart 0.1.0 began, whose finished rows another method would have to do again."""
        return self.choose(executor)

    @abstractmethod
    def task(self, method: str, executor: Executor) -> Task:
        """The method, fitted to all the labelled rows."""

    @abstractmethod
    def held_out(self, method: str, rows: Sequence[int], executor: Executor) -> list[Result | None]:
        """Its answers to these labelled rows, each without having learnt from it. None if it cannot be so."""


def answer_all(task: Task, questions: Sequence[Question], executor: Executor) -> list[Result]:
    items = [Item(index.to_bytes(4), question) for index, question in enumerate(questions)]
    results = dict(executor.run(task, items))
    return [results[item.key] for item in items]
