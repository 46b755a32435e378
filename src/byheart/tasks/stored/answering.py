"""A stored revision as a task, in which a taught row always gets its taught answer."""

import json
import logging
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tables.table import Row, cell_text, fold, match_column
from byheart.tasks.definition import Assembly, Definition
from byheart.tasks.images import ImageColumns
from byheart.tasks.methods.examples import LabelledRow
from byheart.tasks.prompted import PROBABILITY, PromptTask
from byheart.tasks.stored.answers import read_answer
from byheart.tasks.stored.library import StoredRevision
from byheart.tasks.stored.marks import ACCEPT, MARKS, ORIGINAL, columns_like, note_cells
from byheart.tasks.stored.record import Revision, TaskRecord, TaughtRow
from byheart.tasks.stored.retyping import without_apostrophe
from byheart.tasks.task import Question, Result, Wrapper, field_of, output_names
from byheart.tasks.template import Template
from byheart.tasks.worker import Worker

log = logging.getLogger(__name__)

TAUGHT = "taught"  # in `answered_by`


def plain_task(
    definition: Definition, settings: Settings, columns: Sequence[str] | None = None, table: str = ""
) -> PromptTask:
    """For any input, if no `columns` are given. `{record}` never shows a column that has an answer's name."""
    columns = definition.input_columns if columns is None else columns
    plain = definition.plain_task(settings, columns, table)
    hidden = plain.template.hidden | set(map(fold, plain.answers()))
    if columns_like(ORIGINAL, columns):  # a table that a task wrote, which tells of its earlier answers
        ours = [column for mark in MARKS for column in columns_like(mark, columns)[:1]]
        told = [form.format(name) for name in plain.answers() for form in (PROBABILITY, "input_{}")]
        hidden |= set(map(fold, [*ours, *told]))
    return replace(plain, template=replace(plain.template, hidden=hidden))


def assemble_stored(
    stored: StoredRevision,
    settings: Settings,
    columns: Sequence[str] | None = None,
    table: str = "",
    *,
    expect: Sequence[str] = (),
    images: ImageColumns | None = None,
) -> Assembly:
    """`settings` must have the revision's own applied. `expect` names more columns to keep from the model."""
    definition = stored.revision.define()
    method, expect = stored.revision.method or definition.method, [*definition.expect, *expect]
    definition = replace(definition, method=method, expect=expect, images=images or definition.images)
    plain = plain_task(definition, settings, columns, table)
    general = plain_task(definition, settings)
    taught = usable_rows(general, stored.taught)
    labelled = [
        LabelledRow(general.question(row.cells), row.answers, row.is_typical) for row in taught.values()
    ]
    assembly = definition.assemble(plain, labelled, settings)
    answers = {key: row.answers for key, row in taught.items()}
    task = StoredTask(assembly.task, plain.template, tuple(plain.answers()), answers)
    return assembly._replace(task=task, is_taught=lambda row: row_key(plain.template, row) in answers)


def layout_of(revision: Revision, settings: Settings, columns: Sequence[str] | None = None) -> Assembly:
    """For the columns and the rows of a revision's output. It has learnt nothing, and is not for answers."""
    untaught = revision.model_copy(update={"taught": 0, "method": "plain"})
    stored = StoredRevision("", 1, TaskRecord(revisions=[untaught], taught=[]))
    return assemble_stored(stored, revision.applied_to(settings), columns)


def usable_rows(plain: PromptTask, taught: Sequence[TaughtRow]) -> dict[str, TaughtRow]:
    """By their keys. A row that was taught under another prompt or other labels may no longer fit."""
    usable: dict[str, TaughtRow] = {}
    unfit = 0
    for row in taught:
        try:
            if any(match_column(list(row.cells), name) is None for name in plain.template.columns):
                raise RequestError("it lacks a column")
            plain.question(row.cells)
            known = {name: row.answers[name] for name in plain.answers() if name in row.answers}
            answers = {name: read_answer(plain, name, value) for name, value in known.items()}
        except RequestError:
            answers = {}
        if answers:
            key = row_key(plain.template, row.cells)
            earlier = usable[key].answers if key in usable else {}
            usable[key] = row.model_copy(update={"answers": earlier | answers})
        else:
            unfit += 1
    if unfit:
        log.warning("%d taught rows do not fit this revision's columns or answers, and are not used", unfit)
    return usable


def row_key(template: Template, row: Row) -> str:
    """The same after a spreadsheet has respaced the row or moved its columns."""
    texts = ((name, cell_text(without_apostrophe(row[name]))) for name in template.shown(row))
    cells = ((fold(name), " ".join(unicodedata.normalize("NFC", text).split())) for name, text in texts)
    return json.dumps(sorted(cell for cell in cells if cell[1]))


@dataclass(frozen=True)
class StoredTask(Wrapper):
    template: Template
    names: tuple[str, ...]  # of the answers
    taught: Mapping[str, Mapping[str, Any]]  # by their rows' keys

    def identity(self) -> object:
        return [TAUGHT, self.inner.identity()]

    def question(self, row: Row) -> Question:
        return {"asked": self.inner.question(row), TAUGHT: self.taught.get(row_key(self.template, row), {})}

    def answer(self, worker: Worker, question: Question) -> Result:
        known = question[TAUGHT]
        values = known | {PROBABILITY.format(name): 1.0 for name in known}
        if len(known) == len(self.names):
            text = cell_text(known[self.names[0]] if len(known) == 1 else known)
            return Result(values, text, method=TAUGHT)
        result = self.inner.answer(worker, question["asked"])
        if not known:
            return result
        review = [doubt for doubt in result.review if field_of(doubt) not in known]
        method = f"{TAUGHT}+{result.method or self.method_name()}"
        return replace(result, values=result.values | values, review=review, method=method)

    def marks(self, result: Result) -> Row:
        return super().marks(result) | {ACCEPT: None, ORIGINAL: None}

    def output(self, row: Row, result: Result, given: Sequence[str]) -> Row:
        original = {name: result.values.get(name) for name in self.names} | note_cells(self.template, row)
        columns = tuple(dict.fromkeys([*given, *row]))
        _, ours = output_names(tuple(self.outputs()), tuple(self.marks(result)), columns)
        return super().output(row, result, given) | {ours[ORIGINAL]: cell_text(original)}
