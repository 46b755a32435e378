"""Answers a long row from its best passages, and cites them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.retrieval import judge
from byheart.retrieval.passages import Document, Passage, join
from byheart.retrieval.queries import Query, content_words, of_prompt
from byheart.retrieval.retriever import Retriever, with_those_that_fit
from byheart.retrieval.search import Search
from byheart.store.protocol import digest
from byheart.tables.table import Kind, Row, cell_text, fold
from byheart.tasks import schemas
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.methods.classifying import ClassifierTask
from byheart.tasks.methods.combined import CombinedTask
from byheart.tasks.methods.picking import PickerTask
from byheart.tasks.prompted import PromptTask
from byheart.tasks.task import Executor, Item, Notes, Question, Result, Task, Wrapper
from byheart.tasks.template import Template
from byheart.tasks.unanswered import FieldQueries, find_unanswered, wanted_by, without
from byheart.tasks.worker import Worker

CITATIONS = "citations"
LONG_CELL = 8000  # characters, or some 2,000 tokens: a shorter text is read whole if it fits

_VERSION = 2  # raise it with any change to how a row is shortened
_UNANSWERED_VERSION = 1  # and this with any change to which fields are left null


def for_long_rows(task: PromptTask, long: str | None, settings: Settings, taught: Task) -> Task:
    """The task as `--long` asks for it. `taught` is what examples made of it, and answers for it."""
    if long is None:
        return taught
    if long != "passages":
        raise RequestError(
            f"long cannot be {long!r}: the one way to read a long row is passages", param="long"
        )
    if CITATIONS in map(fold, task.outputs()):
        raise RequestError(f"passages are cited in the column {CITATIONS}, so no field can have that name")
    return PassagesTask(taught, task.template, _topics(task), wanted_by(task), settings)


@dataclass(frozen=True)
class PassagesTask(Wrapper):
    """Puts passages in place of a row's long cells, and leaves the rest to another task."""

    template: Template
    topics: tuple[str, ...]  # what the answer's form asks for, besides the prompt
    wanted: tuple[FieldQueries, ...]  # the fields that a document may leave unanswered
    settings: Settings
    retriever: str = ""  # its fingerprint

    def settle(self, executor: Executor, notes: Notes) -> Task:
        if self.retriever:  # it has been settled, and to open the models again takes time
            return self
        through = self.through(executor)
        return replace(through.passages, inner=self.inner.settle(through, notes))

    def through(self, executor: Executor) -> "_ThroughPassages":
        with Retriever(self.settings) as retriever:
            return _ThroughPassages(executor, replace(self, retriever=retriever.fingerprint))

    def identity(self) -> object:
        judged = [judge.VERSION, _UNANSWERED_VERSION] if self.wanted else []
        return [self.inner.identity(), _VERSION, self.retriever, self.settings.ctx_size, *judged]

    def reads_rows_whole(self) -> bool:
        return False

    def outputs(self) -> dict[str, Kind]:
        return {**self.inner.outputs(), CITATIONS: "text"}

    def question(self, row: Row) -> Question:
        """The cells to shorten are kept apart, as they stand, so that their lines can be counted."""
        cells = {name: cell_text(row[name]).replace("\r\n", "\n") for name in self.template.shown(row)}
        return _with_longest(self.inner.question(row), cells)

    def answer(self, worker: Worker, question: Question) -> Result:
        asked = question["asked"]
        if isinstance(self.inner, ClassifierTask):  # it learnt from whole texts, and takes any length
            return self.inner.answer(worker, asked)
        if isinstance(self.inner, PickerTask):  # so do pickers, and only the model beside them needs passages
            picks, model = self.inner.picks(asked), self.inner.model
            if model is None:
                return self.inner.result(asked, picks, None)
            shortening = replace(self, inner=model, topics=_topics(model), wanted=wanted_by(model))
            return self.inner.result(asked, picks, shortening.answer(worker, question))
        if isinstance(self.inner, CombinedTask) and not self.inner.whole_row:
            return replace(self, inner=replace(self.inner, whole_row=asked)).answer(worker, question)
        documents = [Document(name, text, paged="\f" in text) for name, text in question["longest"].items()]
        if all(len(document.text) < LONG_CELL for document in documents):
            try:
                if not (whole := self.inner.answer(worker, asked)).retry or not documents:
                    return whole
            except RequestError as error:
                if error.code != "context_length_exceeded" or not documents:
                    raise

        rest = _shortened(asked, documents, [])
        prompt = self.template.render(rest)
        queries = [query for query in (prompt.strip(), *self.topics) if query]
        if not queries:
            raise RequestError(
                "the prompt asks nothing that passages could be found by; add a question to it"
            )
        retriever, room = worker.shared(Retriever), worker.runtime.context // len(documents)
        searches = [retriever.search([document], room) for document in documents]
        unanswered = self._unanswered(retriever, searches, rest, room) if self.wanted else []
        if unanswered and all(field in unanswered and not field.is_choice for field in self.wanted):
            return without(Result(), unanswered)

        rankings = [search.find(queries) for search in searches]
        found = list(filter(None, chain.from_iterable(zip_longest(*rankings))))
        result, read = with_those_that_fit(found, partial(self._answer_from, worker, asked, documents))
        citations = "\n".join(passage.citation for passage in read)
        return without(replace(result, values={**result.values, CITATIONS: citations}), unanswered)

    def _unanswered(
        self, retriever: Retriever, searches: Sequence[Search], rest: Question, room: int
    ) -> list[FieldQueries]:
        """`searches` are of the long cells, and `rest` is the row without them."""
        questions = of_prompt(self.template.render(rest))
        short = self._short_cells(rest, questions)

        def is_answered(queries: Sequence[Query]) -> bool | None:
            verdicts = {retriever.judge.is_answered(queries, search) for search in searches}
            if verdicts != {False}:
                return True if True in verdicts else None
            return bool(short.text and retriever.judge.is_answered(queries, retriever.search([short], room)))

        return find_unanswered(self.wanted, questions, is_answered)

    def _short_cells(self, rest: Question, questions: Sequence[Query]) -> Document:
        """The model reads them too, so they may hold an answer. One that is in the question holds none."""
        asking = [content_words(question.text) for question in questions]
        lines = [
            f"{name}: {line}"
            for name in self.template.fields
            for line in rest[name].splitlines()
            if (words := set(content_words(line)))
            and not any(words.issubset(asked) or words.issuperset(asked) for asked in asking)
        ]
        return Document("the row", "\n".join(lines))

    def _answer_from(
        self, worker: Worker, asked: Question, documents: list[Document], passages: list[Passage]
    ) -> Result:
        return self.inner.answer(worker, _shortened(asked, documents, passages))


