"""Labels rows by the embedder, and asks the language model about a shortlist where that leaves a doubt.

Three kinds of evidence are added, as log-probabilities: how near the row is to each label's name, how wrong
that was on the examples that are like the row, and what the model says.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

import numpy as np

from byheart.retrieval.encoders import Embedder
from byheart.store.protocol import digest
from byheart.tasks.labelling import LabelsTask, label_result
from byheart.tasks.methods.classifier import Floats, KernelRidge, softmax
from byheart.tasks.methods.classifying import row_text
from byheart.tasks.methods.meanings import Meanings, spoken
from byheart.tasks.multi_labelling import MultiLabelTask, logistic
from byheart.tasks.prompted import Example
from byheart.tasks.task import Question, Result, Wrapper
from byheart.tasks.worker import Worker

COMBINED, EMBEDDER = "combined", "embedder"  # in `answered_by`

_VERSION = 3  # raise it with any change to an answer

# All of these were fixed on other data sets than those that docs/accuracy.md reports.
_COSINE_WEIGHT = 20
_MODEL_WEIGHT = 0.9
_BIAS_WEIGHT = 0.9  # of what the model says to an empty text, which is taken off what it says to a row
_DOUBT = 3.7  # over the log of the number of labels: a smaller lead than this leaves a doubt
_SHORTLIST_REACH = 1.5  # times that lead
_SHORTLIST = 6  # labels at most

_MULTI_COSINE_WEIGHT, _MULTI_EVEN_COSINE, _MULTI_EXAMPLE_WEIGHT = 10, 0.22, 7
_MULTI_DOUBT = 1.5
_MULTI_MODEL_WORTH = 10  # examples: with so many, the model's weight has fallen by half
_MULTI_LEAST_WEIGHT = 0.2  # below it the model changes too little to be asked


@dataclass(frozen=True)
class CombinedTask(Wrapper):
    inner: LabelsTask
    meanings: Meanings | None
    fingerprint: str  # of all that it was made from
    ridge: KernelRidge | None = None  # from a text to the error of its prior
    places: Mapping[str, int] = field(default_factory=dict)  # of the examples in the ridge, by their texts
    bias: tuple[float, ...] = ()  # the model's probabilities for an empty text
    holds_out: bool = False  # an example is answered as if it had not been learnt
    whole_row: Question | None = None  # as examples are learnt, if the question has only its passages

    @classmethod
    def train(
        cls, plain: LabelsTask, examples: Sequence[Example], meanings: Meanings | None, embedder: Embedder
    ) -> Self:
        untaught = cls(plain, meanings, digest(embedder.fingerprint, json.dumps(examples)).hex())
        if not examples:
            return untaught
        texts = [row_text(example.question) for example in examples]
        vectors = embedder.embed(texts)
        errors = [
            untaught._error(meanings.cosines(text, vector, embedder) if meanings else None, example.answer)
            for text, vector, example in zip(texts, vectors, examples, strict=True)
        ]
        # With no constant in the kernel, an example has no say on rows that are unlike it.
        ridge = KernelRidge(texts, vectors, np.array(errors), constant=0)
        return replace(untaught, ridge=ridge, places={text: place for place, text in enumerate(texts)})

    def identity(self) -> object:
        return [self.inner.identity(), COMBINED, _VERSION, self.fingerprint]

    def method_name(self) -> str:
        return COMBINED

    def answer(self, worker: Worker, question: Question) -> Result:
        embedder, text = worker.shared(Embedder), row_text(question)
        vector = embedder.embed([text])[0]
        cosines = self.meanings.cosines(text, vector, embedder) if self.meanings else None
        if cosines is None and not self.ridge:
            return replace(self.inner.answer(worker, question), method=self.inner.method_name())
        scores = self._prior(cosines)
        if self.ridge:
            if self.whole_row:
                vector = embedder.embed([text := row_text(self.whole_row)])[0]
            place = self.places.get(text) if self.holds_out else None
            error = self.ridge.predict(text, vector) if place is None else self.ridge.left_out[place]
            scores = scores + self._example_weight() * error
        is_read_whole = embedder.count_tokens(text[: 20 * embedder.context]) <= embedder.context
        asked = self._in_doubt(scores, has_prior=cosines is not None, is_read_whole=is_read_whole)
        return self._decide(worker, question, scores, sorted(asked))

    def _prior(self, cosines: Floats | None) -> Floats:
        return np.zeros(len(self.inner.labels)) if cosines is None else _COSINE_WEIGHT * cosines

    def _error(self, cosines: Floats | None, answer: str) -> Floats:
        right = np.array([label == answer for label in self.inner.labels], float)
        error: Floats = right - np.array(softmax(self._prior(cosines)))
        return error

    def _example_weight(self) -> float:
        return 3 + 1.3 * math.log(len(self.inner.labels))  # a label has more rivals to overtake

    def _in_doubt(self, scores: Floats, *, has_prior: bool, is_read_whole: bool) -> list[int]:
        """The labels to ask the model about."""
        ranked: list[int] = np.argsort(-scores, kind="stable").tolist()
        if is_read_whole:
            behind = scores.max() - scores
            # Among many labels some rival is nearly always close, and the model would get every row.
            lead = _DOUBT / math.log(len(scores) + 1)
            if behind[ranked[1]] > lead:
                return []
            ranked = [label for label in ranked if behind[label] <= _SHORTLIST_REACH * lead]
        # Without a prior, many labels are level, and a cut would fall among them by chance.
        return ranked[:_SHORTLIST] if has_prior else ranked

    def _decide(self, worker: Worker, question: Question, scores: Floats, asked: list[int]) -> Result:
        shares = np.array(softmax(scores))
        if not asked:
            return replace(self._result(shares), method=EMBEDDER)
        said, usage = self.inner.shares(worker, question, asked)
        bias = [_log(self.bias[label]) if self.bias else 0 for label in asked]
        evidence = np.array(list(map(_log, said))) - _BIAS_WEIGHT * np.array(bias)
        # Each word of a name adds noise to its log-probability, and little news.
        words = fmean(len(spoken(self.inner.labels[label]).split()) or 1 for label in asked)
        evidence *= _MODEL_WEIGHT / words
        # The model only divides up what the shortlist had, as it has said nothing of the other labels.
        shares[asked] = math.fsum(shares[asked]) * np.array(softmax(scores[asked] + evidence))
        return replace(self._result(shares), usage=usage)

    def _result(self, shares: Floats) -> Result:
        return label_result(dict(zip(self.inner.labels, shares.tolist(), strict=True)))


@dataclass(frozen=True)
class CombinedMultiTask(CombinedTask):
    """Each label is decided by itself, so a score is the log of its odds."""

    inner: MultiLabelTask

    def _prior(self, cosines: Floats | None) -> Floats:
        if cosines is None or self.meanings is None:
            return np.zeros(len(self.inner.labels))
        return np.where(self.meanings.has_meaning, _MULTI_COSINE_WEIGHT * (cosines - _MULTI_EVEN_COSINE), 0)

    def _error(self, cosines: Floats | None, answer: str) -> Floats:
        given = self.inner.read(answer)
        right = np.array([label in given for label in self.inner.labels], float)
        error: Floats = right - np.array(list(map(logistic, self._prior(cosines).tolist())))
        return error

    def _example_weight(self) -> float:
        return _MULTI_EXAMPLE_WEIGHT

    def _in_doubt(self, scores: Floats, *, has_prior: bool, is_read_whole: bool) -> list[int]:
        if self._model_weight() < _MULTI_LEAST_WEIGHT:
            return []
        # A name that is near in meaning often does not apply, so only examples can say yes for the model.
        most = _MULTI_DOUBT if self.ridge else math.inf
        least = -_MULTI_DOUBT if is_read_whole else -math.inf
        return [label for label, score in enumerate(scores.tolist()) if least < score < most]

    def _decide(self, worker: Worker, question: Question, scores: Floats, asked: list[int]) -> Result:
        if not asked:
            return replace(self.inner.labels_result(scores.tolist()), method=EMBEDDER)
        said, usage = self.inner.log_odds(worker, question, asked)
        scores[asked] += self._model_weight() * np.array(said)
        return replace(self.inner.labels_result(scores.tolist()), usage=usage)

    def _model_weight(self) -> float:
        """Examples soon know better than the model how much of a topic earns its label."""
        return _MULTI_MODEL_WORTH / (_MULTI_MODEL_WORTH + len(self.places)) if self.meanings else 1


def _log(probability: float) -> float:
    return math.log(max(probability, 1e-30))
