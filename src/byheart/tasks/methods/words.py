"""How alike texts are in their words and spellings: TF-IDF's cosine, in whole numbers so that it is exact."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

UNIT = 1 << 15  # the length of a vector, before it is rounded

_MAX_CHARACTERS = 20_000  # of a text, that are read
_TOKEN = re.compile(r"\w+|[^\w\s]")


def words(text: str) -> Iterator[str]:
    """Words and marks, and pairs of them. The first has a pair too, as "who" opens another kind of text."""
    tokens = _TOKEN.findall(text)
    yield from tokens
    yield from map(" ".join, pairwise(["", *tokens]))


def spellings(text: str) -> Iterator[str]:
    """Runs of letters, which outlast typos and endings, and need no spaces between words."""
    for word in text.split():
        padded = f" {word} "
        for size in (2, 3, 4):
            yield from (padded[start : start + size] for start in range(len(padded) - size + 1))


class TermIndex:
    def __init__(self, texts: Sequence[str], terms: Callable[[str], Iterator[str]]) -> None:
        self._terms = terms
        self._size = len(texts)
        counts = [self._count(text) for text in texts]
        texts_with = Counter(term for count in counts for term in count)
        self._rarities = {term: self._rarity(count) for term, count in texts_with.items()}
        postings = defaultdict(list)
        for index, count in enumerate(counts):
            for term, weight in self._vector(count).items():
                postings[term].append((index, weight))
        self._postings = {term: np.array(pairs, np.int64).T.copy() for term, pairs in postings.items()}

    def likeness(self, text: str) -> NDArray[np.float64]:
        """To each of the index's texts, from 0 to 1."""
        vector = self._vector(self._count(text))
        if not (known := [term for term in vector if term in self._postings]):
            return np.zeros(self._size)
        postings = [self._postings[term] for term in known]
        texts, theirs = np.concatenate(postings, axis=1)
        ours = np.repeat([vector[term] for term in known], [posting.shape[1] for posting in postings])
        return np.bincount(texts, ours * theirs, self._size) / UNIT**2

    def _rarity(self, texts_with_it: int) -> float:
        return 1 + math.log((1 + self._size) / (1 + texts_with_it))

    def _count(self, text: str) -> Counter[str]:
        return Counter(self._terms(text[:_MAX_CHARACTERS].casefold()))

    def _vector(self, counts: Counter[str]) -> dict[str, int]:
        """Unknown terms count towards the length, so that a new text is weighed as a held-out one is."""
        unknown = self._rarity(1)
        weights = {term: (1 + math.log(n)) * self._rarities.get(term, unknown) for term, n in counts.items()}
        length = math.sqrt(math.fsum(weight * weight for weight in weights.values()))
        return {term: round(UNIT * weight / length) for term, weight in weights.items()}
