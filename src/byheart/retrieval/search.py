"""The passages of some documents, ranked for one question or row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass
class Search:
    """It ranks once for each query, with the cache or without."""

    passages: Sequence[Passage]
    index: PassageIndex
    embedder: Embedder
    reranker: Reranker
    count: int
    budget: int  # of tokens, for the passages that are found
    _rankings: dict[str, list[Ranked]] = field(default_factory=dict)

    def find(self, queries: Sequence[str]) -> list[Passage]:
        """Each query's best passage, then each one's second best, and so on. A further query adds one."""
        rankings = [[self.passages[number] for number, _ in self.rank(query)] for query in queries]
        in_turns = dict.fromkeys(chain.from_iterable(zip(*rankings, strict=False)))
        chosen: list[Passage] = []
        budget = self.budget
        for passage in list(in_turns)[: self.count + len(queries) - 1]:
            budget -= self.embedder.count_tokens(passage.text)
            if budget >= 0 or not chosen:
                chosen.append(passage)
        return chosen

    def rank(self, query: str) -> list[Ranked]:
        """The shortlist, best first."""
        if query not in self._rankings:
            shortlist = self._shortlist(query)
            scores = self.reranker.score(query, [self.passages[number].text for number in shortlist])
            order = np.argsort(-scores, kind="stable")
            self._rankings[query] = [Ranked(shortlist[place], float(scores[place])) for place in order]
        return self._rankings[query]

    def _shortlist(self, query: str) -> list[int]:
        (vector,) = self.embedder.embed([query], "query")
        by_meaning = self.index.by_meaning(vector, max(_BY_MEANING, 2 * self.count))
        return sorted({*by_meaning, *self.index.by_words(query, _BY_WORDS)})
