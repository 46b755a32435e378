"""Fills grounded fields with their pickers, and leaves to the model only what they do not fill."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from byheart.store.protocol import digest
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.grounding.doubts import listed, reading_doubt
from byheart.tasks.methods.picker import Pick, Picker, options_of
from byheart.tasks.prompted import PROBABILITY, PromptTask
from byheart.tasks.task import Question, Result, Wrapper, field_of
from byheart.tasks.worker import Worker

PICKER = "picker"

_VERSION = 2  # raise it with any change to the features, or to how a pick becomes a result
_SURE = 0.8  # a pick with a smaller share gets a review, and overrules nothing


@dataclass(frozen=True)
class PickerTask(Wrapper):
    inner: GroundedTask
    pickers: tuple[Picker, ...]
    # For the other fields. Where it has a picker's field too, its answer stands unless it is overruled.
    model: PromptTask | None

    def identity(self) -> object:
        learnt = digest(json.dumps(self.pickers)).hex()
        return [self.inner.identity(), _VERSION, learnt, self.model and self.model.identity()]

    def method_name(self) -> str:
        return f"{PICKER}+{self.model.method_name()}" if self.model else PICKER

    def reads_rows_whole(self) -> bool:
        return self.model is not None

    def answer(self, worker: Worker, question: Question) -> Result:
        picks = self.picks(question)
        return self.result(question, picks, self.model.answer(worker, question) if self.model else None)

    def picks(self, question: Question) -> list[Pick]:
        return [picker.pick(options_of(self.inner, picker.field, question)) for picker in self.pickers]

    def result(self, question: Question, picks: Sequence[Pick], answer: Result | None) -> Result:
        """`answer` is the model's."""
        if answer and self.model:
            picks = [
                pick
                for pick in picks
                if pick.field.name not in self.model.answers() or _overrules(pick, answer)
            ]
            if answer.error or not picks:
                return replace(answer, method=self.model.method_name())
        answer = answer or Result()
        values = dict(answer.values)
        for pick in picks:
            values |= {pick.field.name: pick.value, PROBABILITY.format(pick.field.name): pick.share}
        picked = {pick.field.name: pick.candidate for pick in picks}
        review = [doubt for pick in sorted(picks, key=lambda pick: pick.share) for doubt in _doubts(pick)]
        review += [doubt for doubt in answer.review if field_of(doubt) not in picked]
        return replace(
            answer,
            values=values,
            text=json.dumps({name: values.get(name) for name in self.inner.answers()}, ensure_ascii=False),
            method=self.method_name(),
            review=review,
            remarks=list(dict.fromkeys([*answer.remarks, *self.inner.remarks(question, picked)])),
        )


def _overrules(pick: Pick, answer: Result) -> bool:
    return pick.share >= _SURE and answer.values.get(pick.field.name) in pick.overrules


def _doubts(pick: Pick) -> list[str]:
    """With two digits, so that a spreadsheet sorts the least sure first."""
    name, doubts = pick.field.name, []
    if pick.share < _SURE:
        doubts.append(
            f"{int(100 * pick.share):02}% sure of {name}: it may be {listed(pick.field, pick.rivals[:1])}"
        )
    if doubt := reading_doubt(pick.field, pick.offered, pick.candidate):
        doubts.append(f"{name}: {doubt}")
    return doubts
