"""Saves, teaches and runs one tenant's tasks, as `byheart task` and `byheart batch` do."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

from byheart.config.groups import AnswerSettings
from byheart.config.settings import Settings
from byheart.errors import EngineError, RequestError, SettingsError
from byheart.jobs.distilling import runner_for
from byheart.jobs.executor import TICK_SECONDS
from byheart.jobs.journal import Journal
from byheart.jobs.keywords import Keywords, TaskOptions
from byheart.jobs.served.live import LiveExecutor
from byheart.jobs.task_models import find_model, model_for, name_in_tasks
from byheart.protocols.extensions.tasks import NewTask
from byheart.runtime.language import Runtime
from byheart.runtime.pool import ServedModel
from byheart.runtime.registry import FIRST_MODELS_OWN, ModelRegistry
from byheart.store.records import UnreadableRecordError
from byheart.tables.table import Table, table_of
from byheart.tasks.definition import Assembly
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.stored.answering import assemble_stored
from byheart.tasks.stored.library import StoredRevision, TaskLibrary
from byheart.tasks.stored.record import Revision
from byheart.tasks.stored.teaching import Teacher, corrections_for
from byheart.tasks.task import Result, Task


class Answered(NamedTuple):
    task: Task
    results: list[Result]
    seconds_per_row: float | None


@dataclass(frozen=True)
class ServedTasks:
    """For one request. Its methods block, so keep them off event loops."""

    models: ModelRegistry
    tenant: str
    count_usage: Callable[[str, Counter[str]], None]  # a row's tokens, under its model's name
    stopped: threading.Event = field(default_factory=threading.Event)  # set it when nobody waits any more

    @property
    def settings(self) -> Settings:
        return self.models.settings.for_tenant(self.tenant)

    @property
    def library(self) -> TaskLibrary:
        return TaskLibrary(self.settings, self.settings.max_files_mb)

    def get(self, reference: str) -> StoredRevision:
        with _as_the_clients(reference):
            return self.library.get(reference)

    def save(self, name: str, body: NewTask) -> StoredRevision:
        with _as_the_clients(name):
            last = None if body.model else self.library.find(name)
            kept = find_model(self.models, last.revision) if last else None
            model = kept or self.models.choose(body.model, "language")
            keywords = cast(TaskOptions, body.keywords())
            definition, settings, _ = Keywords.read(body.prompt, keywords, self._for_saving(model))
            revision, rows = Revision.of(name_in_tasks(model), definition, settings), []
            if body.examples:
                examples = table_of("examples", body.examples)
                found = corrections_for(
                    revision, settings, lambda _: examples, definition.expect, settings.date_order
                )
                rows = found.rows
            return self._teacher.save(name, revision, rows)

    def teach(
        self,
        last: StoredRevision,
        read: Callable[[list[str]], Table],
        expect: Sequence[str],
        order: DateOrder | None,
    ) -> StoredRevision:
        """The same revision, if it knows all of the rows already."""
        with _as_the_clients(last.name):
            order = order or self.settings.date_order
            return self._teacher.teach(
                last, corrections_for(last.revision, self.settings, read, expect, order).rows
            )

    def run(self, stored: StoredRevision, table: Table) -> Answered:
        settings = stored.revision.applied_to(self.settings)
        with (
            _as_the_clients(stored.name),
            self._executor(stored.revision) as executor,
            closing(Journal(None)) as journal,
        ):

            def fit() -> Assembly:
                assembly = assemble_stored(stored, settings, table.columns, table.name)
                return assembly._replace(task=assembly.task.settle(executor, journal))

            assembly = executor.fitted((str(stored), stored.revision.created, *table.columns), fit)
            runner = runner_for(assembly.task, executor, journal, assembly.agreement(), settings)
            start = time.perf_counter()
            results = list(runner.answer(table.rows))
            seconds = time.perf_counter() - start
            return Answered(runner.task, results, runner.tally.seconds_per_row(seconds))

    def _for_saving(self, model: ServedModel) -> Settings:
        """A server's defaults for chats, such as its temperature, are no part of a task."""
        unset = {name: field.default for name, field in AnswerSettings.model_fields.items()}
        unset |= {} if model is self.models.served[0] else dict.fromkeys(FIRST_MODELS_OWN)
        settings = self.settings.model_copy(update=unset)
        settings.model_fields_set.difference_update(unset)
        return settings

    @property
    def _teacher(self) -> Teacher:
        return Teacher(self.library, self.settings, self._executor)

    @contextmanager
    def _executor(self, revision: Revision) -> Iterator[LiveExecutor]:
        model = model_for(self.models, revision)
        with self.models.lease(model) as loading:
            while not wait([loading], TICK_SECONDS).done:
                self._stop_if_left()
            runtime = loading.result()
            if not isinstance(runtime, Runtime):
                raise RequestError(f"a task needs a language model, which {model.name} is not")
            settings, count_usage = revision.applied_to(self.settings), partial(self.count_usage, model.name)
            yield LiveExecutor(runtime, settings, self._stop_if_left, count_usage)
        self._stop_if_left()

    def _stop_if_left(self) -> None:
        if self.stopped.is_set():
            raise EngineError("the client has left")


@contextmanager
def _as_the_clients(name: str) -> Iterator[None]:
    """On the command line a task's mistakes are those of settings, and a message may name a file."""
    try:
        yield
    except UnreadableRecordError as error:
        raise RequestError(f"the file of the task {name} {error.fault}", code="record_unreadable") from None
    except SettingsError as error:
        raise RequestError(str(error)) from error
