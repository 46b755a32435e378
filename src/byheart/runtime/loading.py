"""From a model's files to a backend that runs it, within its share of the memory."""

import json
import logging
from pathlib import Path

from byheart.backends.budget import MB, memory_budget, process_bytes
from byheart.backends.choice import asks_for_llamacpp, needs_llamacpp
from byheart.backends.llamacpp.files import gguf_of
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.loaded import Loaded
from byheart.backends.native import prepare as packing
from byheart.backends.native._core import BLOCK_TOKENS
from byheart.backends.native.backend import NativeBackend, choose_instruction_set
from byheart.backends.native.budget import KvPlan, block_bytes, plan_kv
from byheart.backends.native.packed import PackedModel
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.models.checkpoint import Source
from byheart.models.recommended import recommended_in_folder, recommended_in_gguf
from byheart.models.tokenizers import Tokenizer
from byheart.store.protocol import digest

log = logging.getLogger(__name__)

_LEAST_SHARED_CONTEXT = 8192  # sharing the memory shortens no context below this


def prepare(source: Source, settings: Settings) -> PackedModel:
    settings.make_home()
    return packing.prepare(source, settings.packed_folder, settings.threads or host.default_threads())


def prepare_for_backend(source: Source, settings: Settings) -> PackedModel | Path:
    """The packed model for the native backend, or the GGUF for llama.cpp."""
    if asks_for_llamacpp(source, settings):
        return gguf_of(source, settings.packed_folder)
    try:
        return prepare(source, settings)
    except ModelError:
        if not needs_llamacpp(source, settings):
            raise
    return source.path


def load_model(source: Source, settings: Settings, sharers: int, assistant: Path | None = None) -> Loaded:
    prepared = prepare_for_backend(source, settings)
    loaded = _load_prepared(source, prepared, settings, sharers, assistant)
    return loaded._replace(sampling=_recommended_sampling(source, prepared))


def _recommended_sampling(source: Source, prepared: PackedModel | Path) -> dict[str, float]:
    if source.path.is_dir():
        return recommended_in_folder(source.path)
    if isinstance(prepared, PackedModel):
        return recommended_in_gguf(prepared.sampling)
    from byheart.models.gguf_file import read_outline  # slow to import

    return recommended_in_gguf(read_outline(prepared)[0])


def _load_prepared(
    source: Source, prepared: PackedModel | Path, settings: Settings, sharers: int, assistant: Path | None
) -> Loaded:
    if isinstance(prepared, Path):
        from byheart.backends.llamacpp.load import load, plan_for  # an extra

        profile = read_profile(prepared)
        plan = plan_for(profile, settings, memory_budget(settings), sharers)
        return load(prepared, profile, plan, settings, assistant)
    if assistant:
        raise ModelError(f"{assistant} is the assistant of another model")
    with packing.naming(source):
        backend = load_backend(prepared, settings, sharers)
        description = prepared.describe_tokenizer()
        # Answers depend on the tokenizer too, which the fingerprint does not cover.
        identity = digest(backend.fingerprint, json.dumps(description, sort_keys=True))
        return Loaded(backend, Tokenizer(description), identity, settings.parallel)


def plan_share(model: PackedModel, settings: Settings, sharers: int) -> KvPlan:
    """Goes by the models that could be loaded and not by those that are, so answers never vary.

    A model that an equal share would cramp takes more, and others make way for it. So its KV type
    is the one that it has alone.
    """
    budget = memory_budget(settings)
    alone = plan_kv(model.shape, model.weight_bytes, settings, budget)
    if sharers == 1 or settings.kv_memory_mb:
        return alone
    blocks = -(-(settings.ctx_size or min(alone.context, _LEAST_SHARED_CONTEXT)) // BLOCK_TOKENS)
    least_kv = max(blocks * block_bytes(model.shape, alone.kv_type), model.weight_bytes // 16)
    share = max(budget // sharers, process_bytes(model.shape.vocabulary) + model.weight_bytes + least_kv)
    return alone if share >= budget else plan_kv(model.shape, model.weight_bytes, settings, share)


def kv_bytes(model: PackedModel, plan: KvPlan) -> int:
    return plan.blocks * block_bytes(model.shape, plan.kv_type)


def load_backend(model: PackedModel, settings: Settings, sharers: int = 1) -> NativeBackend:
    plan = plan_share(model, settings, sharers)
    for note in plan.notes:
        log.warning("%s", note)
    instruction_set, threads = choose_instruction_set(settings), settings.threads or host.default_threads()
    kv_megabytes = kv_bytes(model, plan) // MB
    try:
        backend = NativeBackend(model, plan, instruction_set, threads, pinned=settings.pin_threads)
    except MemoryError:
        raise SettingsError(
            f"too little memory: the system refused {kv_megabytes:,} MB for KV; set a lower --kv-memory-mb"
        ) from None
    except RuntimeError as error:
        raise SettingsError(f"cannot start {threads} threads: {error}") from None
    backend.set_tile_tokens(settings.tile_tokens)
    model.settle_in_memory(lock=settings.mlock)
    log.info(
        "%s kernels on %d threads; a context of %d tokens; up to %d MB of %s KV",
        *(instruction_set, threads, plan.context, kv_megabytes, plan.kv_type),
    )
    return backend
