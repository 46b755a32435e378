"""`--examples` and `--method`: from a plain task to the one that the rows get."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.store.protocol import digest
from byheart.tables.table import Kind, Row
from byheart.tasks.labelling import LABEL, LabelsTask
from byheart.tasks.methods.examples import SHOWN, SHOWN_CHARACTERS, LabelledRow, in_turns, shuffled, to_show
from byheart.tasks.methods.label_methods import METHODS, LabelMethods
from byheart.tasks.methods.trial import Standing, Verdict, standing_lines
from byheart.tasks.prompted import Example, PromptTask
from byheart.tasks.task import Executor, Notes, Question, Result, Task
from byheart.tasks.thresholds import Thresholds
from byheart.tasks.worker import Worker

log = logging.getLogger("byheart.progress")

MAX_LEARNT = 2000  # examples; the time to train grows with the cube
LEAST_FOR_A_TRIAL = 20

_VERSION = 1  # of the journal's note


def with_examples(
    task: PromptTask, examples: Sequence[LabelledRow], method: str | None, settings: Settings
) -> Task:
    """Without a `method`, labels get a trial, and any other task gets examples in its prompt."""
    if method is not None and method not in METHODS:
        raise RequestError(f"method cannot be {method!r}; it is one of {', '.join(METHODS)}", param="method")
    if method in ("calibrated", "classifier") and not isinstance(task, LabelsTask):
        raise RequestError(f"the method {method} is only for labels", param="method")
    if method == "calibrated" and task.template.images:  # its prior comes from empty texts
        raise RequestError("the method calibrated cannot be combined with images", param="method")
    if method in ("examples", "classifier") and not examples:
        raise RequestError(f"the method {method} needs examples", param="method")
    if method == "plain" or not (examples or method):
        return task
    if isinstance(task, LabelsTask):
        chooser = LabelChooser(task, _to_learn_from(task, examples), method, settings)
        if method == "examples":
            _require_some(chooser.shown())
        return chooser
    shown = _require_some(to_show(task, examples, SHOWN))
    if len(shown) < len(examples):
        log.info("the prompt shows the first %d of the %d examples that fit", len(shown), len(examples))
    return replace(task, examples=shown)


@dataclass(frozen=True)
class LabelChooser(Task):
    """Stands in for a labelling task until the model is at hand."""

    plain: LabelsTask
    examples: tuple[Example, ...]  # shuffled
    method: str | None
    settings: Settings

    def identity(self) -> object:
        return [self.plain.identity(), _VERSION, self.examples, self.settings.embedder]

    def outputs(self) -> dict[str, Kind]:
        return self.plain.outputs()

    def question(self, row: Row) -> Question:
        return self.plain.question(row)

    def answer(self, worker: Worker, question: Question) -> Result:
        raise AssertionError("rows go to the task that `settle` returns")

    def shown(self) -> tuple[Example, ...]:
        """The labels take turns. A trial needs at least half of the examples for itself."""
        count = len(self.examples)
        most = min(max(SHOWN, len(self.plain.labels)), count // 2 if count >= LEAST_FOR_A_TRIAL else count)
        labelled = (LabelledRow(question, {LABEL: answer}) for question, answer in in_turns(self.examples))
        return tuple(shuffled(to_show(self.plain, labelled, most)))

    def settle(self, executor: Executor, notes: Notes) -> Task:
        methods = LabelMethods(self.plain, self.examples, self.shown(), executor, self.settings)
        if self.method:
            return methods.task(self.method)
        if len(self.examples) < LEAST_FOR_A_TRIAL:
            log.info("a trial needs %d examples, so these go in the prompt untried", LEAST_FOR_A_TRIAL)
            return methods.task("examples")
        name = f"trial {digest(executor.identity, json.dumps(self.identity())).hex()}"
        is_new = False

        def run_trial() -> tuple[str, list[Standing]]:
            nonlocal is_new
            is_new = True
            log.info("trying the methods on up to %d held-out examples", len(methods.held_out))
            return methods.trial()

        winner, noted = notes.remember(name, run_trial)
        standings = [
            Standing(method, [Verdict(*each) for each in row], speed) for method, row, speed in noted
        ]
        log.info("%s", "\n".join(_report(winner, standings, is_new=is_new)))
        return methods.task(winner)


def _to_learn_from(task: LabelsTask, labelled: Sequence[LabelledRow]) -> tuple[Example, ...]:
    examples = [Example(question, right[LABEL]) for question, right in labelled]
    answers = {example.answer for example in examples}
    if examples and (missing := [label for label in task.labels if label not in answers]):
        named = ", ".join(missing[:5]) + f" and {len(missing) - 5} more" * (len(missing) > 5)
        log.warning("no example has the label %s, which the classifier will therefore never give", named)
    if len(examples) > MAX_LEARNT:
        log.info("of the %d examples, %d are used, with the labels in turns", len(examples), MAX_LEARNT)
    return tuple(shuffled(in_turns(shuffled(examples))[:MAX_LEARNT]))


def _require_some(shown: tuple[Example, ...]) -> tuple[Example, ...]:
    if not shown:
        raise RequestError(
            f"no example fits in the {SHOWN_CHARACTERS:,} characters that the prompt has for them, "
            "and has every value that is to be copied from its text",
            param="examples",
        )
    return shown


def _report(winner: str, standings: Sequence[Standing], *, is_new: bool) -> list[str]:
    thresholds = Thresholds()
    for verdict in next(standing.verdicts for standing in standings if standing.method == winner):
        thresholds.add(*verdict)
    return [
        "the trial on held-out examples" + ("" if is_new else ", as an earlier run found it") + ":",
        *standing_lines(standings),
        f"Method: {winner}; --method names another. On the held-out examples, by its probability:",
        *thresholds.lines(),
    ]
