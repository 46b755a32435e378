"""`--agree`: a student learns from the model's answers, and takes the rows where it is known to agree.

Rows go in blocks. The rows that the model gets whatever the student says are a random sample, and only they
measure the student. Nothing here depends on a clock or on what was cached, so a resumed run is the same run.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.store.protocol import digest
from byheart.tables.table import Row, Unreadable
from byheart.tasks.fields import PICKED
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.labelling import LABEL, LabelsTask
from byheart.tasks.methods.base import answer_all
from byheart.tasks.methods.choice import methods_for
from byheart.tasks.methods.examples import LabelledRow
from byheart.tasks.methods.picking import PICKER
from byheart.tasks.methods.trial import interval
from byheart.tasks.prompted import PROBABILITY, PromptTask
from byheart.tasks.task import Executor, Question, Result, Task

BLOCK_ROWS = 100
STUDENT = "student"  # in `answered_by`

# The share of rows that the model gets at random, until the sample has so many. The last goes on as an audit.
_SAMPLED_SHARES = ((200, 1.0), (400, 0.5), (600, 0.25), (math.inf, 0.08))
_MOST_LEARNT = 2000  # rows
_REFIT_GROWTH = 1.3  # the student is fitted again once it has so many times the rows to learn from
_Z = 1.645  # the agreement is at least the promised rate, with a confidence of 95%
_DRIFT_Z = 2.6  # this is tested after every block, so it has to be surer
_AUDITS_WATCHED = 60  # the latest ones
_DRIFT_CHANCE = 0.02  # an audit as bad as this one would be rarer, if the promise held
_LEAST_FALL = 0.15  # in the share of rows that the student is sure of

Ask = Callable[[Sequence[Row]], list[Result]]  # the model's answers


class Agreement(NamedTuple):
    """What `--agree` asks for."""

    rate: float
    plain: PromptTask
    student: str  # a method
    is_taught: Callable[[Row], bool]


@dataclass
class DistillationTally:
    skipped: int = 0  # rows that the model never saw
    audited: int = 0  # rows that the student would have taken, and the model answered too
    agreed: int = 0  # of those
    drifts: int = 0
    speeds: list[float] = field(default_factory=list)  # rows a second, by block


class _Student(NamedTuple):
    task: Task
    threshold: float  # it takes the rows where it is at least this sure
    coverage: float  # the share of the sample that it would take
    sampled: int  # the size of that sample
    learnt: int  # how many rows had been answered when it was fitted


class Distillation:
    def __init__(self, agreement: Agreement, executor: Executor, settings: Settings) -> None:
        self.tally = DistillationTally()
        self._agreement = agreement
        self._executor = executor
        self._settings = settings
        self._seen = 0  # rows
        self._answered = 0  # different rows, by the model
        self._known: dict[str, LabelledRow] = {}  # the latest of those
        self._sample: set[str] = set()  # of them, the ones since the last drift that were drawn at random
        self._audits: list[bool] = []
        self._student: _Student | None = None

    def answer(self, rows: Sequence[Row], ask: Ask) -> list[Result]:
        """For the next block."""
        questions = {index: question for index, row in enumerate(rows) if (question := self._question(row))}
        share = next(share for size, share in _SAMPLED_SHARES if len(self._sample) < size)
        drawn = {index for index in questions if _uniform(self._seen + index) < share}
        self._seen += len(rows)
        self._refit_if_due()
        guesses = self._sure_guesses(questions)

        # The audit comes first, so that a block in which the data has changed is never the student's.
        first = [index for index in range(len(rows)) if index not in guesses or index in drawn]
        results = dict(zip(first, ask([rows[index] for index in first]), strict=True))
        audits = [self._agrees(guesses[index], results[index]) for index in first if index in guesses]
        self.tally.audited += len(audits)
        self.tally.agreed += sum(audits)
        self._audits = [*self._audits, *audits][-_AUDITS_WATCHED:]
        taken = [index for index in guesses if index not in drawn]
        if self._student and self._has_drifted(self._student, audits, len(guesses), len(questions)):
            self.tally.drifts += 1
            self._student, self._sample, self._audits = None, set(), []
            results |= zip(taken, ask([rows[index] for index in taken]), strict=True)
            taken, drawn = [], set()  # the block may be half of each kind, so it is no sample of either

        for index in sorted(questions.keys() & results.keys()):
            self._learn(questions[index], results[index], is_drawn=index in drawn)
        self.tally.skipped += len(taken)
        results |= {index: replace(guesses[index], method=STUDENT) for index in taken}
        return [results[index] for index in range(len(rows))]

    def _question(self, row: Row) -> Question | None:
        """None for a row that is not the student's to take or to learn from."""
        if isinstance(row, Unreadable) or self._agreement.is_taught(row):
            return None
        try:
            return self._agreement.plain.question(row)
        except RequestError:
            return None

    def _sure_guesses(self, questions: dict[int, Question]) -> dict[int, Result]:
        if not (student := self._student) or student.threshold > 1:
            return {}
        # A row that the model has answered before costs nothing more, and keeps that answer.
        fresh = [index for index in questions if json.dumps(questions[index]) not in self._known]
        guesses = answer_all(student.task, [questions[index] for index in fresh], self._executor)
        sure = zip(fresh, guesses, strict=True)
        return {index: guess for index, guess in sure if self._confidence(guess) >= student.threshold}

    def _learn(self, question: Question, result: Result, *, is_drawn: bool) -> None:
        if result.error or result.truncated or (key := json.dumps(question)) in self._known:
            return
        self._answered += 1
        self._known[key] = LabelledRow(question, self._answers(result))
        if is_drawn:
            self._sample.add(key)
        if len(self._known) > _MOST_LEARNT:
            oldest = next((key for key in self._known if key not in self._sample), next(iter(self._known)))
            del self._known[oldest]
            self._sample.discard(oldest)

    def _refit_if_due(self) -> None:
        last = self._student
        if len(self._sample) < _SAMPLED_SHARES[0][0] or (
            last and self._answered < _REFIT_GROWTH * last.learnt
        ):
            return
        labelled = list(self._known.values())
        methods, name = methods_for(self._agreement.plain, labelled, self._settings), self._agreement.student
        sample = [place for place, key in enumerate(self._known) if key in self._sample]
        verdicts = [
            (self._confidence(guess), self._answers(guess) == labelled[place].right)
            for place, guess in zip(sample, methods.held_out(name, sample, self._executor), strict=True)
            if guess
        ]
        threshold = safe_threshold(verdicts, self._agreement.rate)
        coverage = sum(confidence >= threshold for confidence, _ in verdicts) / max(len(verdicts), 1)
        task = methods.task(name, self._executor)
        self._student = _Student(task, threshold, coverage, len(verdicts), self._answered)

    def _has_drifted(self, student: _Student, audits: list[bool], sure: int, rows: int) -> bool:
        """The audit falls short of the promise, or the student is sure of far fewer rows than it was."""
        for some in filter(None, (audits, self._audits)):
            if _chance_of_so_many(some.count(False), len(some), 1 - self._agreement.rate) < _DRIFT_CHANCE:
                return True
        usual = student.coverage
        spread = math.sqrt(usual * (1 - usual) * (1 / max(rows, 1) + 1 / max(student.sampled, 1)))
        return sure < rows * (usual - max(_DRIFT_Z * spread, _LEAST_FALL))

    def _answers(self, result: Result) -> dict[str, object]:
        return {name: result.values.get(name) for name in self._agreement.plain.answers()}

    def _agrees(self, guess: Result, result: Result) -> bool:
        return result.error is None and self._answers(guess) == self._answers(result)

    def _confidence(self, guess: Result) -> float:
        names = self._agreement.plain.answers()
        return (
            0.0 if guess.error else min(guess.values.get(PROBABILITY.format(name)) or 0.0 for name in names)
        )


