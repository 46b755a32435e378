"""From documents and a question to the passages that a model should read."""

import copy
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, TypeVar

import numpy as np

from byheart.cache.recent import RecentlyBuilt
from byheart.config.settings import Settings
from byheart.decoding.abandonment import stop_if_abandoned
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
        self._indexes: RecentlyBuilt[_Index] = RecentlyBuilt(_INDEXES_KEPT)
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
        inputs = tuple(documents), min(budget, self._embedder.context)
        passages, index = self._indexes.get(self._tenant, inputs, partial(self._build_index, *inputs))
        return Search(passages, index, self._embedder, self.judge, count=self._count, budget=budget)

    def forget(self, tenant: str | None) -> None:
        """One tenant's documents, or all."""
        self._indexes.forget(tenant)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
