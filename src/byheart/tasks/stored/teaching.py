"""Makes a task's next revision: runs the trial, and measures it against the one before."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from byheart.chat.forms import Form, compile_form
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tables.table import Table, match_column
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.methods.base import answer_all
from byheart.tasks.methods.examples import LabelledRow, lot_of
from byheart.tasks.prompted import PromptTask
from byheart.tasks.scoring import is_same, split_expect
from byheart.tasks.stored.answering import assemble_stored, plain_task, row_key, usable_rows
from byheart.tasks.stored.corrections import Corrections, read_corrections
from byheart.tasks.stored.library import StoredRevision, TaskLibrary
from byheart.tasks.stored.record import Accuracy, Revision, TaskRecord, TaughtRow
from byheart.tasks.task import Executor, Item, Question, Result, Wrapper
from byheart.tasks.worker import Worker

_MOST_MEASURED = 100  # rows


def corrections_for(
    revision: Revision,
    settings: Settings,
    read: Callable[[list[str]], Table],
    expect: Sequence[str] = (),
    order: DateOrder | None = None,
) -> Corrections:
    """What a table teaches. `read` gives it, and is told of the columns that it should have."""
    saved = revision.define()
    definition = replace(saved, expect=[*saved.expect, *expect])
    plain = plain_task(definition, revision.applied_to(settings))
    answers = [split_expect(entry)[1] for entry in expect] or plain.answers()
    table = read([*definition.input_columns, *answers, *saved.answer_columns])
    if not expect and not any(match_column(table.columns, name) for name in answers):
        # A table like the examples that the task was saved with.
        expect = [entry for entry in saved.expect if match_column(table.columns, split_expect(entry)[1])]
    return read_corrections(plain, table, expect, order)


@dataclass(frozen=True)
class Teacher:
    """Adds revisions to a library. Each method returns the task as it then stands."""

    library: TaskLibrary
    settings: Settings
    load: Callable[[Revision], AbstractContextManager[Executor]]
    report: Callable[[Sequence[str]], None] = lambda lines: None  # of a trial

    def save(self, name: str, revision: Revision, rows: Sequence[TaughtRow]) -> StoredRevision:
        last = self.library.find(name)
        if last and last.revision.asks_the_same_as(revision):
            return self.teach(last, rows)
        return self.add(draft(name, last, revision, rows), last)

    def teach(self, last: StoredRevision, rows: Sequence[TaughtRow]) -> StoredRevision:
        news = news_among(rows, last, last.revision.applied_to(self.settings))
        return self.add(draft(last.name, last, last.revision, news), last) if news else last

    def add(self, new: StoredRevision, last: StoredRevision | None) -> StoredRevision:
        """`new` is a draft."""
        settings = new.revision.applied_to(self.settings)
        assembly = assemble_stored(new, settings)
        assembly.agreement()  # finds what it can before the model is loaded
        with self.load(new.revision) as executor:
            _check_schema(assembly.plain, executor)
            lines = run_trial(new, settings, executor)
        self.library.put(new, last)
        if lines:
            self.report(lines)
        return new


@dataclass(frozen=True)
class _SchemaCheck(Wrapper):
    schema: Mapping[str, Any]

    def answer(self, worker: Worker, question: Question) -> Result:
        grammars = worker.runtime.grammars.for_tenant(worker.settings.tenant)
        compile_form(grammars, [Form("json_schema", self.schema, "schema")])
        return Result()


def _check_schema(plain: PromptTask, executor: Executor) -> None:
    """Only a model's compiler knows all of a schema's faults. A grounded task has a grammar for each row."""
    if isinstance(plain, FieldsTask) and not isinstance(plain, GroundedTask):
        for _, result in list(executor.run(_SchemaCheck(plain, plain.schema), [Item(b"", {})])):
            if result.error:
                raise RequestError(result.error, param="schema")


def news_among(rows: Sequence[TaughtRow], last: StoredRevision, settings: Settings) -> list[TaughtRow]:
    """The rows that the task has not been taught with these answers already."""
    plain = plain_task(last.revision.define(), settings)
    known, given = usable_rows(plain, last.taught), {row_key(plain.template, row.cells): row for row in rows}
    return [
        row
        for key, row in given.items()
        if key not in known or not row.answers.items() <= known[key].answers.items()
    ]


def draft(
    name: str, last: StoredRevision | None, revision: Revision, rows: Sequence[TaughtRow]
) -> StoredRevision:
    """The next revision, before its trial."""
    revisions, taught = (last.record.revisions, [*last.record.taught, *rows]) if last else ([], list(rows))
    new = Revision(
        model=revision.model, definition=revision.definition, settings=revision.settings, taught=len(taught)
    )
    return StoredRevision(name, len(revisions) + 1, TaskRecord(revisions=[*revisions, new], taught=taught))


def run_trial(new: StoredRevision, settings: Settings, executor: Executor) -> Sequence[str]:
    """Fills in a draft's method and accuracy, and returns the trial's report. `settings` are the draft's."""
    revision, assembly = new.revision, assemble_stored(new, settings)
    methods, executor = assembly.methods, assembly.reading_long_rows(executor)
    given = revision.define().method
    revision.method, report = (given, ()) if given else methods.choose(executor)
    methods.task(revision.method, executor)  # raises now, and not at the first run

    order = sorted(range(len(methods.labelled)), key=lambda row: lot_of(methods.labelled[row].question))
    sample = order[:_MOST_MEASURED]
    rows = [methods.labelled[row] for row in sample]
    after = methods.held_out(revision.method, sample, executor) if sample else []
    before = _answers_before(new, rows, settings, executor) if rows else None
    measured = [row for row in range(len(rows)) if after[row] and (not before or before[row])]
    revision.after = _accuracy(rows, after, measured)
    revision.before = _accuracy(rows, before, measured) if before else None
    return report


def _answers_before(
    new: StoredRevision, rows: Sequence[LabelledRow], settings: Settings, executor: Executor
) -> list[Result | None] | None:
    """The last revision's, with any row that it was taught held out. None if it was another task."""
    if new.number == 1:
        return None
    last, now = new._replace(number=new.number - 1), new.revision
    if (last.revision.model, last.revision.definition, last.revision.settings) != (
        now.model,
        now.definition,
        now.settings,
    ):
        return None
    assembly = assemble_stored(last, settings)
    methods, method = assembly.methods, last.revision.method
    places = {json.dumps(row.question): place for place, row in enumerate(methods.labelled)}
    keys = [json.dumps(row.question) for row in rows]
    old = [key for key in keys if key in places]
    fresh = {key: row.question for key, row in zip(keys, rows, strict=True) if key not in places}
    results = dict(
        zip(old, methods.held_out(method, [places[key] for key in old], executor) if old else [], strict=True)
    )
    results |= zip(
        fresh, answer_all(methods.task(method, executor), list(fresh.values()), executor), strict=True
    )
    return [results[key] for key in keys]


def _accuracy(
    rows: Sequence[LabelledRow], results: Sequence[Result | None], measured: list[int]
) -> Accuracy | None:
    def is_right(row: LabelledRow, result: Result | None) -> bool:
        values = result.values if result and not result.error else None
        return values is not None and all(
            is_same(values.get(name), right) for name, right in row.right.items()
        )

    right = sum(is_right(rows[row], results[row]) for row in measured)
    return Accuracy(right=right, count=len(measured)) if measured else None
