"""How near a row is in meaning to each label's name, and when that says nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from byheart.retrieval.encoders import Embedder
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.methods.classifier import Floats, cosines, whole

_WORD = re.compile(r"[^\W\d_]{3,}")
_LINK = re.compile(r"(?<!\S)\S*[@#/]\S*")  # or an address or a tag, which are in no language
_SAMPLE = 2000  # characters of a row, that tell its language
# These answer a question, grade something or name a place in a list. No text is about them.
_EMPTY_WORDS = re.compile(
    r"yes|true|false|maybe|not|non|pass|fail|(in)?correct|(in)?valid|(ir)?relevant|keep|drop|skip|match"
    r"|very|low|medium|mid|high|normal|minor|major|moderate|critical|urgent|red|amber|yellow|green"
    r"|other|none|unknown|unclear|misc|miscellaneous|general|rest|else"
    r"|class|category|label|type|group|tier|level|priority|team|queue|option|code|grade"
    r"|one|two|three|four|five|first|second|third|alpha|beta|gamma|delta"
)
_MAX_QUESTION = 120  # characters
_UNRELATED = 0.25  # a row with no cosine above this may well belong to a label such as `other`
_LABELS_PER_RULE = 5  # a prompt that speaks of one label in so many gives them a meaning of its own


@dataclass(frozen=True)
class Meanings:
    vectors: NDArray[np.int64]  # [labels][width]
    has_meaning: NDArray[np.bool_]  # [labels]

    @classmethod
    def of(cls, plain: LabelsTask, embedder: Embedder) -> Self | None:
        """None if the embedder cannot help with this task."""
        if not may_have_meanings(plain):
            return None
        texts = _texts(plain)
        if not _is_known(" ".join(texts), embedder):
            return None
        vectors = whole(embedder.embed(texts))
        # The prompt's question tells which sense of a name is meant. Longer instructions would drown it.
        if 0 < len(question := plain.instructions()) <= _MAX_QUESTION:
            both = vectors + whole(embedder.embed([f"{question} {text}" for text in texts]))
            vectors = whole(both / np.sqrt((both * both).sum(axis=1, keepdims=True)))
        return cls(vectors, np.array(_have_meanings(texts)))

    def cosines(self, text: str, vector: NDArray[np.float32], embedder: Embedder) -> Floats | None:
        """None for a row in a language that the embedder does not know."""
        if not _is_known(_LINK.sub(" ", text[:_SAMPLE]), embedder):
            return None
        found = cosines(self.vectors, vector)
        return np.where(self.has_meaning, found, min(found[self.has_meaning].max(), _UNRELATED))


def may_have_meanings(plain: LabelsTask) -> bool:
    """As far as that shows without the embedder, which a task such as yes,no then never needs."""
    if plain.template.images or 2 * sum(_have_meanings(_texts(plain))) <= len(plain.labels):
        return False
    return _LABELS_PER_RULE * _count_explained(plain) < len(plain.labels)


def spoken(label: str) -> str:
    """With spaces between the words of `card_fee` or `CardFee`."""
    return re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", label)


def _texts(plain: LabelsTask) -> list[str]:
    texts = []
    for label in plain.labels:
        name = spoken(label)
        if description := plain.descriptions.get(label):
            name = f"{name}: {description}" if _topic(name) else description
        texts.append(name)
    return texts


def _topic(text: str) -> frozenset[str]:
    stems = (word.removesuffix("s") for word in _WORD.findall(text.casefold()) if not _is_empty(word))
    return frozenset(stems)


def _is_empty(word: str) -> bool:
    return bool(_EMPTY_WORDS.fullmatch(word) or _EMPTY_WORDS.fullmatch(word.removesuffix("s")))


def _have_meanings(texts: Sequence[str]) -> list[bool]:
    """Labels with one topic, such as `spam` and `not spam`, are the same to an embedder."""
    topics = list(map(_topic, texts))
    return [bool(topic) and topics.count(topic) == 1 for topic in topics]


def _count_explained(plain: LabelsTask) -> int:
    """The labels that the prompt or the system message speaks of, other than in a list of them."""
    prompt = "\n".join([plain.system or "", *plain.template.texts]).casefold()
    names = sorted((label.casefold() for label in plain.labels), key=len, reverse=True)
    label = rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)"
    unlisted = re.sub(rf"{label}(?:(?:[\s,/|'\"`*-]|\bor\b|\band\b){{1,12}}{label})+", "", prompt)
    described = {label.casefold() for label in plain.descriptions}
    meaningless = {name for name in names if not _topic(name)}  # as in "say other if none fits"
    return len(set(re.findall(label, unlisted)) - described - meaningless)


def _is_known(text: str, embedder: Embedder) -> bool:
    """The vocabulary has most words of its own languages whole, and only pieces of other languages' words."""
    words = _WORD.findall(text)
    known = [word for word in words if embedder.has_word(word)]
    return bool(known) and 2 * len(known) >= len(words) and 3 * len("".join(known)) >= len("".join(words))
