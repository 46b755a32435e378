"""From documents and a question to the passages that a model should read."""

import copy
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Self, TypeVar

import numpy as np

from byheart.config.settings import Settings
from byheart.decoding.abandonment import Turns, stop_if_abandoned
from byheart.errors import RequestError
from byheart.media.documents import MAX_CHARACTERS
from byheart.retrieval.encoders import Embedder, Floats
from byheart.retrieval.index import PassageIndex
from byheart.retrieval.judge import Judge
from byheart.retrieval.passages import Document, Passage, split
from byheart.retrieval.search import Search
from byheart.store.protocol import digest

progress = logging.getLogger("byheart.progress")

T = TypeVar("T")
_Key = tuple[str, tuple[Document, ...], int]  # a tenant, its documents, and a passage's most tokens
_Index = tuple[list[Passage], PassageIndex]

_VERSION = "1"  # raise it with any change to which passages are chosen
_INDEXES_KEPT = 4
_TEXTS_PER_REPORT = 64
_REPORT_SECONDS = 10.0


class Retriever:
    """Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        with ExitStack() as stack:
            self._embedder = stack.enter_context(Embedder(settings))
            self.judge = stack.enter_context(Judge(settings))
            self._opened = stack.pop_all()
        self._count = settings.passages
        self._tenant = settings.tenant
        self._indexes: OrderedDict[_Key, _Index] = OrderedDict()  # oldest first
        self._lock, self._building = threading.Lock(), Turns(1)
        # Under one fingerprint, a question always gets the same passages.
        self.fingerprint = digest(
            _VERSION, self._embedder.fingerprint, self.judge.fingerprint, str(self._count)
        ).hex()

    def for_request(self, tenant: str, *, store: bool) -> Self:
        """A twin that shares the models, reuses nothing of another tenant's, and is not closed."""
        twin = copy.copy(self)
        twin._tenant = tenant
        twin._embedder = self._embedder.for_request(tenant, store=store)
        twin.judge = self.judge.for_request(tenant, store=store)
        return twin

    def search(self, documents: Sequence[Document], room: int) -> Search:
        """`room` is the tokens for passages and an answer. The passages get about half of it."""
        budget = max(1, room // 2)
        passages, index = self._index(tuple(documents), min(budget, self._embedder.context))
        return Search(passages, index, self._embedder, self.judge, count=self._count, budget=budget)

    def forget(self, tenant: str | None) -> None:
        """One tenant's documents, or all."""
        with self._lock:
            for key in [key for key in self._indexes if tenant in (None, key[0])]:
                del self._indexes[key]

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _index(self, documents: tuple[Document, ...], most_tokens: int) -> _Index:
        """Only questions about the same documents wait for each other."""
        key = self._tenant, documents, most_tokens
        with self._building.of(key):
            index = self._indexes.get(key) or self._build_index(documents, most_tokens)
            with self._lock:
                self._indexes[key] = index
                self._indexes.move_to_end(key)
                if len(self._indexes) > _INDEXES_KEPT:
                    self._indexes.popitem(last=False)
            return index

    def _build_index(self, documents: tuple[Document, ...], most_tokens: int) -> _Index:
        if (size := sum(len(document.text) for document in documents)) > MAX_CHARACTERS:
            raise RequestError(f"passages are found in at most {MAX_CHARACTERS:,} characters, not {size:,}")

        def fits(text: str) -> bool:
            stop_if_abandoned()
            return self._embedder.count_tokens(text) <= most_tokens

        passages = [passage for document in documents for passage in split(document, fits)]
        if not passages:
            raise RequestError("there is no text to find passages in")
        texts = [passage.text for passage in passages]
        return passages, PassageIndex(texts, self._embed(texts))

    def _embed(self, texts: list[str]) -> Floats:
        parts, reported = [], time.monotonic()
        for start in range(0, len(texts), _TEXTS_PER_REPORT):
            stop_if_abandoned()
            if time.monotonic() > reported + _REPORT_SECONDS:
                progress.info("embedded %s of %s passages", f"{start:,}", f"{len(texts):,}")
                reported = time.monotonic()
            parts.append(self._embedder.embed(texts[start : start + _TEXTS_PER_REPORT], "document"))
        return np.concatenate(parts)


def with_those_that_fit(
    passages: list[Passage], ask: Callable[[list[Passage]], T]
) -> tuple[T, list[Passage]]:
    """A search counts the embedder's tokens, and a language model can need many more, as for digits."""
    while True:
        try:
            return ask(passages), passages
        except RequestError as error:
            if error.code != "context_length_exceeded" or len(passages) == 1:
                raise
            passages = passages[:-1]
