"""What a job asks about each row, and what comes back."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar

from byheart.chat.reply import Reply
from byheart.tables.table import Kind, Row, fold
from byheart.tasks.worker import Worker

T = TypeVar("T")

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
    method: str = ""  # that answered it, if that is not the task's `method_name`
    retry: bool = False  # the next run asks again, as it does after an error
    review: list[str] = field(default_factory=list)  # why it needs a look, each as "FIELD: the doubt"
    remarks: list[str] = field(default_factory=list)  # the summary counts the rows that have each
    # The likeliest labels and their probabilities, the likeliest first, for whoever reviews the row.
    likeliest: dict[str, float] = field(default_factory=dict, compare=False)
    # Tokens by where they came from. They differ from run to run, so they are never journalled.
    usage: Counter[str] = field(default_factory=Counter, compare=False)


def field_of(doubt: str) -> str:
    """A doubt may also start as "45% sure of FIELD: ", so that rows sort by it whatever their fields are."""
    return re.sub(r"^\d\d% sure of ", "", doubt).partition(": ")[0]


def usage_of(*replies: Reply) -> Counter[str]:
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


class Executor(Protocol):
    """What turns questions into results, in this process or on a cluster."""

    @property
    def identity(self) -> str:
        """The same wherever and whenever the answers would be."""

    def run(self, task: "Task", items: Iterable[Item]) -> Iterator[tuple[bytes, Result]]:
        """Each item's key and result, as it ends. Items are begun in their order."""

    def close(self) -> None: ...


class Notes(Protocol):
    """What a job keeps for its next run."""

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """What an earlier run noted under the name, or else what `compute` gives, as JSON would have it."""

    def has_rows_of_first_release(self) -> bool:
        """Whether byheart 0.1.0 began the job."""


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
    def answer(self, worker: Worker, question: Question) -> Result:
        """Blocks, and is called on many threads at once."""

    def method_name(self) -> str:
        """For the column `answered_by`."""
        return "plain"

    def reads_rows_whole(self) -> bool:
        """Whether `--long passages` would let it take a row that is too long."""
        return False

    def settle(self, executor: Executor, notes: Notes) -> "Task":
        """The task that the rows get, once the model is at hand. A choice made here must be noted."""
        return self

    def marks(self, result: Result) -> Row:
        """The columns that follow the answers, and tell about them."""
        return {
            "truncated": result.truncated,
            "error": result.error,
            "review": "; ".join(result.review) or None,
            "answered_by": None if result.error else result.method or self.method_name(),
        }

    def columns(self, given: Sequence[str]) -> dict[str, Kind]:
        """The output's columns, for an input that has these."""
        theirs, ours = output_names(tuple(self.outputs()), tuple(self.marks(Result())), tuple(given))
        marks: dict[str, Kind] = {ours[mark]: "boolean" if mark == "truncated" else "text" for mark in ours}
        return {**dict.fromkeys(theirs.values()), **self.outputs(), **marks}

    def output(self, row: Row, result: Result, given: Sequence[str]) -> Row:
        """`given` are the input's columns, of which a row of JSON may have more or fewer."""
        outputs, marks = tuple(self.outputs()), self.marks(result)
        theirs, ours = output_names(outputs, tuple(marks), tuple(dict.fromkeys([*given, *row])))
        return {
            **{theirs[name]: value for name, value in row.items()},
            **{name: result.values.get(name) for name in outputs},
            **{ours[mark]: value for mark, value in marks.items()},
        }


@dataclass(frozen=True)
class Wrapper(Task):
    """A task that differs from another only in what a subclass overrides."""

    inner: Task

    def identity(self) -> object:
        return self.inner.identity()

    def outputs(self) -> dict[str, Kind]:
        return self.inner.outputs()

    def question(self, row: Row) -> Question:
        return self.inner.question(row)

    def answer(self, worker: Worker, question: Question) -> Result:
        return self.inner.answer(worker, question)

    def method_name(self) -> str:
        return self.inner.method_name()

    def reads_rows_whole(self) -> bool:
        return self.inner.reads_rows_whole()

    def settle(self, executor: Executor, notes: Notes) -> Task:
        return replace(self, inner=self.inner.settle(executor, notes))


@lru_cache(maxsize=16)
def output_names(
    outputs: tuple[str, ...], marks: tuple[str, ...], given: tuple[str, ...]
) -> tuple[dict[str, str], dict[str, str]]:
    """What the output calls the input's columns, and what it calls the marks.

    An input's column makes way for an answer, for `truncated` and for `error`, and is kept as `input_NAME`.
    The other marks make way instead, as `row_NAME`, since so many tables have a review of their own.
    """
    ours = set(map(fold, outputs))
    names = {mark: _free(mark, "row_", ours) for mark in marks[:2]}
    taken = ours.union(map(fold, given))
    names |= {mark: _free(mark, "row_", taken) for mark in marks[2:]}
    return {name: _free(name, "input_", taken) if fold(name) in ours else name for name in given}, names


def _free(name: str, prefix: str, taken: set[str]) -> str:
    while fold(name) in taken:
        name = prefix + name
    taken.add(fold(name))
    return name
