"""The methods for fields and free text."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tables.table import cell_text, find_column
from byheart.tasks.fields import PICKED, split_list
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.methods.base import Choice, Methods
from byheart.tasks.methods.examples import LabelledRow, lot_of, require_some
from byheart.tasks.methods.field_trial import Duel, duel, duel_lines
from byheart.tasks.methods.picker import Training
from byheart.tasks.methods.picking import PICKER, PickerTask
from byheart.tasks.methods.showing import Showing
from byheart.tasks.methods.trial import LEAST_FOR_A_TRIAL, MAX_HELD_OUT, Verdict
from byheart.tasks.prompted import PromptTask
from byheart.tasks.scoring import is_same
from byheart.tasks.task import Executor, Result, Task

log = logging.getLogger("byheart.progress")

CORRECTIONS = "corrections"  # the model answers, and a picker overrules the mistakes that it has been shown
METHODS = ("plain", "examples", PICKER, CORRECTIONS)

_MANY_MISSES = 5  # no smaller lead is significant, by a sign test at 5%

_Answers = defaultdict[str, dict[int, Result | None]]  # the model's, by method and row


class FieldMethods(Methods[PromptTask]):
    def __init__(self, plain: PromptTask, labelled: Sequence[LabelledRow], settings: Settings) -> None:
        super().__init__(plain, labelled, settings)
        grounded = plain.grounded if isinstance(plain, GroundedTask) else ()
        self._pickable = {field.name: field for field in grounded if field.type in PICKED}
        self._trainings: dict[str, Training] = {}
        self._showings: dict[tuple[str, ...], Showing] = {}

    def check(self, method: str | None) -> None:
        if method is not None and method not in METHODS and not method.startswith(f"{PICKER}:"):
            raise RequestError(
                f"method cannot be {method!r}; it is one of {', '.join(METHODS)}, "
                "and others are only for labels",
                param="method",
            )
        if method not in (None, "plain") and not self.labelled:
            raise RequestError(f"the method {method} needs examples", param="method")
        if method == "examples" or (method is None and self.labelled and not self._learnable):
            require_some(self._showing(()).task.examples)
        elif method not in (None, "plain"):
            self._picked_by(method)

    def choose(self, executor: Executor) -> Choice:
        if not self.labelled:
            return Choice("plain")
        tried = {name: rows for name in self._learnable if (rows := self._trial_rows(name))}
        if not tried:
            return self._untried()
        answers: _Answers = defaultdict(dict)  # they serve every field
        duels = {name: self._duel(name, rows, answers, executor) for name, rows in tried.items()}
        won = [name for name in duels if not duels[name].model_wins]
        method = PICKER if won == self._learnable else f"{PICKER}:{','.join(won)}" if won else self._by_model
        return Choice(method, [*duel_lines(duels), f"Method: {method}; --method names another."])

    def task(self, method: str, executor: Executor) -> Task:
        task = self._task(method)
        model = task.model if isinstance(task, PickerTask) else task
        if model and 0 < (shown := len(model.examples)) < len(self.labelled):
            log.info("the prompt shows the first %d of the %d examples that fit", shown, len(self.labelled))
        for picker in task.pickers if isinstance(task, PickerTask) else ():
            if unfound := self._training(name := picker.field.name).unfound:
                log.warning(
                    "the picker cannot learn from %d examples, whose text lacks their %s", len(unfound), name
                )
        return task

    def held_out(self, method: str, rows: Sequence[int], executor: Executor) -> list[Result | None]:
        model = self._model_of(method)
        answers: list[Result | None] = model.held_out(rows, executor) if model else [Result() for _ in rows]
        if not isinstance(task := self._task(method), PickerTask):
            return answers
        return [
            answer and self._with_picks(task, row, answer) for row, answer in zip(rows, answers, strict=True)
        ]

    def _task(self, method: str) -> PromptTask | PickerTask:
        model = self._model_of(method)
        if model and method in ("plain", "examples"):
            return model.task
        assert isinstance(self.plain, GroundedTask)
        pickers = tuple(self._training(name).picker for name in self._picked_by(method))
        return PickerTask(self.plain, pickers, model.task if model else None)

    def _untried(self) -> Choice:
        """Corrections are picked for being wrong, so they would favour any method but the one in use."""
        has_corrections = not all(row.is_typical for row in self.labelled)
        if self._learnable:
            log.info("a trial of the picker needs %d examples besides corrections", LEAST_FOR_A_TRIAL)
        return Choice(CORRECTIONS if self._learnable and has_corrections else self._by_model)

    def _trial_rows(self, name: str) -> list[int]:
        """No rows, if they are too few."""
        rows = [row for row, each in enumerate(self.labelled) if each.is_typical and name in each.right]
        if len(rows) < LEAST_FOR_A_TRIAL:
            return []
        unseen = filter(self._showing(()).can_hold_out, rows)
        return sorted(unseen, key=lambda row: lot_of(self.labelled[row].question))[:MAX_HELD_OUT]

    def _duel(self, name: str, rows: list[int], answers: _Answers, executor: Executor) -> Duel:
        training = self._training(name)

        def is_right(row: int, value: object) -> bool:
            return is_same(value, self.labelled[row].right[name], self.settings.date_order)

        def verdict(row: int) -> Verdict:
            try:
                pick = training.held_out(row)
            except RequestError:
                return Verdict(0, False)
            return Verdict(pick.share, is_right(row, pick.value))

        verdicts = {row: verdict(row) for row in rows}
        misses = sum(not verdicts[row].right for row in rows if row not in training.unfound)
        # Reading a prompt full of examples takes as long as thousands of the picker's rows.
        method = "examples" if misses >= min(_MANY_MISSES, len(rows) / 10) else "plain"
        known = answers[method]

        def model_is_right(some: Sequence[int]) -> list[bool]:
            new = [row for row in some if row not in known]
            known.update(zip(new, self.held_out(method, new, executor), strict=True))
            return [
                bool((got := known[row]) and not got.error and is_right(row, got.values.get(name)))
                for row in some
            ]

        return duel(verdicts, training.unfound, model_is_right)

    def _with_picks(self, task: PickerTask, row: int, answer: Result) -> Result:
        try:
            picks = [self._training(picker.field.name).held_out(row) for picker in task.pickers]
        except RequestError as error:
            return Result(error=str(error))
        return task.result(self.labelled[row].question, picks, answer)

    def _picked_by(self, method: str) -> list[str]:
        """The fields that a picker fills."""
        if not self._pickable:
            raise RequestError(f"the method {method} needs a date, money or email field", param="method")
        answers = list(self.plain.answers())
        named = [find_column(answers, name, "the answer") for name in split_list(method.partition(":")[2])]
        for name in named or self._learnable or self._pickable:
            if name not in self._pickable:
                raise RequestError(
                    f"{name} cannot be picked: it is no date, money or email field", param="method"
                )
            if name not in self._learnable:
                raise RequestError(f"no example has a right {name} that is in its text", param="method")
        return [name for name in self._learnable if name in named or not named]

    def _model_of(self, method: str) -> Showing | None:
        """The model's part in a method, if it has one."""
        if method == "plain" or (method == CORRECTIONS and self._by_model == "plain"):
            return Showing(self.plain, self.labelled, ())
        picked = () if method in ("examples", CORRECTIONS) else tuple(self._picked_by(method))
        return self._showing(picked) if len(picked) < len(self.plain.answers()) else None

    @cached_property
    def _learnable(self) -> list[str]:
        return [name for name in self._pickable if self._training(name)]

    @cached_property
    def _by_model(self) -> str:
        """The model's method. It is shown mere corrections only where nothing else can learn from them."""
        if not any(row.is_typical for row in self.labelled) and (
            self._learnable == list(self.plain.answers()) or _are_one_sided(self.labelled)
        ):
            return "plain"
        return "examples" if self._showing(()).task.examples else "plain"

    def _training(self, name: str) -> Training:
        if name not in self._trainings:
            assert isinstance(self.plain, GroundedTask)
            self._trainings[name] = Training(self.plain, self._pickable[name], self.labelled)
        return self._trainings[name]

    def _showing(self, picked: tuple[str, ...]) -> Showing:
        """The model with examples, for the fields besides these."""
        if picked not in self._showings:
            plain = (
                self.plain.without(picked) if picked and isinstance(self.plain, GroundedTask) else self.plain
            )
            typical = [row for row, each in enumerate(self.labelled) if each.is_typical]
            others = [row for row, each in enumerate(self.labelled) if not each.is_typical]
            is_unfair = typical and _are_one_sided([self.labelled[row] for row in others])
            self._showings[picked] = Showing(plain, self.labelled, typical if is_unfair else typical + others)
        return self._showings[picked]


def _are_one_sided(rows: Sequence[LabelledRow]) -> bool:
    """A model that is shown mostly one answer, such as null, gives it to rows that it got right too."""
    counts = Counter((name, cell_text(value)) for row in rows for name, value in row.right.items())
    return 2 * max(counts.values(), default=0) > len(rows)
