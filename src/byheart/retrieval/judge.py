"""Tells whether documents hold what a query asks for. docs/accuracy.md has the measurements."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from byheart.retrieval.encoders import Reranker
from byheart.retrieval.passages import Passage
from byheart.retrieval.queries import WORD, Kind, Query, content_words, has_english_grammar, split_words
from byheart.retrieval.search import Search

NOT_FOUND = "Not found in the documents."

VERSION = 1  # raise it with any change to a verdict, here or in queries.py

_THRESHOLDS: dict[Kind, float] = {"question": -8.3, "field": -6.5}
_ABSENT_WEIGHT, _RARITY_WEIGHT = 4.0, 6.0
_SHORT = 20  # passages; a text of fewer lacks many words by chance, so their cost is halved

# What ms-marco-MiniLM-L6-v2 gives for these texts. That knows it under any name and in any file format.
_PROBE = "When does the shop open?"
_PROBE_SCORES = {
    "The shop opens at nine.": 7.71,
    "The shop sells bread.": -5.40,
    "Rain is due at nine.": -9.86,
}
_PROBE_TOLERANCE = 0.2

_LEAST_KNOWN = 0.5  # of the words of an English text
_MOST_FOREIGN = 0.1  # of an English document's passages
_PASSAGES_SAMPLED = 100  # of each document, for its language


class Judge(Reranker):
    """A reranker that can also say no, if it is the one that the thresholds were measured with."""

    def is_answered(self, queries: Sequence[Query], search: Search) -> bool | None:
        """Whether any of the queries is. None where no threshold holds, and so nothing may be declined."""
        if not queries or not self._is_measured:
            return None
        if not all(self._is_english_query(query, search) for query in queries):
            return None
        if any(self._support(query, search) >= _THRESHOLDS[query.kind] for query in queries):
            return True
        documents = groupby(search.passages, key=lambda passage: passage.document)
        return False if all(self._is_english(list(passages)) for _, passages in documents) else None

    def _support(self, query: Query, search: Search) -> float:
        """The best passage's score, corrected for what the reranker gets wrong about questions."""
        best, count = search.rank(query.text)[0], len(search.passages)
        if query.kind == "field":  # for so few words, the corrections do harm
            return best.score
        holders = {word: search.index.holding(word) for word in content_words(query.text)}

        # Any passage on Oslo scores well for "Who is the mayor of Oslo?", but far better without "mayor".
        # Where the passage says the same in other words, leaving them out gains little.
        cost = 0.0
        if absent := {word for word, numbers in holders.items() if not numbers}:
            rest = WORD.sub(lambda word: "" if word[0].lower() in absent else word[0], query.text)
            (score,) = self.score(" ".join(rest.split()), [search.passages[best.number].text])
            cost = max(0.0, float(score) - best.score) / (2 if count < _SHORT else 1)

        # A list or a table scores badly though it has the very word. Rarity is 1 if no other passage does.
        held = [len(numbers) for numbers in holders.values() if best.number in numbers]
        rarity = _idf(min(held), count) / _idf(1, count) if held else 0.0
        return best.score - _ABSENT_WEIGHT * cost + _RARITY_WEIGHT * rarity

    @cached_property
    def _is_measured(self) -> bool:
        scores = self.score(_PROBE, list(_PROBE_SCORES))
        return np.allclose(scores, list(_PROBE_SCORES.values()), rtol=0, atol=_PROBE_TOLERANCE)

    def _is_english_query(self, query: Query, search: Search) -> bool:
        if has_english_grammar(query.text):
            return True
        known = [self._knows(word) or bool(search.index.holding(word)) for word in content_words(query.text)]
        return sum(known) >= _LEAST_KNOWN * len(known)

    def _is_english(self, passages: Sequence[Passage]) -> bool:
        sample = passages[:: math.ceil(len(passages) / _PASSAGES_SAMPLED)]
        foreign = sum(self._known_share(passage.text) < _LEAST_KNOWN for passage in sample)
        return foreign <= _MOST_FOREIGN * len(sample)

    def _known_share(self, text: str) -> float:
        """Short words are left out, since the vocabulary has those of many languages."""
        known = [self._knows(word) for word in split_words(text) if len(word) > 3 and word.isalpha()]
        return sum(known) / len(known) if known else 1.0

    def _knows(self, word: str) -> bool:
        """The reranker's vocabulary is English, and spells other words in pieces."""
        return len(self._runtime.tokenizer.split(word)) == 1


def _idf(holding: int, passages: int) -> float:
    return math.log((passages + 1) / (holding + 0.5))
