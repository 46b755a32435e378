"""An embedder and a reranker for callers that block, whose results are computed once and kept."""

import asyncio
import copy
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from byheart.backends.finding import find_model
from byheart.config.settings import Settings
from byheart.decoding.abandonment import Turns
from byheart.errors import EngineError, ModelError
from byheart.models.tokenizers.encoder import DEFAULT_PROMPT
from byheart.runtime.encoder import EncoderRuntime, EncoderTask
from byheart.runtime.loading import prepare
from byheart.store.disk import DiskStore
from byheart.store.protocol import Origin, digest

Floats = NDArray[np.float32]

_FORMAT = "1"  # part of every key: an entry is little-endian float32 values
_TEXTS_PER_JOB = 32  # Ctrl-C waits for a job, and loses no more than one
_IN_NO_VOCABULARY = "\N{EGYPTIAN HIEROGLYPH A001}"  # so it is the token for all that is unknown


class _Encoder:
    """Threads may share it: a thread of its own uses the store, and the event loop that the model needs."""

    _task: ClassVar[EncoderTask]
    _kind: ClassVar[str]  # of its entries in the cache

    def __init__(self, settings: Settings) -> None:
        settings = settings.model_copy(update={"ctx_size": None})  # that is the language model's
        source = find_model(settings.embedder if self._task == "embed" else settings.reranker, settings)
        packed = prepare(source, settings)
        runtime = EncoderRuntime(source, packed, settings) if packed.shape.is_encoder else None
        if runtime is None or runtime.task != self._task:
            raise ModelError(f"{source.name} cannot {self._task}; `byheart list` shows a model that can")
        self._runtime = runtime
        self.context = runtime.truncation
        tokenizer = json.dumps(packed.describe_tokenizer(), sort_keys=True)
        self.fingerprint = digest(runtime.fingerprint, tokenizer, str(self.context)).hex()
        self._tenant = settings.tenant
        self._keeps = True
        self._store = DiskStore.from_settings(settings) if settings.cache else None
        self._thread = ThreadPoolExecutor(1, "byheart-retrieval")
        self._turns = Turns(1)

    def for_request(self, tenant: str, *, store: bool) -> Self:
        """A twin that shares the model, and is not closed. Without `store`, it only reads the cache."""
        twin = copy.copy(self)
        twin._tenant, twin._keeps = tenant, store
        return twin

    def forget(self, tenant: str | None) -> None:
        """It keeps nothing of a request in RAM."""

    def close(self) -> None:
        """Call it once."""
        if self._store:
            self._thread.submit(self._store.close)
        self._thread.shutdown()
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _once(self, inputs: Sequence[str], compute: Callable[[list[str]], Floats]) -> list[Floats]:
        """A row for each input. `compute` gets those that the cache lacks."""
        origin = Origin(self._tenant, time.time())
        owner = [self._tenant] if self._tenant else []
        keys = {text: digest(self._kind, _FORMAT, self.fingerprint, text, *owner) for text in inputs}

        def job() -> list[Floats]:
            rows = {text: row for text, key in keys.items() if (row := self._recall(key)) is not None}
            if self._store and self._keeps and rows:
                self._store.renew([keys[text] for text in rows], origin)
            if missing := [text for text in keys if text not in rows]:
                for text, row in zip(missing, compute(missing), strict=True):
                    rows[text] = row
                    if self._store and self._keeps:
                        self._store.put(keys[text], row.astype("<f4").tobytes(), self._kind, origin)
            return [rows[text] for text in inputs]

        # With one job of each tenant in the queue, a tenant's many requests do not hold up another's one.
        with self._turns.of(self._tenant):
            try:
                future = self._thread.submit(job)
            except RuntimeError:
                raise EngineError("the model was closed") from None
            return future.result()

    def _recall(self, key: bytes) -> Floats | None:
        data = self._store.get(key) if self._store else None
        return None if data is None else np.frombuffer(data, "<f4")


class Embedder(_Encoder):
    _task = "embed"
    _kind = "embedding"

    def embed(self, texts: Sequence[str], prompt_name: str = DEFAULT_PROMPT) -> Floats:
        """[texts][width], each of length 1. Of a text that does not fit, only the start is read."""
        prefix = self._runtime.tokenizer.prefix(prompt_name) or ""
        texts = [prefix + text for text in texts]
        rows: list[Floats] = []
        for start in range(0, len(texts), _TEXTS_PER_JOB):
            rows += self._once(texts[start : start + _TEXTS_PER_JOB], self._compute)
        return np.array(rows, np.float32).reshape(len(texts), self._runtime.width)

    def has_word(self, word: str) -> bool:
        """Whether the vocabulary has it whole."""
        split = self._runtime.tokenizer.split
        return len(tokens := split(word)) == 1 and tokens != split(_IN_NO_VOCABULARY)

    def count_tokens(self, text: str) -> int:
        tokenizer = self._runtime.tokenizer
        return len(tokenizer.single(tokenizer.split(text)).tokens)

    def _compute(self, texts: list[str]) -> Floats:
        return asyncio.run(self._runtime.embed(texts, truncate=True)).values


class Reranker(_Encoder):
    _task = "rerank"
    _kind = "ranking"

    def score(self, query: str, texts: Sequence[str]) -> Floats:
        """Higher for a text that answers the query better."""

        def compute(_: list[str]) -> Floats:
            return asyncio.run(self._runtime.rerank(query, texts, truncate=True)).values[np.newaxis]

        # One entry for them all, as each entry takes a block of the disk.
        return self._once([json.dumps([query, *texts])], compute)[0]
