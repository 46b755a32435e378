"""Shortlists passages by their meaning and by their words, for the reranker to choose from."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from byheart.retrieval.encoders import Floats

_MOST_WORDS = 256  # of a query


class PassageIndex:
    """Threads may share it. Ties go to the earlier text."""

    def __init__(self, texts: Sequence[str], vectors: Floats) -> None:
        self._vectors = _as_integers(vectors)
        self._lock = threading.Lock()
        self._words = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._words.close)
        self._words.execute("CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize=porter)")
        self._words.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(texts))

    def by_meaning(self, vector: Floats, count: int) -> list[int]:
        likeness = self._vectors @ _as_integers(vector)
        return [int(number) for number in np.argsort(-likeness, kind="stable")[:count]]

    def by_words(self, query: str, count: int) -> list[int]:
        """By BM25, which finds the names and numbers that an embedding blurs."""
        words = list(dict.fromkeys(re.findall(r"\w+", query.lower())))[:_MOST_WORDS]
        if not words:
            return []
        any_word = " OR ".join(f'"{word}"' for word in words)  # quoted, so that none is an operator
        return self._select("MATCH ? ORDER BY rank, rowid LIMIT ?", any_word, count)

    def holding(self, word: str) -> set[int]:
        """The texts that have a word of letters and digits, with any ending."""
        return set(self._select("MATCH ?", f'"{word}"'))

    def _select(self, condition: str, *arguments: object) -> list[int]:
        with self._lock:
            found = self._words.execute(f"SELECT rowid FROM texts WHERE texts {condition}", arguments)
            return [number for (number,) in found]


def _as_integers(vectors: Floats) -> NDArray[np.int32]:
    """Their products are exact, whereas the order of a float sum, and so a near tie, depends on the CPU."""
    return np.rint(vectors * 2**15).astype(np.int32)