def student_for(plain: PromptTask) -> str:
    if not plain.template.images:
        if isinstance(plain, LabelsTask) and LABEL in plain.answers():
            return "classifier"
        grounded = plain.grounded if isinstance(plain, GroundedTask) else ()
        if [field.name for field in grounded if field.type in PICKED] == list(plain.answers()):
            return PICKER
    raise RequestError(
        "agree needs a task on text with one label a row, or with only date, money and email fields",
        param="agree",
    )


def safe_threshold(verdicts: Sequence[tuple[float, bool]], rate: float) -> float:
    """The least confidence from which on the agreement's lower bound reaches the rate. Infinite if none."""
    ordered = sorted(verdicts, reverse=True)
    threshold, agreed = math.inf, 0
    for count, (confidence, agrees) in enumerate(ordered, 1):
        agreed += agrees
        is_last_of_its_equals = count == len(ordered) or ordered[count][0] < confidence
        if is_last_of_its_equals and interval(agreed, count, _Z)[0] >= rate:
            threshold = confidence
    return threshold


def _chance_of_so_many(misses: int, count: int, chance: float) -> float:
    """Of at least so many misses, if each has this chance."""
    return sum(
        math.comb(count, k) * chance**k * (1 - chance) ** (count - k) for k in range(misses, count + 1)
    )


def _uniform(position: int) -> float:
    """From 0 to 1, and the same in every run."""
    return int.from_bytes(digest("audit", str(position))[:4]) / 2**32
