"""Gives each row the likeliest of some labels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from byheart.chat.classify import Classifier
from byheart.chat.messages import Message
from byheart.chat.requests import RequestBuilder
from byheart.errors import RequestError
from byheart.tables.table import Kind, cell_text, fold
from byheart.tasks.prompted import PROBABILITY, Example, PromptTask, require_chat, rounded
from byheart.tasks.task import Question, Result, usage_of
from byheart.tasks.worker import Worker

LABEL = "label"
SHARES = "shares"

_LEAST_PRIOR = 1e-30
_SURE = 0.8  # a row with a lower probability gets a review
_MOST_RANKED = 8  # labels that a result keeps


@dataclass(frozen=True, kw_only=True)
class LabelsTask(PromptTask):
    """Every label is scored and nothing is sampled, so the options, and a vote, would change nothing."""

    kind = "LabelsTask"

    labels: tuple[str, ...]
    descriptions: Mapping[str, str] = field(default_factory=dict)  # of some of them
    prior: tuple[float, ...] = ()  # the model's bias for each label, which is divided out
    tells_shares: bool = False  # every label's probability, for a trial

    def identity(self) -> object:
        return [super().identity(), self.labels, *self.descriptions.items(), *self.prior]

    def method_name(self) -> str:
        return "calibrated" if self.prior else super().method_name()

    def answers(self) -> dict[str, Kind]:
        return {LABEL: "text"}

    def read(self, cell: object) -> Any:
        """From a right answer as a user writes it to the value that the output would have."""
        written = cell_text(cell).strip()
        alike = [label for label in self.labels if fold(label) == fold(written)]
        if written not in alike and len(alike) != 1:
            raise RequestError(f"its answer {written[:80]!r} is not one of the labels")
        return written if written in alike else alike[0]

    def write_answer(self, question: Question, right: Mapping[str, Any]) -> str:
        return str(right[LABEL])

    def example_size(self, example: Example) -> int:
        return len(self._split(example.question)[1] + example.answer)

    def answer(self, worker: Worker, question: Question) -> Result:
        shares, usage = self.shares(worker, question)
        probabilities = dict(zip(self.labels, shares, strict=True))
        result = label_result(calibrated(probabilities, self.prior) if self.prior else probabilities)
        told = {SHARES: shares} if self.tells_shares else {}
        return replace(result, values=result.values | told, usage=usage)

    def shares(
        self, worker: Worker, question: Question, among: Sequence[int] = ()
    ) -> tuple[list[float], Counter[str]]:
        """The model's probabilities of all the labels, or among some, and the tokens that they took."""
        require_chat(worker)
        instructions, text = self._split(question)
        media = self._media(question)
        subject = "image" if media else "text"
        classifier = Classifier(
            self._builder(worker), list(self.labels), self._described(instructions), subject, among
        )
        shown = [(self._split(example.question)[1], example.answer) for example in self.examples]
        replies = worker.replies(classifier.requests(text, "the row", media, shown))
        return list(classifier.classification(replies).probabilities.values()), usage_of(*replies)

    def instructions(self) -> str:
        return self._split(dict.fromkeys(self.template.fields, ""))[0]

    def _builder(self, worker: Worker) -> RequestBuilder:
        return replace(worker.builder, defaults=replace(worker.builder.defaults, system=self.system))

    def _media(self, question: Question) -> Sequence[Message]:
        return images.parts(question, images.names) if (images := self.template.images) else []

    def _described(self, instructions: str) -> str:
        lines = "\n".join(f"{label}: {text}" for label, text in self.descriptions.items())
        return f"{instructions}\n\nWhat the categories mean:\n{lines}".lstrip() if lines else instructions

    def _split(self, question: Question) -> tuple[str, str]:
        """The prompt's lines before its first field are the instructions, and the rest is the text."""
        prompt = self.template.render(question)
        # Without a field, the row is only its image.
        cut = self.template.texts[0].rfind("\n") + 1 if self.template.fields else len(prompt)
        return prompt[:cut].strip(), prompt[cut:]


def label_result(probabilities: Mapping[str, float]) -> Result:
    """The likeliest, or of equals the first."""
    label, *others = sorted(probabilities, key=lambda label: -probabilities[label])
    review = doubts(LABEL, probabilities[label], f"it may be {others[0]}") if others else []
    values = {LABEL: label, PROBABILITY.format(LABEL): rounded(probabilities[label])}
    return Result(values, label, review=review, likeliest=likeliest(probabilities))


def likeliest(probabilities: Mapping[str, float]) -> dict[str, float]:
    ranked = sorted(probabilities, key=lambda label: -probabilities[label])
    return {label: rounded(probabilities[label]) for label in ranked[:_MOST_RANKED]}


def doubts(column: str, probability: float, other: str) -> list[str]:
    """The percentage has two digits, so that sorting the texts puts the most doubtful first."""
    probability = rounded(probability)
    return [f"{column}: {100 * probability:02.0f}% sure; {other}"] if probability < _SURE else []


def calibrated(probabilities: Mapping[str, float], prior: Sequence[float]) -> dict[str, float]:
    weights = {
        label: probability / max(bias, _LEAST_PRIOR)
        for (label, probability), bias in zip(probabilities.items(), prior, strict=True)
    }
    total = math.fsum(weights.values())
    return {label: weight / total for label, weight in weights.items()}
