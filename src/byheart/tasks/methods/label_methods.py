"""The methods for labels, made when they are first needed, and how each does on held-out examples."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from byheart.config.settings import Settings
from byheart.errors import ModelError, RequestError
from byheart.retrieval.encoders import Embedder
from byheart.tasks.labelling import LABEL, SHARES, LabelsTask
from byheart.tasks.methods.base import Choice, Methods, answer_all
from byheart.tasks.methods.classifying import ClassifierTask
from byheart.tasks.methods.combined import COMBINED, CombinedMultiTask, CombinedTask
from byheart.tasks.methods.examples import SHOWN, LabelledRow, in_turns, require_some, shuffled, to_show
from byheart.tasks.methods.meanings import Meanings, may_have_meanings
from byheart.tasks.methods.trial import LEAST_FOR_A_TRIAL, MAX_HELD_OUT, Standing, Verdict, race, trial_report
from byheart.tasks.multi_labelling import MultiLabelTask
from byheart.tasks.prompted import PROBABILITY, Example
from byheart.tasks.task import Executor, Result, Task

log = logging.getLogger("byheart.progress")

MAX_LEARNT = 2000  # examples; the time to train grows with the cube
METHODS = ("classifier", COMBINED, "plain", "examples", "calibrated")  # the cheapest first: it wins a tie

_MULTI_LABEL_METHODS = (COMBINED, "plain")
_EMPTY_TEXTS = ("N/A", "", "[MASK]")  # what the model answers to these is its bias


class LabelMethods(Methods[LabelsTask]):
    def __init__(self, plain: LabelsTask, labelled: Sequence[LabelledRow], settings: Settings) -> None:
        super().__init__(plain, labelled, settings)
        self._is_multi = isinstance(plain, MultiLabelTask)
        self._names = _MULTI_LABEL_METHODS if self._is_multi else METHODS
        self._all = [Example(row.question, plain.write_answer(row.question, row.right)) for row in labelled]
        self._atypical = {
            json.dumps(example)
            for example, row in zip(self._all, labelled, strict=True)
            if not row.is_typical
        }
        if len(labelled) > MAX_LEARNT:
            log.info("of the %d examples, %d are used, with the labels in turns", len(labelled), MAX_LEARNT)
        self._examples = shuffled(in_turns(shuffled(self._all))[:MAX_LEARNT])
        self._taught = replace(plain, examples=() if self._is_multi else self._to_show())
        self._known_prior: tuple[float, ...] = ()
        self._seconds, self._timed = defaultdict[str, float](float), Counter[str]()

    def check(self, method: str | None) -> None:
        if method is not None and method not in self._names:
            raise RequestError(
                f"method cannot be {method!r}; it is one of {', '.join(self._names)}", param="method"
            )
        if method == "calibrated" and self.plain.template.images:  # its prior comes from empty texts
            raise RequestError("the method calibrated cannot be combined with images", param="method")
        if method in ("examples", "classifier") and not self.labelled:
            raise RequestError(f"the method {method} needs examples", param="method")
        if method == "examples":
            require_some(self._taught.examples)

    def choose(self, executor: Executor) -> Choice:
        return self._choose(self._names, executor)

    def choose_as_first_released(self, executor: Executor) -> Choice:
        log.info("byheart 0.1.0 began this job, so it keeps its methods; --method combined starts afresh")
        return self._choose([method for method in self._names if method != COMBINED], executor)

    def _choose(self, among: Sequence[str], executor: Executor) -> Choice:
        typical = [example for example in self._examples if json.dumps(example) not in self._atypical]
        if len(typical) < LEAST_FOR_A_TRIAL:
            return Choice(self._untried(among))
        held_out = [example for example in typical if example not in self._taught.examples][:MAX_HELD_OUT]
        log.info("trying the methods on up to %d held-out examples", len(held_out))

        def judge(methods: Sequence[str], rows: range) -> dict[str, list[Verdict]]:
            examples = [held_out[row] for row in rows]
            return {
                method: list(map(self._verdict, self._held_out(method, examples, executor), examples))
                for method in methods
            }

        methods = [method for method in among if self._can_run(method, executor)]
        winner, verdicts = race(methods, len(held_out), judge)
        standings = [Standing(method, verdicts[method], self._rows_an_hour(method)) for method in methods]
        return Choice(winner, trial_report(winner, standings))

    def task(self, method: str, executor: Executor) -> Task:
        if method == "classifier":
            return self._classifier
        if method == COMBINED:
            return self._combined_with_bias(executor) if self._examples or self._meanings else self.plain
        if method == "calibrated":
            return replace(self._taught, prior=self._prior(executor))
        return self._taught if method == "examples" else self.plain

    def held_out(self, method: str, rows: Sequence[int], executor: Executor) -> list[Result | None]:
        # To hold out an example that is shown takes a new prompt, which is worth it only if all are shown.
        is_costly = method in ("examples", "calibrated") and len(self._examples) >= LEAST_FOR_A_TRIAL
        shown = self._taught.examples if is_costly else ()
        unseen = [row for row in rows if self._all[row] not in shown and self._all[row] in self._examples]
        results = self._held_out(method, [self._all[row] for row in unseen], executor)
        return list(map(dict(zip(unseen, results, strict=True)).get, rows))

    def _untried(self, among: Sequence[str]) -> str:
        if self.labelled:
            message = "no trial of methods yet: it needs %d examples that were not picked for being hard"
            log.info(message, LEAST_FOR_A_TRIAL)
        is_few = len(self._examples) < LEAST_FOR_A_TRIAL
        if COMBINED in among and (self._meanings or not is_few):
            return COMBINED
        if self._taught.examples:
            return "examples"
        return COMBINED if COMBINED in among and self.labelled else "plain"

    def _to_show(self) -> tuple[Example, ...]:
        """The labels take turns. A trial needs at least half of its examples for itself."""
        count = len(self._examples)
        typical = sum(json.dumps(example) not in self._atypical for example in self._examples)
        room = typical // 2 if typical >= LEAST_FOR_A_TRIAL else count
        most = min(max(SHOWN, len(self.plain.labels)), room)
        labelled = (LabelledRow(question, {LABEL: answer}) for question, answer in in_turns(self._examples))
        return tuple(shuffled(to_show(self.plain, labelled, most)))

    def _can_run(self, method: str, executor: Executor) -> bool:
        if method == "classifier":  # the examples cannot show that it never gives a label which they lack
            return len({example.answer for example in self._examples}) == len(self.plain.labels)
        if method in (COMBINED, "plain"):
            return True
        try:
            # This also reads the examples into the cache, which is no part of a row's time.
            return bool(self._prior(executor)) and (method == "calibrated" or bool(self._taught.examples))
        except RequestError:  # the context is too short for them
            return False

    @cached_property
    def _classifier(self) -> ClassifierTask:
        with self._embedder() as embedder:
            return ClassifierTask.train(self.plain, self._examples, embedder)

    @cached_property
    def _meanings(self) -> Meanings | None:
        if not may_have_meanings(self.plain):
            return None
        with self._embedder() as embedder:
            return Meanings.of(self.plain, embedder)

    @cached_property
    def _combined(self) -> CombinedTask:
        kind, meanings = CombinedMultiTask if self._is_multi else CombinedTask, self._meanings
        with self._embedder() as embedder:
            return kind.train(self.plain, self._examples, meanings, embedder)

    def _combined_with_bias(self, executor: Executor) -> CombinedTask:
        if not (self._combined.bias or self._is_multi):
            empty = dict.fromkeys(self.plain.template.fields, _EMPTY_TEXTS[0])
            (result,) = answer_all(replace(self.plain, tells_shares=True), [empty], executor)
            if result.error:
                raise RequestError(f"the prompt and the labels cannot be read: {result.error}")
            self._combined = replace(self._combined, bias=tuple(result.values[SHARES]))
        return self._combined

    def _embedder(self) -> Embedder:
        try:
            return Embedder(self.settings)
        except ModelError as error:
            raise ModelError(
                f"labels need the embedder {self.settings.embedder}, unless you give --method plain: {error}"
            ) from error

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
        if isinstance(task, CombinedTask):
            task = replace(task, holds_out=True)
        if isinstance(task, LabelsTask) and any(example in task.examples for example in examples):
            results = [_without_showing(example, task, executor) for example in examples]
        else:
            results = answer_all(task, [example.question for example in examples], executor)
        self._seconds[method] += time.perf_counter() - start
        self._timed[method] += len(results)
        return results

    def _verdict(self, result: Result, example: Example) -> Verdict:
        (column,) = self.plain.answers()
        return Verdict(result.values.get(PROBABILITY.format(column), 0.0), result.text == example.answer)

    def _rows_an_hour(self, method: str) -> float:
        if method == "classifier":
            return 3600 * len(self._examples) / self._classifier.seconds
        return 3600 * self._timed[method] / self._seconds[method]


def _without_showing(example: Example, task: LabelsTask, executor: Executor) -> Result:
    others = tuple(other for other in task.examples if other != example)
    return answer_all(replace(task, examples=others), [example.question], executor)[0]
