"""The passages of some documents, ranked for one question or row."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from byheart.retrieval.encoders import Embedder, Reranker
from byheart.retrieval.index import PassageIndex
from byheart.retrieval.passages import Passage

# The reranker is the better judge, but reads each passage again for each question.
_BY_MEANING, _BY_WORDS = 12, 8


class Ranked(NamedTuple):
    number: int  # of a passage
    score: float


class Search:
    """It ranks once for each query, with the cache or without."""

    def __init__(
        self,
        passages: Sequence[Passage],
        index: PassageIndex,
        embedder: Embedder,
        reranker: Reranker,
        *,
        count: int,
        budget: int,
    ) -> None:
        self.passages = passages
        self.index = index
        self._embedder = embedder
        self._reranker = reranker
        self._count = count
        self._budget = budget  # of tokens, for the passages that are found
        self._rankings: dict[str, list[Ranked]] = {}

    def find(self, queries: Sequence[str]) -> list[Passage]:
        """Each query's best passage, then each one's second best, and so on. A further query adds one."""
        rankings = [[self.passages[number] for number, _ in self.rank(query)] for query in queries]
        in_turns = dict.fromkeys(chain.from_iterable(zip(*rankings, strict=False)))
        chosen: list[Passage] = []
        budget = self._budget
        for passage in list(in_turns)[: self._count + len(queries) - 1]:
            budget -= self._embedder.count_tokens(passage.text)
            if budget >= 0 or not chosen:
                chosen.append(passage)
        return chosen

    def rank(self, query: str) -> list[Ranked]:
        """The shortlist, best first."""
        if query not in self._rankings:
            shortlist = self._shortlist(query)
            scores = self._reranker.score(query, [self.passages[number].text for number in shortlist])
            order = np.argsort(-scores, kind="stable")
            self._rankings[query] = [Ranked(shortlist[place], float(scores[place])) for place in order]
        return self._rankings[query]

    def _shortlist(self, query: str) -> list[int]:
        (vector,) = self._embedder.embed([query])
        by_meaning = self.index.by_meaning(vector, max(_BY_MEANING, 2 * self._count))
        return sorted({*by_meaning, *self.index.by_words(query, _BY_WORDS)})
