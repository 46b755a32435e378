"""What a user asks of a batch, and the one place that assembles a task from it.

It needs no model, so mistakes cost no wait.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.media.vision import require_projector
from byheart.tables.table import Row, Table
from byheart.tasks.build import build_task
from byheart.tasks.distillation import Agreement, student_for
from byheart.tasks.images import ImageColumns
from byheart.tasks.long_rows import PassagesTask, for_long_rows
from byheart.tasks.methods.base import Methods
from byheart.tasks.methods.choice import Chooser, methods_for
from byheart.tasks.methods.examples import LabelledRow, read_examples
from byheart.tasks.prompted import PromptTask
from byheart.tasks.scoring import split_expect
from byheart.tasks.task import Executor, Task
from byheart.tasks.template import Template


class Assembly(NamedTuple):
    methods: Methods[PromptTask]
    task: Task  # what the rows get, with its method and its way with long rows
    passages: PassagesTask | None = None
    is_taught: Callable[[Row], bool] = lambda row: False
    agree: float | None = None  # for a run that names no rate

    @property
    def plain(self) -> PromptTask:
        """The prompt and the form of the answer alone."""
        return self.methods.plain

    def reading_long_rows(self, executor: Executor) -> Executor:
        """For asking a method about labelled rows, which must be read as the task's own rows are."""
        return self.passages.through(executor) if self.passages else executor

    def agreement(self, rate: float | None = None) -> Agreement | None:
        if (rate := self.agree if rate is None else rate) is None:
            return None
        if not (isinstance(rate, int | float) and 0.5 <= rate < 1):
            raise RequestError(
                f"agree must be at least 0.5 and below 1, such as 0.95, and not {rate!r}", param="agree"
            )
        return Agreement(rate, self.plain, student_for(self.plain), self.is_taught)


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The flags of `byheart batch`, and the keywords of `Model.batch`."""

    prompt: str
    schema: Mapping[str, Any] | None = None
    fields: str | Sequence[str] | None = None
    labels: str | Sequence[str] | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)  # of some of the labels
    multi_label: bool = False
    images: ImageColumns | None = None
    probabilities: bool = False
    expect: Sequence[str] = ()
    method: str | None = None
    long: str | None = None
    agree: float | None = None
    options: Mapping[str, object] = field(default_factory=dict)  # of sampling, over those of the settings

    @cached_property
    def template(self) -> Template:
        return Template.parse(self.prompt, self.images)

    @property
    def input_columns(self) -> list[str]:
        """Those that a table must have."""
        return [*self.template.columns, *(self.images.names if self.images else ())]

    @property
    def answer_columns(self) -> list[str]:
        """Those that hold the right answers, which the model is never shown."""
        return [split_expect(entry)[1] for entry in self.expect]

    def check(self, settings: Settings) -> None:
        """Raises for the mistakes that show before the input is read."""
        if self.template.images:
            require_projector(settings)

    def plain_task(self, settings: Settings, columns: Sequence[str], table: str) -> PromptTask:
        """For an input with these columns, which errors call `table`."""
        return build_task(
            self.template.bind(columns, table, hidden=self.answer_columns),
            settings,
            schema=self.schema,
            fields=self.fields,
            labels=self.labels,
            descriptions=self.descriptions,
            multi_label=self.multi_label,
            probabilities=self.probabilities,
            options=self.options,
        )

    def assemble(self, plain: PromptTask, labelled: Sequence[LabelledRow], settings: Settings) -> Assembly:
        methods = methods_for(plain, labelled, settings)
        methods.check(self.method)
        task = for_long_rows(plain, self.long, settings, Chooser(plain, methods, self.method))
        return Assembly(methods, task, task if isinstance(task, PassagesTask) else None, agree=self.agree)

    def assemble_for(
        self, settings: Settings, columns: Sequence[str], table: str, examples: Sequence[Table] = ()
    ) -> Assembly:
        plain = self.plain_task(settings, columns, table)
        return self.assemble(
            plain, read_examples(plain, examples, columns, self.expect) if examples else [], settings
        )
