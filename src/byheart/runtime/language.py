"""The one place that builds an engine and its parts from the settings."""

import atexit
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from byheart.backends.finding import find_model, uses_llamacpp
from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.tuning import tuned
from byheart.backends.protocol import LoadedModel
from byheart.cache.answer_log import AnswerLog
from byheart.cache.disk_cache import DiskCache
from byheart.cache.disk_tier import DiskTier
from byheart.cache.memo import AnswerMemo
from byheart.cache.prefixes import PrefixCache
from byheart.chat.capabilities import revised
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.chat.voting.answerer import Voting
from byheart.config.settings import Settings
from byheart.decoding.abandonment import Turns
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Answerer
from byheart.drafting.archive import Archive
from byheart.drafting.controller import Controller
from byheart.drafting.form import FormProposer
from byheart.drafting.head import HeadProposer
from byheart.drafting.lookup import Lookup
from byheart.drafting.prediction import Prediction
from byheart.drafting.quotes import Quotes
from byheart.drafting.small_model import SmallModel
from byheart.drafting.source import DraftSource
from byheart.engine.drafts import Drafts
from byheart.engine.loop import Engine
from byheart.engine.scheduler import Scheduler
from byheart.engine.stepper import Stepper
from byheart.errors import EngineError
from byheart.media.documents import DocumentReader
from byheart.media.vision import Vision
from byheart.runtime.loading import load_model
from byheart.runtime.remembering import Remembering


class Companion(Protocol):
    def forget(self, tenant: str | None) -> None:
        """Drops what it has in RAM of one tenant's requests, or of all. It must not block."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Companion)


class Runtime:
    """A model that is ready to answer: found or downloaded, prepared, and with its engine running."""

    def __init__(self, name: str, settings: Settings, *, sharers: int = 1) -> None:
        """`sharers` is the number of models, this one included, that the memory budget is for."""
        choose_instruction_set(settings)  # a wrong one should not wait for a download
        source = find_model(name, settings)
        if not uses_llamacpp(source, settings):
            settings = tuned(settings, source)
        model, draft_model = load_model(source, settings, sharers)

        self.name = source.name
        self.backend, self.tokenizer, self.projector = model.backend, model.tokenizer, model.projector
        self.fingerprint = self.backend.fingerprint
        self.context = self.backend.context
        self.recommended_sampling = model.sampling
        self.template = ChatTemplate(self.tokenizer, settings.date)
        self.identity = revised(model.identity, self.template)
        self.grammars = GrammarCompiler(self.tokenizer, self.backend.vocabulary)

        self._settings = settings
        self.documents = DocumentReader(settings)
        self._companions: dict[object, Any] = {}
        self._opening = Turns(1)

        self._cache = cache = DiskCache(settings, self.fingerprint) if settings.cache else None
        self.answer_log = AnswerLog(cache.store, cache.worker, model.identity) if cache else None
        self.engine = self._start_engine(model, draft_model, settings)
        self.answerer: Answerer = Voting(self.engine, self.tokenizer)
        if cache:
            memo = AnswerMemo(cache, self.identity, self.context)
            self.answerer = Remembering(self.answerer, memo, self.engine.check)
        atexit.register(self.close)  # Python must not shut down around a step

    @property
    def alive(self) -> bool:
        return self.engine.alive

    def request_builder(self, settings: Settings, defaults: Defaults | None = None) -> RequestBuilder:
        """Without `defaults`, they are those of the settings, and then those of the model's files."""
        defaults = defaults or Defaults.from_settings(settings).for_model(self.recommended_sampling)
        vision = Vision(self.projector, settings) if self.projector else None
        template = self.template.on(settings.date)
        return RequestBuilder(
            self.tokenizer, template, self.grammars, self.context, defaults, vision, self.documents
        )

    def companion(self, make: Callable[[Settings], C]) -> C:
        """What few requests need, such as a retriever. It is opened once, and ends with the model."""
        with self._opening.of(make):
            if not self.alive:
                raise EngineError("the model was closed")
            if make not in self._companions:
                self._companions[make] = make(self._settings)
            companion: C = self._companions[make]
            return companion

    def cost(self, prompt_tokens: int, answer_tokens: int = 0) -> float:
        """The seconds that computing these would take. It is the cache that measures, so 0 without one."""
        return self._cache.ledger.cost(prompt_tokens, answer_tokens) if self._cache else 0.0

    def save_cache(self) -> None:
        """Writes now what `close` would, and keeps running."""
        if self._cache:
            self.engine.flush()
            self._cache.flush()

    def close(self) -> None:
        """Stop the engine and save the cache. It may be called more than once."""
        atexit.unregister(self.close)
        self.engine.close()
        if self._cache:
            self._cache.close()
        if self.projector:
            self.projector.close()
        while self._companions:
            self._companions.popitem()[1].close()

    def _forget_documents(self, tenant: str | None) -> None:
        for part in (self.documents, *self._companions.values()):
            part.forget(tenant)

    def _start_engine(
        self, model: LoadedModel, draft_model: LoadedModel | None, settings: Settings
    ) -> Engine:
        backend = model.backend
        prefixes = PrefixCache(backend, model.cached) if settings.cache else None
        scheduler = Scheduler(
            backend,
            prefixes,
            parallel=model.parallel,
            step_tokens=settings.step_tokens,
            snapshots=model.snapshots,
        )
        archive = Archive(self.answer_log, self.tokenizer.token_bytes) if self.answer_log else None
        small = SmallModel(draft_model, cache=settings.cache) if draft_model else None
        quotes = Quotes(self.tokenizer) if settings.cache else None
        controller = drafts = disk = None
        if settings.drafts_are_on:
            controller = _build_controller(model, quotes, archive, small)
            drafts = Drafts(controller, settings.draft_max, scheduler.running)
        if prefixes and self._cache:
            # These too keep something of past requests in RAM, and drop it when the cache is cleared.
            parts = (quotes, archive, controller, small and small.prefixes, self.projector, self.grammars)
            forget = [*(part.forget for part in parts if part), self._forget_documents]
            disk = DiskTier(backend, prefixes, scheduler.running, self._cache, forget, model.snapshots)
        return Engine(Stepper(backend, scheduler, self.tokenizer, drafts), disk)


def _build_controller(
    model: LoadedModel, quotes: Quotes | None, archive: Archive | None, small: SmallModel | None
) -> Controller:
    sources: dict[str, DraftSource] = {
        "lookup": Lookup,
        "prediction": Prediction.open,
        "form": partial(FormProposer, model.tokenizer),
    }
    if quotes:
        sources["quote"] = quotes.open
    if archive:
        sources["archive"] = archive.open
    slow: dict[str, DraftSource] = {"model": small.open} if small else {}
    if model.predict:
        slow = {"head": partial(HeadProposer, model.predict)}
    return Controller(
        sources, slow, vocabulary=model.backend.vocabulary, end_tokens=model.tokenizer.end_tokens
    )
