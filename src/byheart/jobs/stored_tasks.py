"""Stored tasks in Python: what `byheart task` and `byheart batch --task` do."""

import datetime
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, Unpack, overload

from narwhals.typing import IntoDataFrameT, IntoLazyFrame

from byheart.config.settings import Settings
from byheart.errors import EngineError, RequestError
from byheart.jobs.journal import Journal
from byheart.jobs.keywords import Keywords, Rows, TaskOptions, as_names, with_date_order
from byheart.jobs.served.live import LiveExecutor
from byheart.jobs.stream import PythonJob, as_table
from byheart.runtime.language import Runtime
from byheart.store.records import UnreadableRecordError
from byheart.tables.table import Row
from byheart.tasks.definition import Assembly, Definition
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.stored.answering import assemble_stored, plain_task
from byheart.tasks.stored.library import StoredRevision, TaskLibrary
from byheart.tasks.stored.record import OF_THE_MODEL, Revision, TaughtRow, lasting_name
from byheart.tasks.stored.teaching import Teacher, corrections_for

log = logging.getLogger("byheart.progress")


@dataclass(frozen=True)
class TaskInfo:
    """One revision of a stored task."""

    name: str
    revision: int
    model: str
    definition: dict[str, Any]
    created: datetime.datetime
    taught: int  # rows
    method: str
    # Held-out rows that were right, and their count: for the revision before this one, and for this one.
    before: tuple[int, int] | None
    after: tuple[int, int] | None


class Tasks:
    """The stored tasks. It takes the settings that `load` does, and threads may share it.

    A task's model is loaded when it is first needed, and stays until `close`.
    """

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings.load(settings)
        self._library = TaskLibrary(self._settings)
        self._teacher = Teacher(
            self._library, self._settings, lambda each: closing(self._executor(each)), _report
        )
        self._runtimes: dict[object, Runtime] = {}
        self._is_closed = False
        self._loading, self._changing = threading.Lock(), threading.Lock()

    def save(
        self,
        name: str,
        model: str | os.PathLike[str],
        prompt: str = "{record}",
        **options: Unpack[TaskOptions],
    ) -> TaskInfo:
        """Store a model and the keywords of `Model.batch` under a name. The rows of `examples` are taught.

        A name that exists keeps what it was taught, and gets a new revision unless nothing has changed.
        """
        definition, settings, _ = Keywords.read(prompt, options, self._settings)
        revision = Revision.of(lasting_name(os.fspath(model)), definition, settings)
        examples = options.get("examples")
        rows = (
            [] if examples is None else _to_teach("examples", examples, revision, settings, definition.expect)
        )
        with self._changing:
            return _info(self._teacher.save(name, revision, rows))

    @overload
    def run(
        self, name: str, rows: IntoDataFrameT, *, agree: float | None = None, resume: str | None = None
    ) -> IntoDataFrameT: ...
    @overload
    def run(
        self, name: str, rows: IntoLazyFrame, *, agree: float | None = None, resume: str | None = None
    ) -> Any: ...
    @overload
    def run(
        self, name: str, rows: Rows, *, agree: float | None = None, resume: str | None = None
    ) -> Iterator[Row]: ...
    def run(self, name: str, rows: Any, *, agree: float | None = None, resume: str | None = None) -> Any:
        """Add the answers of NAME or NAME@REVISION to rows, as `Model.batch` does."""
        stored = self._library.get(name)
        settings = stored.revision.applied_to(self._settings)
        load = partial(self._executor, stored.revision)

        def assemble(own: Definition, columns: Sequence[str], table: str) -> Assembly:
            plain_task(own, settings, columns, table)  # finds what it can before the model is loaded
            executor = load()

            def fit() -> Assembly:
                assembly = assemble_stored(stored, settings, columns, table, images=own.images)
                with closing(Journal(None)) as notes:
                    return assembly._replace(task=assembly.task.settle(executor, notes))

            return executor.fitted((str(stored), stored.revision.created, own.images, *columns), fit)

        job = PythonJob(stored.revision.define(), settings, assemble, load, agree=agree, resume=resume)
        return job.fill(rows)

    def teach(
        self, name: str, rows: Any, *, expect: str | Sequence[str] = (), date_order: DateOrder | None = None
    ) -> TaskInfo:
        """Teach right answers, which makes a new revision unless the task knows them all.

        Of rows that `run` gave, only those that were changed, or have an x under `accept`, are taught.
        """
        if "@" in name:
            raise RequestError(
                f"only a task's latest revision can be taught, so write {name.partition('@')[0]}"
            )
        settings = with_date_order(self._settings, date_order)
        with self._changing:
            last = self._library.get(name)
            taught = _to_teach("the input", rows, last.revision, settings, as_names(expect))
            return _info(self._teacher.teach(last, taught))

    def show(self, name: str) -> TaskInfo:
        """NAME's latest revision, or NAME@REVISION."""
        return _info(self._library.get(name))

    def remove(self, name: str) -> None:
        """Remove a task, with all of its revisions and taught rows."""
        if "@" in name:
            raise RequestError(f"a revision cannot be removed alone; {name.partition('@')[0]} names them all")
        self._library.remove(name)

    def close(self) -> None:
        """Stop the models and save their caches; running requests fail."""
        with self._loading:
            self._is_closed = True
            while self._runtimes:
                self._runtimes.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _executor(self, revision: Revision) -> LiveExecutor:
        model, settings = revision.model, revision.applied_to(self._settings)
        key = (model, settings.model_dump_json(include=set(OF_THE_MODEL)))
        with self._loading:
            if self._is_closed:
                raise EngineError("these tasks were closed; open them again with byheart.Tasks()")
            if key not in self._runtimes:
                self._runtimes[key] = Runtime(model, settings)
            return LiveExecutor(self._runtimes[key], settings, poll=lambda: None, count_usage=lambda _: None)

    def list(self) -> list[TaskInfo]:
        """The latest revision of each task, by name. A damaged one is left out, with a warning."""
        found = []
        for name in self._library.names():
            try:
                found.append(self.show(name))
            except UnreadableRecordError as error:
                log.warning("%s", error)
        return found


def _report(lines: Sequence[str]) -> None:
    log.info("the trial on held-out examples:\n%s", "\n".join(lines))


def _to_teach(
    name: str, rows: object, revision: Revision, settings: Settings, expect: Sequence[str]
) -> list[TaughtRow]:
    read = partial(as_table, name, rows, settings=settings)
    return corrections_for(revision, settings, read, expect, settings.date_order).rows


def _info(stored: StoredRevision) -> TaskInfo:
    own = stored.revision
    before, after = ((each.right, each.count) if each else None for each in (own.before, own.after))
    return TaskInfo(
        stored.name,
        stored.number,
        own.model,
        own.definition,
        own.created,
        own.taught,
        own.method,
        before,
        after,
    )
