"""The four methods for labels, made when they are first needed, and how each does on held-out examples."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from statistics import fmean

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tasks.labelling import LABEL, SHARES, LabelsTask, calibrated, label_result
from byheart.tasks.methods.classifying import ClassifierTask
from byheart.tasks.methods.trial import Standing, Verdict, race
from byheart.tasks.prompted import PROBABILITY, Example
from byheart.tasks.task import Executor, Item, Question, Result, Task

METHODS = ("classifier", "plain", "examples", "calibrated")  # the cheapest first, as it wins a tie

_MAX_HELD_OUT = 100
_EMPTY_TEXTS = ("N/A", "", "[MASK]")  # what the model answers to these is its bias


class LabelMethods:
    def __init__(
        self,
        plain: LabelsTask,
        examples: Sequence[Example],
        shown: tuple[Example, ...],
        executor: Executor,
        settings: Settings,
    ) -> None:
        self._plain, self._taught = plain, replace(plain, examples=shown)
        self._examples = examples
        self._executor = executor
        self._settings = settings
        unseen = (index for index, example in enumerate(examples) if example not in shown)
        self.held_out = list(islice(unseen, _MAX_HELD_OUT))
        self._seconds, self._timed = defaultdict[str, float](float), Counter[str]()

    def task(self, method: str) -> Task:
        if method == "classifier":
            return self._classifier
        if method == "calibrated":
            return replace(self._taught, prior=self._prior)
        return self._taught if method == "examples" else self._plain

    def trial(self) -> tuple[str, list[Standing]]:
        methods = [method for method in METHODS if self._can_run(method)]
        winner, verdicts = race(methods, len(self.held_out), self._judge)
        return winner, [Standing(method, verdicts[method], self._rows_an_hour(method)) for method in methods]

    def _can_run(self, method: str) -> bool:
        if method in ("classifier", "plain"):
            return True
        try:
            # This also reads the examples into the cache, which is no part of a row's time.
            return bool(self._prior) and (method == "calibrated" or bool(self._taught.examples))
        except RequestError:  # the context is too short for them
            return False

    @cached_property
    def _classifier(self) -> ClassifierTask:
        return ClassifierTask.train(self._plain, self._examples, self._settings)

    @cached_property
    def _prior(self) -> tuple[float, ...]:
        results = self._ask(
            self._taught, [dict.fromkeys(self._plain.template.fields, t) for t in _EMPTY_TEXTS]
        )
        if error := next((result.error for result in results if result.error), None):
            raise RequestError(f"the model's prior cannot be found: {error}")
        return tuple(map(fmean, zip(*(result.values[SHARES] for result in results), strict=True)))

    def _judge(self, methods: Sequence[str], rows: range) -> dict[str, list[Verdict]]:
        indices = [self.held_out[row] for row in rows]
        examples = [self._examples[index] for index in indices]
        results: dict[str, list[Result]] = {}
        if "classifier" in methods:  # each is held out in its turn, so it learns from as many as the run's
            results["classifier"] = list(map(self._classifier.left_out, indices))
        if "plain" in methods:
            results["plain"] = self._timed_ask("plain", examples)
        if "examples" in methods or "calibrated" in methods:
            results["examples"] = self._timed_ask("examples", examples)
            results["calibrated"] = list(map(self._calibrate, results["examples"]))
        return {method: list(map(_verdict, results[method], examples)) for method in methods}

    def _calibrate(self, result: Result) -> Result:
        if result.error is not None:
            return result
        shares = dict(zip(self._plain.labels, result.values[SHARES], strict=True))
        return label_result(calibrated(shares, self._prior))

    def _timed_ask(self, method: str, examples: Sequence[Example]) -> list[Result]:
        start = time.perf_counter()
        results = self._ask(
            self._plain if method == "plain" else self._taught, [e.question for e in examples]
        )
        self._seconds[method] += time.perf_counter() - start
        self._timed[method] += len(results)
        return results

    def _ask(self, task: LabelsTask, questions: Sequence[Question]) -> list[Result]:
        items = [Item(index.to_bytes(4), question) for index, question in enumerate(questions)]
        results = dict(self._executor.run(replace(task, tells_shares=True), items))
        return [results[item.key] for item in items]

    def _rows_an_hour(self, method: str) -> float:
        if method == "classifier":
            return 3600 * len(self._examples) / self._classifier.seconds
        method = "examples" if method == "calibrated" else method
        return 3600 * self._timed[method] / self._seconds[method]


def _verdict(result: Result, example: Example) -> Verdict:
    return Verdict(
        result.values.get(PROBABILITY.format(LABEL), 0.0), result.values.get(LABEL) == example.answer
    )
