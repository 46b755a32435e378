"""From a model's files to a backend that runs it."""

import json
from pathlib import Path

from byheart.backends.budget import memory_budget
from byheart.backends.copies import remove_orphans
from byheart.backends.finding import find_model, uses_llamacpp
from byheart.backends.llamacpp.files import gguf_of
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.native.backend import NativeBackend
from byheart.backends.native.hybrid import HybridBackend
from byheart.backends.native.opening import open_backend
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.prepare import naming, open_packed
from byheart.backends.native.windows import WindowBackend
from byheart.backends.protocol import LoadedModel
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.checkpoint import Source
from byheart.models.files import read_json
from byheart.models.recommended import recommended_in_folder, recommended_in_gguf
from byheart.models.tokenizers import Tokenizer
from byheart.store.protocol import digest

_MOST_ADDED_TOKENS = 128  # sizes of one family differ in a few at the end, which drafts can do without


def prepare(source: Source, settings: Settings) -> PackedModel:
    """For the native backend."""
    settings.make_home()
    remove_orphans(settings.packed_folder)
    return open_packed(source, settings.packed_folder, settings.threads or host.default_threads())


def prepare_for_backend(source: Source, settings: Settings) -> PackedModel | Path:
    """The packed model for the native backend, or the GGUF for llama.cpp."""
    if not uses_llamacpp(source, settings):
        return prepare(source, settings)
    remove_orphans(settings.packed_folder)
    return gguf_of(source, settings.packed_folder)


def load_model(source: Source, settings: Settings, sharers: int) -> tuple[LoadedModel, LoadedModel | None]:
    """The model and its draft model, if it has one. An assistant is loaded as the head of the first."""
    if not (settings.drafts_are_on and settings.draft_model):
        return _load(source, settings, sharers), None
    drafter = find_model(settings.draft_model, settings)
    if _is_assistant(drafter):
        if uses_llamacpp(drafter, settings):  # the two must share a backend
            settings = settings.model_copy(update={"backend": "llamacpp"})
        return _load(source, settings, sharers, drafter), None
    model = _load(source, settings, sharers)
    small = _load(drafter, draft_model_settings(settings), sharers)
    if not _have_same_vocabulary(small.tokenizer, model.tokenizer):
        with naming(drafter):
            raise ModelError("a draft model needs the same vocabulary as the model that it drafts for")
    return model, small


def draft_model_settings(settings: Settings) -> Settings:
    unset = dict.fromkeys(("kv_memory_mb", "draft_model", "lora", "mmproj"))
    return settings.model_copy(update=unset | {"parallel": 2})


def _is_assistant(source: Source) -> bool:
    if source.path.is_dir():
        return str(read_json(source.path / "config.json").get("model_type")).endswith("_assistant")
    return read_profile(source.path).is_assistant


def _load(source: Source, settings: Settings, sharers: int, assistant: Source | None = None) -> LoadedModel:
    prepared = prepare_for_backend(source, settings)
    if isinstance(prepared, Path):
        from byheart.backends.llamacpp.load import load_gguf, plan_for  # an extra

        profile = read_profile(prepared)
        plan = plan_for(profile, settings, memory_budget(settings), sharers)
        head = gguf_of(assistant, settings.packed_folder) if assistant else None
        loaded = load_gguf(prepared, profile, plan, settings, head)
    else:
        with naming(source):
            backend = open_backend(prepared, settings, sharers)
        if assistant:
            weights = prepare(assistant, settings)
            with naming(assistant):
                backend.draft_with(weights)
            weights.settle_in_memory(lock=settings.mlock)
        with naming(source):
            loaded = _with_tokenizer(backend, prepared)
    return loaded._replace(sampling=_recommended_sampling(source, prepared))


def _with_tokenizer(backend: NativeBackend, model: PackedModel) -> LoadedModel:
    description = model.describe_tokenizer()
    # Answers depend on the tokenizer too, which the fingerprint does not cover.
    identity = digest(backend.fingerprint, json.dumps(description, sort_keys=True))
    tokenizer, predict = Tokenizer(description), backend.head.predict if backend.head else None
    backend.suppressed_tokens = description.get("suppressed_tokens", ())
    snapshots = backend if isinstance(backend, HybridBackend | WindowBackend) else None
    if isinstance(backend, HybridBackend):
        backend.turn_ends = tokenizer.end_tokens
    return LoadedModel(backend, tokenizer, identity, backend.parallel, snapshots=snapshots, predict=predict)


def _recommended_sampling(source: Source, prepared: PackedModel | Path) -> dict[str, float]:
    if source.path.is_dir():
        return recommended_in_folder(source.path)
    if isinstance(prepared, PackedModel):
        return recommended_in_gguf(prepared.sampling)
    from byheart.models.gguf_file import read_outline  # slow to import

    return recommended_in_gguf(read_outline(prepared)[0])


def _have_same_vocabulary(a: Tokenizer, b: Tokenizer) -> bool:
    pairs = ((a.token_bytes(token), b.token_bytes(token)) for token in range(min(a.size, b.size)))
    # llama.cpp takes a few more tokens for control tokens, which have no bytes.
    return abs(a.size - b.size) <= _MOST_ADDED_TOKENS and all(x == y for x, y in pairs if x and y)
