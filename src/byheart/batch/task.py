"""What a job asks about each row, and what comes back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from byheart.tables.table import Kind, Row, fold

if TYPE_CHECKING:
    from byheart.batch.executor import Executor
    from byheart.batch.journal import Journal
    from byheart.batch.worker import Worker
    from byheart.chat.reply import Reply

# All of a row that decides its answer, as JSON values. Rows with equal questions are computed once.
Question = dict[str, Any]


class Item(NamedTuple):
    key: bytes  # names the model, the task and the question
    question: Question


@dataclass(frozen=True)
class Result:
    values: dict[str, Any] = field(default_factory=dict)  # JSON values, by the columns of `Task.outputs`
    text: str = ""  # as the model wrote it
    error: str | None = None
    truncated: bool = False
    retry: bool = False  # the next run asks again, as it does after an error
    review: list[str] = field(default_factory=list)  # why it needs a look, each as "FIELD: the doubt"
    remarks: list[str] = field(default_factory=list)  # the summary counts the rows that have each
    # Tokens by where they came from. They differ from run to run, so they are never journalled.
    usage: Counter[str] = field(default_factory=Counter, compare=False)


def usage_of(*replies: "Reply") -> Counter[str]:
    usage = Counter[str]()
    for reply in replies:
        usage.update(
            read=reply.prompt_tokens - reply.cached_tokens,
            ram=reply.ram_tokens,
            disk=reply.disk_tokens,
            memo=reply.memo_tokens,
            answer=reply.completion_tokens,
            remembered=reply.completion_tokens if reply.memo_tokens else 0,
            drafted=sum(drafted.accepted for drafted in reply.drafts.values()),
        )
    return usage


class Task(ABC):
    """It holds no model and can be pickled, so any process can answer any row.

    A RequestError from `question` or `answer` fails that row alone; a SettingsError ends the run.
    """

    @abstractmethod
    def identity(self) -> object:
        """JSON values for all that decides answers besides the model and the question."""

    @abstractmethod
    def outputs(self) -> dict[str, Kind]:
        """The columns that it fills."""

    @abstractmethod
    def question(self, row: Row) -> Question: ...

    @abstractmethod
    def answer(self, worker: "Worker", question: Question) -> Result:
        """Blocks, and is called on many threads at once."""

    def settle(self, executor: "Executor", journal: "Journal") -> "Task":
        """The task that the rows get, once the model is at hand. A choice made here must be journalled."""
        return self

    def columns(self, given: Sequence[str]) -> dict[str, Kind]:
        """The output's columns, for an input that has these."""
        truncated, error = self._marks()
        return {
            **dict.fromkeys(self._renamed(given)),
            **self.outputs(),
            truncated: "boolean",
            error: "text",
        }

    def output(self, row: Row, result: Result) -> Row:
        truncated, error = self._marks()
        return {
            **dict(zip(self._renamed(list(row)), row.values(), strict=True)),
            **{name: result.values.get(name) for name in self.outputs()},
            truncated: result.truncated,
            error: result.error,
        }

    def _marks(self) -> list[str]:
        taken = set(map(fold, self.outputs()))
        return [_free(name, "row_", taken) for name in ("truncated", "error")]

    def _renamed(self, given: Sequence[str]) -> list[str]:
        """An input's column makes way for an answer of the same name, and is kept as `input_NAME`."""
        ours = {*map(fold, self.outputs()), *self._marks()}
        taken = ours.union(map(fold, given))
        return [_free(name, "input_", taken) if fold(name) in ours else name for name in given]


def _free(name: str, prefix: str, taken: set[str]) -> str:
    while fold(name) in taken:
        name = prefix + name
    taken.add(fold(name))
    return name
