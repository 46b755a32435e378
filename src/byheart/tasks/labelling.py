"""Gives each row the likeliest of some labels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from byheart.chat.classify import Classifier
from byheart.tables.table import Kind
from byheart.tasks.prompted import PROBABILITY, Example, PromptTask, require_chat, rounded
from byheart.tasks.task import Question, Result
from byheart.tasks.worker import Worker

LABEL = "label"
SHARES = "shares"

_LEAST_PRIOR = 1e-30


@dataclass(frozen=True, kw_only=True)
class LabelsTask(PromptTask):
    """Every label is scored and nothing is sampled, so the options, and a vote, would change nothing."""

    kind = "LabelsTask"

    labels: tuple[str, ...]
    prior: tuple[float, ...] = ()  # the model's bias for each label, which is divided out
    tells_shares: bool = False  # every label's probability, for a trial

    def identity(self) -> object:
        return [super().identity(), self.labels, *self.prior]

    def method_name(self) -> str:
        return "calibrated" if self.prior else super().method_name()

    def answers(self) -> dict[str, Kind]:
        return {LABEL: "text"}

    def write_answer(self, question: Question, right: Mapping[str, Any]) -> str:
        return str(right[LABEL])

    def example_size(self, example: Example) -> int:
        return len(self._split(example.question)[1] + example.answer)

    def answer(self, worker: Worker, question: Question) -> Result:
        require_chat(worker)
        instructions, text = self._split(question)
        builder = replace(worker.builder, defaults=replace(worker.builder.defaults, system=self.system))
        media = images.parts(question, images.names) if (images := self.template.images) else []
        classifier = Classifier(
            builder, list(self.labels), instructions, subject="image" if media else "text"
        )
        shown = [(self._split(example.question)[1], example.answer) for example in self.examples]
        replies = worker.replies(classifier.requests(text, "the row", media, shown))
        found = classifier.classification(replies)
        result = label_result(
            calibrated(found.probabilities, self.prior) if self.prior else found.probabilities
        )
        shares = {SHARES: list(found.probabilities.values())} if self.tells_shares else {}
        first = min(replies, key=lambda reply: reply.cached_tokens)  # the others share what it computed
        cached = {"ram": first.ram_tokens, "disk": first.disk_tokens}
        usage = Counter(cached | {"read": found.prompt_tokens - found.cached_tokens})
        usage["memo"] = max(0, found.cached_tokens - sum(cached.values()))
        return replace(result, values=result.values | shares, usage=usage)

    def _split(self, question: Question) -> tuple[str, str]:
        """The prompt's lines before its first field are the instructions, and the rest is the text."""
        prompt = self.template.render(question)
        # Without a field, the row is only its image.
        cut = self.template.texts[0].rfind("\n") + 1 if self.template.fields else len(prompt)
        return prompt[:cut].strip(), prompt[cut:]


def label_result(probabilities: Mapping[str, float]) -> Result:
    """The likeliest, or of equals the first."""
    label = max(probabilities, key=probabilities.__getitem__)
    return Result({LABEL: label, PROBABILITY.format(LABEL): rounded(probabilities[label])}, label)


def calibrated(probabilities: Mapping[str, float], prior: Sequence[float]) -> dict[str, float]:
    weights = {
        label: probability / max(bias, _LEAST_PRIOR)
        for (label, probability), bias in zip(probabilities.items(), prior, strict=True)
    }
    total = math.fsum(weights.values())
    return {label: weight / total for label, weight in weights.items()}
