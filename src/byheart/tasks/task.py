"""What a job asks about each row, and what comes back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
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
    retry: bool = False  # the next run asks again, as it does after an error
    review: list[str] = field(default_factory=list)  # why it needs a look, each as "FIELD: the doubt"
    remarks: list[str] = field(default_factory=list)  # the summary counts the rows that have each
    # Tokens by where they came from. They differ from run to run, so they are never journalled.
    usage: Counter[str] = field(default_factory=Counter, compare=False)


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

    def settle(self, executor: Executor, notes: Notes) -> "Task":
        """The task that the rows get, once the model is at hand. A choice made here must be noted."""
        return self

    def columns(self, given: Sequence[str]) -> dict[str, Kind]:
        """The output's columns, for an input that has these."""
        theirs, (truncated, error, review) = _names(tuple(self.outputs()), tuple(given))
        marks: dict[str, Kind] = {truncated: "boolean", error: "text", review: "text"}
        return {**dict.fromkeys(theirs.values()), **self.outputs(), **marks}

    def output(self, row: Row, result: Result, given: Sequence[str]) -> Row:
        """`given` are the input's columns, of which a row of JSON may have more or fewer."""
        outputs = tuple(self.outputs())
        theirs, (truncated, error, review) = _names(outputs, tuple(dict.fromkeys([*given, *row])))
        return {
            **{theirs[name]: value for name, value in row.items()},
            **{name: result.values.get(name) for name in outputs},
            truncated: result.truncated,
            error: result.error,
            review: "; ".join(result.review) or None,
        }


@lru_cache(maxsize=16)
def _names(outputs: tuple[str, ...], given: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
    """The input's columns by their names in the output, and the names of `truncated`, `error` and `review`.

    An input's column makes way for one of ours, and is kept as `input_NAME`. Only `review` keeps its name,
    as so many tables have reviews in it.
    """
    ours, theirs = set(map(fold, outputs)), set(map(fold, given))
    marks = [_free(name, "row_", ours) for name in ("truncated", "error")]
    taken = ours | theirs
    marks.append(_free("review", "row_", taken))
    return {name: _free(name, "input_", taken) if fold(name) in ours else name for name in given}, marks


def _free(name: str, prefix: str, taken: set[str]) -> str:
    while fold(name) in taken:
        name = prefix + name
    taken.add(fold(name))
    return name
