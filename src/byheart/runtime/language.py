"""The one place that builds an engine and its parts from the settings."""

import atexit
import math

from byheart.backends.choice import asks_for_llamacpp
from byheart.backends.finding import find_model
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.loaded import Loaded
from byheart.backends.native import prepare as packing
from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.tuning import tuned
from byheart.cache.answer_log import AnswerLog
from byheart.cache.disk_cache import DiskCache
from byheart.cache.disk_tier import DiskTier
from byheart.cache.memo import Memo
from byheart.cache.prefixes import PrefixCache
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.revisions import revised
from byheart.chat.template import ChatTemplate
from byheart.chat.voting.answerer import Voting
from byheart.config import host
from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Answerer
from byheart.drafting.archive import Archive
from byheart.drafting.controller import Controller
from byheart.drafting.form import Form
from byheart.drafting.head import HeadSource
from byheart.drafting.lookup import Lookup
from byheart.drafting.prediction import Prediction
from byheart.drafting.small_model import SmallModel
from byheart.drafting.source import Source as DraftSource
from byheart.engine.drafts import Drafts
from byheart.engine.loop import Engine
from byheart.engine.scheduler import Scheduler
from byheart.engine.stepper import Stepper
from byheart.errors import ModelError
from byheart.media.vision import Vision
from byheart.models.checkpoint import Source
from byheart.runtime.loading import load_model


class Runtime:
    """A model that is ready to answer: found or downloaded, prepared, and with its engine running."""

    def __init__(self, model: str, settings: Settings, *, sharers: int = 1) -> None:
        """`sharers` is the number of models, this one included, that the memory budget is for."""
        choose_instruction_set(settings)  # a wrong one should not wait for a download
        source = find_model(model, settings)
        settings = settings if asks_for_llamacpp(source, settings) else tuned(settings, source)
        settings = settings.model_copy(update={"threads": settings.threads or host.default_threads()})
        draft_model = settings.draft_model if settings.drafts_are_on else None
        drafter = find_model(draft_model, settings) if draft_model else None
        assistant = drafter.path if drafter and _is_assistant(drafter) else None
        loaded = load_model(source, settings, sharers, assistant)
        self.backend, self.tokenizer, self.projector = loaded.backend, loaded.tokenizer, loaded.projector
        self.name = source.name
        self.fingerprint = self.backend.fingerprint
        self.context = self.backend.context
        self.recommended_sampling = loaded.sampling
        self.template = ChatTemplate(self.tokenizer, settings.date)
        identity = loaded.identity
        self.identity = revised(identity, self.template)
        self.grammars = GrammarCompiler(self.tokenizer, self.backend.vocabulary)

        self._cache = cache = DiskCache(settings, self.fingerprint) if settings.cache else None
        self.answer_log = AnswerLog(cache.store, cache.worker, identity) if cache else None

        prefixes = PrefixCache(self.backend, loaded.cached) if settings.cache else None
        scheduler = Scheduler(
            self.backend,
            prefixes,
            parallel=loaded.parallel,
            step_tokens=settings.step_tokens,
            resuming=loaded.resuming,
        )
        drafts = None
        if settings.drafts_are_on:
            small_model = (
                _load_draft_model(drafter, settings, loaded, sharers) if drafter and not assistant else None
            )
            controller = _build_controller(loaded, self.answer_log, small_model)
            drafts = Drafts(controller, settings.draft_max, scheduler.running)
        stepper = Stepper(self.backend, scheduler, self.tokenizer, drafts)
        forgetting = [part.forget for part in (drafts, self.projector, self.grammars) if part]
        disk = DiskTier(self.backend, prefixes, stepper, cache, forgetting) if prefixes and cache else None
        self.engine = Engine(self.backend, stepper, disk)
        self.answerer: Answerer = Voting(self.engine, self.tokenizer)
        if cache:
            self.answerer = Memo(self.answerer, cache, self.identity, self.context, self.engine.check)
        atexit.register(self.close)

    @property
    def alive(self) -> bool:
        return self.engine.alive

    def request_builder(self, settings: Settings, defaults: Defaults | None = None) -> RequestBuilder:
        """Without `defaults`, they are those of the settings, and then those of the model's files."""
        defaults = defaults or Defaults.from_settings(settings).for_model(self.recommended_sampling)
        vision = Vision.of(self.projector, settings)
        return RequestBuilder(self.tokenizer, self.template, self.grammars, self.context, defaults, vision)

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


def _build_controller(
    loaded: Loaded, answers: AnswerLog | None, small_model: SmallModel | None
) -> Controller:
    tokenizer = loaded.tokenizer
    sources: list[DraftSource] = [Lookup(), Prediction(), Form(tokenizer)]
    if answers is not None:
        sources.append(Archive(answers, tokenizer.token_bytes))
    slow_source = HeadSource(loaded.foresee) if loaded.foresee else small_model
    return Controller(
        sources, slow_source, vocabulary=loaded.backend.vocabulary, end_tokens=tokenizer.end_tokens
    )


def _is_assistant(source: Source) -> bool:
    return not source.path.is_dir() and read_profile(source.path).is_assistant


def draft_model_settings(settings: Settings) -> Settings:
    return settings.model_copy(
        update=dict.fromkeys(("kv_memory_mb", "draft_model", "lora", "mmproj")) | {"parallel": 2}
    )


def _load_draft_model(source: Source, settings: Settings, target: Loaded, sharers: int) -> SmallModel:
    small = load_model(source, draft_model_settings(settings), sharers)
    own, tokenizer = small.tokenizer, target.tokenizer
    # Sizes of one family differ in a few added tokens at the end, which drafts can do without.
    pairs = ((own.token_bytes(t), tokenizer.token_bytes(t)) for t in range(min(own.size, tokenizer.size)))
    # llama.cpp takes a few more tokens for control tokens, which have no bytes.
    if abs(own.size - tokenizer.size) > 128 or any(
        ours and theirs and ours != theirs for ours, theirs in pairs
    ):
        with packing.naming(source):
            raise ModelError("a draft model needs the same vocabulary as the model that it drafts for")
    prefixes = PrefixCache(small.backend, small.cached) if settings.cache else None
    return SmallModel(
        small.backend, prefixes, small.resuming, math.inf if small.cached is None else small.parallel
    )
