"""What a user asks of a batch, and the one place that assembles a task from it.

It needs no model, so mistakes cost no wait.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from byheart.config.settings import Settings
from byheart.media.vision import require_projector
from byheart.tables.table import Table
from byheart.tasks.build import build_task
from byheart.tasks.images import ImageColumns
from byheart.tasks.long_rows import for_long_rows
from byheart.tasks.methods.choice import Chooser, methods_for
from byheart.tasks.methods.examples import read_examples
from byheart.tasks.prompted import PromptTask
from byheart.tasks.scoring import split_expect
from byheart.tasks.task import Task
from byheart.tasks.template import Template


class Assembly(NamedTuple):
    plain: PromptTask  # the prompt and the form of the answer alone
    task: Task  # what the rows get, with its examples and its way with long rows


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The flags of `byheart batch`, and the keywords of `Model.batch`."""

    prompt: str
    schema: Mapping[str, Any] | None = None
    fields: str | Sequence[str] | None = None
    labels: str | Sequence[str] | None = None
    images: ImageColumns | None = None
    probabilities: bool = False
    expect: Sequence[str] = ()
    method: str | None = None
    long: str | None = None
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

    def assemble(
        self, settings: Settings, columns: Sequence[str], table: str, examples: Sequence[Table] = ()
    ) -> Assembly:
        """For an input with these columns, which errors call `table`."""
        plain = build_task(
            self.template.bind(columns, table, hidden=self.answer_columns),
            settings,
            schema=self.schema,
            fields=self.fields,
            labels=self.labels,
            probabilities=self.probabilities,
            options=self.options,
        )
        known = read_examples(plain, examples, columns, self.expect) if examples else []
        methods = methods_for(plain, known, settings)
        methods.check(self.method)
        taught = Chooser(plain, methods, self.method)
        return Assembly(plain, for_long_rows(plain, self.long, settings, taught))