@dataclass(frozen=True)
class _ThroughPassages:
    """An executor for a trial, whose long examples must be read as the rows will be."""

    executor: Executor
    passages: PassagesTask

    @property
    def identity(self) -> str:
        return digest(self.executor.identity, json.dumps(self.passages.identity())).hex()

    def run(self, task: Task, items: Iterable[Item]) -> Iterator[tuple[bytes, Result]]:
        fields = self.passages.template.fields
        wrapped = (
            Item(key, _with_longest(question, {name: question[name] for name in fields}))
            for key, question in items
        )
        return self.executor.run(replace(self.passages, inner=task), wrapped)

    def close(self) -> None:
        """The job closes its executor."""


def _with_longest(asked: Question, cells: Mapping[str, str]) -> Question:
    least = min(LONG_CELL, max((len(text.strip()) for text in cells.values()), default=0))
    longest = {name: text for name, text in cells.items() if len(text.strip()) >= max(1, least)}
    return {"longest": longest, "asked": asked}


def _shortened(asked: Question, documents: Sequence[Document], passages: Sequence[Passage]) -> Question:
    """A cell is looked for by its text, since {record} puts several in one field."""
    for document in sorted(documents, key=lambda document: -len(document.text)):  # one may hold another
        whole = document.text.strip()
        short = join([passage for passage in passages if passage.document == document], [document])
        asked = {
            name: value.replace(whole, short) if isinstance(value, str) else value
            for name, value in asked.items()
        }
    return asked


def _topics(task: PromptTask) -> tuple[str, ...]:
    if isinstance(task, LabelsTask):
        return (", ".join(task.labels),)
    if isinstance(task, FieldsTask):
        return tuple(_topic(name, member) for name, member in schemas.properties(task.schema).items())
    return ()


def _topic(name: str, member: Any) -> str:
    description = member.get("description") if isinstance(member, Mapping) else None
    return name.replace("_", " ") + (f": {description}" if description else "")
