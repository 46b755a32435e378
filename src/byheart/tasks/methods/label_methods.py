"""The four methods for labels, made when they are first needed, and how each does on held-out examples."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from statistics import fmean

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tasks.labelling import LABEL, SHARES, LabelsTask
from byheart.tasks.methods.base import Choice, Methods, answer_all
from byheart.tasks.methods.classifying import ClassifierTask
from byheart.tasks.methods.examples import SHOWN, LabelledRow, in_turns, require_some, shuffled, to_show
from byheart.tasks.methods.trial import Standing, Verdict, race, trial_report
from byheart.tasks.prompted import PROBABILITY, Example
from byheart.tasks.task import Executor, Result, Task

log = logging.getLogger("byheart.progress")

MAX_LEARNT = 2000  # examples; the time to train grows with the cube
LEAST_FOR_A_TRIAL = 20
METHODS = ("classifier", "plain", "examples", "calibrated")  # the cheapest first, as it wins a tie

_MAX_HELD_OUT = 100
_EMPTY_TEXTS = ("N/A", "", "[MASK]")  # what the model answers to these is its bias


class LabelMethods(Methods[LabelsTask]):
    def __init__(self, plain: LabelsTask, labelled: Sequence[LabelledRow], settings: Settings) -> None:
        super().__init__(plain, labelled, settings)
        self._all = [Example(row.question, row.right[LABEL]) for row in labelled]
        if len(labelled) > MAX_LEARNT:
            log.info("of the %d examples, %d are used, with the labels in turns", len(labelled), MAX_LEARNT)
        self._examples = shuffled(in_turns(shuffled(self._all))[:MAX_LEARNT])
        self._taught = replace(plain, examples=self._to_show())
        self._known_prior: tuple[float, ...] = ()
        self._seconds, self._timed = defaultdict[str, float](float), Counter[str]()

    def check(self, method: str | None) -> None:
        if method is not None and method not in METHODS:
            raise RequestError(
                f"method cannot be {method!r}; it is one of {', '.join(METHODS)}", param="method"
            )
        if method == "calibrated" and self.plain.template.images:  # its prior comes from empty texts
            raise RequestError("the method calibrated cannot be combined with images", param="method")
        if method in ("examples", "classifier") and not self.labelled:
            raise RequestError(f"the method {method} needs examples", param="method")
        if method == "examples":
            require_some(self._taught.examples)

    def choose(self, executor: Executor) -> Choice:
        if not self.labelled:
            return Choice("plain")
        if len(self._examples) < LEAST_FOR_A_TRIAL:
            log.info("a trial needs %d examples, so these go in the prompt untried", LEAST_FOR_A_TRIAL)
            return Choice("examples")
        unseen = (example for example in self._examples if example not in self._taught.examples)
        held_out = list(islice(unseen, _MAX_HELD_OUT))
        log.info("trying the methods on up to %d held-out examples", len(held_out))

        def judge(methods: Sequence[str], rows: range) -> dict[str, list[Verdict]]:
            examples = [held_out[row] for row in rows]
            return {
                method: list(map(_verdict, self._held_out(method, examples, executor), examples))
                for method in methods
            }

        methods = [method for method in METHODS if self._can_run(method, executor)]
        winner, verdicts = race(methods, len(held_out), judge)
        standings = [Standing(method, verdicts[method], self._rows_an_hour(method)) for method in methods]
        return Choice(winner, trial_report(winner, standings))

    def task(self, method: str, executor: Executor) -> Task:
        if method == "classifier":
            return self._classifier
        if method == "calibrated":
            return replace(self._taught, prior=self._prior(executor))
        return self._taught if method == "examples" else self.plain

    def held_out(self, method: str, rows: Sequence[int], executor: Executor) -> list[Result | None]:
        shown = self._taught.examples if method in ("examples", "calibrated") else ()
        unseen = [row for row in rows if self._all[row] not in shown and self._all[row] in self._examples]
        results = self._held_out(method, [self._all[row] for row in unseen], executor)
        return list(map(dict(zip(unseen, results, strict=True)).get, rows))

    def _to_show(self) -> tuple[Example, ...]:
        """The labels take turns. A trial needs at least half of the examples for itself."""
        count = len(self._examples)
        most = min(max(SHOWN, len(self.plain.labels)), count // 2 if count >= LEAST_FOR_A_TRIAL else count)
        labelled = (LabelledRow(question, {LABEL: answer}) for question, answer in in_turns(self._examples))
        return tuple(shuffled(to_show(self.plain, labelled, most)))

    def _can_run(self, method: str, executor: Executor) -> bool:
        if method in ("classifier", "plain"):
            return True
        try:
            # This also reads the examples into the cache, which is no part of a row's time.
            return bool(self._prior(executor)) and (method == "calibrated" or bool(self._taught.examples))
        except RequestError:  # the context is too short for them
            return False

    @cached_property
    def _classifier(self) -> ClassifierTask:
        return ClassifierTask.train(self.plain, self._examples, self.settings)

    def _prior(self, executor: Executor) -> tuple[float, ...]:
        if not self._known_prior:
            empty = [dict.fromkeys(self.plain.template.fields, text) for text in _EMPTY_TEXTS]
            results = answer_all(replace(self._taught, tells_shares=True), empty, executor)
            if error := next((result.error for result in results if result.error), None):
                raise RequestError(f"the model's prior cannot be found: {error}")
            self._known_prior = tuple(
                map(fmean, zip(*(result.values[SHARES] for result in results), strict=True))
            )
        return self._known_prior

    def _held_out(self, method: str, examples: Sequence[Example], executor: Executor) -> list[Result]:
        if method == "classifier":  # each is held out in its turn, so it learns from as many as the run's
            return [self._classifier.left_out(self._examples.index(example)) for example in examples]
        task, start = self.task(method, executor), time.perf_counter()
        results = answer_all(task, [example.question for example in examples], executor)
        self._seconds[method] += time.perf_counter() - start
        self._timed[method] += len(results)
        return results

    def _rows_an_hour(self, method: str) -> float:
        if method == "classifier":
            return 3600 * len(self._examples) / self._classifier.seconds
        return 3600 * self._timed[method] / self._seconds[method]


def _verdict(result: Result, example: Example) -> Verdict:
    return Verdict(
        result.values.get(PROBABILITY.format(LABEL), 0.0), result.values.get(LABEL) == example.answer
    )
