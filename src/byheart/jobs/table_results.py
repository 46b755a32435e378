"""Writes a job over a table as if its rows had been a batch of chat completions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from byheart.jobs.job import Job
from byheart.jobs.journal import Journal
from byheart.jobs.output import Output
from byheart.protocols.batches.lines import row_completion, row_line
from byheart.tables.table import Kind, Row, cell_text, match_column
from byheart.tasks.task import Question, Result, Wrapper
from byheart.tasks.worker import Worker

_KIND = "_CompletionTask"  # in the keys of journals, so it must never change
_COMPLETION = ""  # its key among a result's values, which is no field's name


def as_results(job: Job) -> Job:
    names = (match_column(job.table.columns, name) for name in ("custom_id", "id", "file"))
    task = _CompletionTask(job.task, next(filter(None, names), None))
    return replace(job, task=task, output=_ResultOutput(**vars(job.output)))


@dataclass(frozen=True)
class _CompletionTask(Wrapper):
    """Journals with each answer what a completion tells about it."""

    id_column: str | None

    def identity(self) -> object:
        return [_KIND, self.inner.identity()]

    def answer(self, worker: Worker, question: Question) -> Result:
        result = self.inner.answer(worker, question)
        read = sum(result.usage[source] for source in ("read", "ram", "disk", "memo"))
        completion = row_completion(
            worker.runtime, result.text, result.truncated, read, result.usage["answer"]
        )
        return replace(result, values=result.values | {_COMPLETION: completion})

    def output(self, row: Row, result: Result, given: Sequence[str]) -> Row:
        return {
            "custom_id": cell_text(row.get(self.id_column)) if self.id_column else "",
            "completion": result.values.get(_COMPLETION),
            "values": {name: result.values.get(name) for name in self.outputs()},
            "review": "; ".join(result.review) or None,
            "error": result.error,
        }


class _ResultOutput(Output):
    def write(self, journal: Journal, columns: Mapping[str, Kind], rows: Iterable[Row], count: int) -> None:
        super().write(
            journal, columns, (row_line(number, **row) for number, row in enumerate(rows, 1)), count
        )
