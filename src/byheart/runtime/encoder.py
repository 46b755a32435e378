"""An encoder that is ready to embed or to rerank."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.encoder import NativeEncoder, encoder_context, truncation_length
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.prepare import naming
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import EngineError, RequestError
from byheart.models.checkpoint import Source
from byheart.models.tokenizers.encoder import EncoderInput, EncoderTokenizer
from byheart.runtime.fair_executor import FairExecutor

log = logging.getLogger(__name__)

EncoderTask = Literal["embed", "rerank"]

_TOKENISED_AT_ONCE = 16  # texts, between two chances to cancel


class Encoded(NamedTuple):
    values: NDArray[np.float32]  # a vector or a score for each text
    tokens: int  # that the model read


class EncoderRuntime:
    """One thread runs the steps, and tenants take turns. A request queues its next step only once its
    last is done, so requests take turns too, and one that is cancelled stops within a step.
    """

    def __init__(self, source: Source, packed: PackedModel, settings: Settings) -> None:
        isa, threads = choose_instruction_set(settings), settings.threads or host.default_threads()
        self.name = source.name
        self.task: EncoderTask = "rerank" if packed.shape.pooling == "rank" else "embed"
        self._step_tokens = settings.step_tokens
        with naming(source):
            self.context = encoder_context(packed.shape, settings)
            self.truncation = truncation_length(packed.shape, settings)
            self.tokenizer = EncoderTokenizer(packed.describe_tokenizer())
            self._encoder = NativeEncoder(packed, self.context, self._step_tokens, isa, threads)
        packed.settle_in_memory(lock=settings.mlock)
        self.fingerprint = self._encoder.fingerprint
        self.width = self._encoder.width
        self.alive = True
        self._worker = FairExecutor("byheart-encoder")
        log.info("%s kernels on %d threads; a context of %d tokens", isa, threads, self.context)

    def close(self) -> None:
        """Stop after the steps that are queued. Unfinished requests fail."""
        self.alive = False
        self._worker.close()

    async def embed(
        self,
        texts: Sequence[str],
        *,
        prefix: str = "",
        dimensions: int | None = None,
        truncate: bool = False,
        tenant: str = "",
    ) -> Encoded:
        """Vectors of length 1, from the first `dimensions` of the model's values."""
        if self.task != "embed":
            raise RequestError(
                f"{self.name} is a model for /v1/rerank, and makes no embeddings", param="model"
            )
        if dimensions is not None and dimensions > self.width:
            raise RequestError(
                f"dimensions cannot be {dimensions}: {self.name} has {self.width}",
                param="dimensions",
            )
        cut_to = self.truncation if truncate else None
        texts = [prefix + text for text in texts]
        marked = await self._tokenise(texts, lambda text: self.tokenizer.single(text, cut_to), "input")
        return await self._run(marked, lambda rows: _unit_length(rows[:, :dimensions]), tenant)

    async def rerank(
        self, query: str, documents: Sequence[str], *, truncate: bool = False, tenant: str = ""
    ) -> Encoded:
        """Each document's score, which is higher the better it fits the query."""
        if self.task != "rerank":
            raise RequestError(f"{self.name} is a model for /v1/embeddings, and cannot rerank", param="model")
        cut_to = self.truncation if truncate else None
        first = await asyncio.to_thread(self.tokenizer.split, query)
        pairs = await self._tokenise(
            documents, lambda text: self.tokenizer.pair(first, text, cut_to), "documents"
        )
        return await self._run(pairs, lambda rows: rows[:, 0], tenant)

    async def _tokenise(
        self, texts: Sequence[str], mark: Callable[[list[int]], EncoderInput], field: str
    ) -> list[EncoderInput]:
        """All of them before the first step, so that a refusal wastes no work."""

        def tokenise(index: int) -> EncoderInput:
            text = mark(self.tokenizer.split(texts[index]))
            if not text.tokens:  # only a model without markers
                raise RequestError(f"{field}[{index}] is empty", param=field)
            if len(text.tokens) > self.context:
                raise RequestError(
                    f"{field}[{index}] has {len(text.tokens)} tokens"
                    f"{' with the query' if self.task == 'rerank' else ''}, but the context of {self.name} "
                    f'is {self.context} tokens; shorten it, or send "truncate": true',
                    param=field,
                    code="context_length_exceeded",
                )
            return text

        marked: list[EncoderInput] = []
        while indices := range(len(marked), len(texts))[:_TOKENISED_AT_ONCE]:
            await asyncio.to_thread(marked.extend, map(tokenise, indices))
        return marked

    async def _run(
        self,
        texts: Sequence[EncoderInput],
        finish: Callable[[NDArray[np.float32]], NDArray[np.float32]],
        tenant: str,
    ) -> Encoded:
        def compute(step: list[EncoderInput]) -> NDArray[np.float32]:
            return finish(self._encoder.encode(step))

        results = []
        for step in _steps(texts, self._step_tokens):
            try:
                future = self._worker.submit(tenant, partial(compute, step))
            except RuntimeError:
                raise EngineError("the model was closed") from None
            results.append(await asyncio.wrap_future(future))
        return Encoded(np.concatenate(results), sum(len(text.tokens) for text in texts))


def _steps(texts: Sequence[EncoderInput], budget: int) -> Iterator[list[EncoderInput]]:
    """Runs of texts within a budget of tokens. A longer text is a step by itself."""
    step: list[EncoderInput] = []
    tokens = 0
    for text in texts:
        if step and tokens + len(text.tokens) > budget:
            yield step
            step, tokens = [], 0
        step.append(text)
        tokens += len(text.tokens)
    yield step


def _unit_length(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    # The squares and their sum are exact, whereas NumPy's order of adding depends on the CPU.
    lengths = [[math.sqrt(math.fsum(squares)) or 1] for squares in np.square(rows, dtype=float).tolist()]
    return np.asarray(rows / np.array(lengths), np.float32)
