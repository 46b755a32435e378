"""The methods for fields and free text."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from byheart.errors import RequestError
from byheart.tasks.methods.base import Choice, Methods, answer_all
from byheart.tasks.methods.examples import SHOWN, require_some, to_show
from byheart.tasks.prompted import Example, PromptTask
from byheart.tasks.task import Executor, Result, Task

log = logging.getLogger("byheart.progress")

METHODS = ("plain", "examples")


class FieldMethods(Methods[PromptTask]):
    def check(self, method: str | None) -> None:
        if method is not None and method not in METHODS:
            raise RequestError(
                f"method cannot be {method!r}; it is one of {', '.join(METHODS)}, "
                "and others are only for labels",
                param="method",
            )
        if method == "examples" and not self.labelled:
            raise RequestError(f"the method {method} needs examples", param="method")
        if method != "plain" and self.labelled:
            require_some(self._shown)

    def choose(self, executor: Executor) -> Choice:
        return Choice("examples" if self.labelled else "plain")

    def task(self, method: str, executor: Executor) -> Task:
        return self.plain if method == "plain" else replace(self.plain, examples=self._shown)

    def held_out(self, method: str, rows: Sequence[int], executor: Executor) -> list[Result | None]:
        shown = [example.question for example in self._shown] if method != "plain" else []
        unseen = [row for row in rows if self.labelled[row].question not in shown]
        results = answer_all(
            self.task(method, executor), [self.labelled[row].question for row in unseen], executor
        )
        return list(map(dict(zip(unseen, results, strict=True)).get, rows))

    @cached_property
    def _shown(self) -> tuple[Example, ...]:
        shown = to_show(self.plain, self.labelled, SHOWN)
        if 0 < len(shown) < len(self.labelled):
            log.info(
                "the prompt shows the first %d of the %d examples that fit", len(shown), len(self.labelled)
            )
        return shown
