"""Labels rows with the small classifier, and so without the language model."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from byheart.retrieval.encoders import Embedder
from byheart.store.protocol import digest
from byheart.tasks.labelling import LabelsTask, label_result
from byheart.tasks.methods.classifier import ExampleClassifier
from byheart.tasks.prompted import Example
from byheart.tasks.task import Question, Result, Wrapper
from byheart.tasks.worker import Worker

_VERSION = 2  # raise it with any change to the classifier


@dataclass(frozen=True)
class ClassifierTask(Wrapper):
    labels: tuple[str, ...]  # those that have examples
    classifier: ExampleClassifier
    fingerprint: str  # of all that it was made from
    seconds: float  # to train, which costs about as much for an example as an answer does for a row

    @classmethod
    def train(cls, plain: LabelsTask, examples: Sequence[Example], embedder: Embedder) -> Self:
        answers = {example.answer for example in examples}
        labels = tuple(label for label in plain.labels if label in answers)
        texts = [row_text(example.question) for example in examples]
        start = time.perf_counter()
        vectors = embedder.embed(texts)
        indices = [labels.index(example.answer) for example in examples]
        classifier = ExampleClassifier(texts, vectors, indices, len(labels))
        fingerprint = digest(embedder.fingerprint, json.dumps(examples)).hex()
        return cls(plain, labels, classifier, fingerprint, time.perf_counter() - start)

    def identity(self) -> object:
        return [self.inner.identity(), _VERSION, self.fingerprint]

    def method_name(self) -> str:
        return "classifier"

    def answer(self, worker: Worker, question: Question) -> Result:
        text = row_text(question)
        return self._result(self.classifier.probabilities(text, worker.shared(Embedder).embed([text])[0]))

    def left_out(self, example: int) -> Result:
        return self._result(self.classifier.left_out(example))

    def _result(self, probabilities: Sequence[float]) -> Result:
        return label_result(dict(zip(self.labels, probabilities, strict=True)))


def row_text(question: Question) -> str:
    """The row without the prompt around it, which all rows have in common."""
    return "\n".join(question.values())
