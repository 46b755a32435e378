"""`--examples` and `--method`: from a plain task to the one that the rows get."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from byheart.config.settings import Settings
from byheart.store.protocol import digest
from byheart.tables.table import cell_text
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.methods.base import Choice, Methods
from byheart.tasks.methods.examples import LabelledRow
from byheart.tasks.methods.field_methods import FieldMethods
from byheart.tasks.methods.label_methods import LabelMethods
from byheart.tasks.prompted import PromptTask
from byheart.tasks.task import Executor, Notes, Task, Wrapper

log = logging.getLogger("byheart.progress")

_VERSION = 3  # raise it with any change to how a method is chosen


def methods_for(
    plain: PromptTask, labelled: Sequence[LabelledRow], settings: Settings
) -> Methods[PromptTask]:
    if isinstance(plain, LabelsTask):
        return LabelMethods(plain, labelled, settings)
    return FieldMethods(plain, labelled, settings)


@dataclass(frozen=True)
class Chooser(Wrapper):
    """Stands in for a plain task until the model is at hand."""

    methods: Methods[PromptTask]
    method: str | None

    def identity(self) -> object:
        taught = digest(json.dumps(self.methods.labelled, default=cell_text)).hex()
        return [self.inner.identity(), _VERSION, taught, self.method, self.methods.settings.embedder]

    def settle(self, executor: Executor, notes: Notes) -> Task:
        return self.methods.task(self.method or self._choose(executor, notes), executor)

    def _choose(self, executor: Executor, notes: Notes) -> str:
        is_new = False

        def choose() -> Choice:
            nonlocal is_new
            is_new = True
            if notes.has_rows_of_first_release():
                return self.methods.choose_as_first_released(executor)
            return self.methods.choose(executor)

        name = f"trial {digest(executor.identity, json.dumps(self.identity())).hex()}"
        method, report = notes.remember(name, choose)
        if report:
            heading = "the trial on held-out examples" + ("" if is_new else ", as an earlier run found it")
            log.info("%s:\n%s", heading, "\n".join(report))
        return method
