"""From a GGUF file to a running backend, with its tokenizer, adapter, head and projector."""

import logging
from pathlib import Path

from byheart.backends.budget import BLOCK_TOKENS, MB, weights_fit
from byheart.backends.guesses import MAX_DRAFT_DEPTH
from byheart.backends.llamacpp import piece_format
from byheart.backends.llamacpp.backend import MOST_REPLAYED, LlamaBackend
from byheart.backends.llamacpp.budget import LlamaPlan, plan_share
from byheart.backends.llamacpp.cells import count_ids
from byheart.backends.llamacpp.context import Context, Dimensions
from byheart.backends.llamacpp.files import content_hash
from byheart.backends.llamacpp.head import LayerMtpHead, MtpHead
from byheart.backends.llamacpp.library import VERSION
from byheart.backends.llamacpp.model import LlamaModel, choose_gpus
from byheart.backends.llamacpp.profile import Profile, read_profile
from byheart.backends.llamacpp.tokenizer import LlamaTokenizer
from byheart.backends.protocol import LoadedModel
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models.files import blaming, gguf_shards
from byheart.store.protocol import digest

log = logging.getLogger(__name__)
progress = logging.getLogger("byheart.progress")  # shown by every command

_LEAST_BATCH = 512
_PICTURE_BATCH = 2048  # a tile whose rows attend to each other must fit in one
_DRAFT_ROWS = 64  # of logits in a step, beside one for each answer


def plan_for(profile: Profile, settings: Settings, memory: int, sharers: int) -> LlamaPlan:
    """KV is where its layers are: with all of them on GPUs, it is their memory that counts."""
    on_gpus = sum(gpu.memory for gpu in choose_gpus(settings))
    is_offloaded = settings.gpu_layers is None or not 0 <= settings.gpu_layers < profile.layers
    fits = is_offloaded and weights_fit(profile.weight_bytes, profile.vocabulary, on_gpus)
    return plan_share(profile, settings, on_gpus if fits else memory, sharers)


def load_gguf(
    path: Path, profile: Profile, plan: LlamaPlan, settings: Settings, assistant: Path | None = None
) -> LoadedModel:
    if profile.is_assistant:
        raise ModelError(f"{path} only drafts for another model; give it as that one's --draft-model")
    identity = [VERSION, str(piece_format.VERSION), content_hash(gguf_shards(path), settings.packed_folder)]
    if settings.lora:
        identity.append(content_hash([settings.lora], settings.packed_folder))
    with_head = profile.has_head and settings.drafts_are_on and not settings.draft_model
    model = LlamaModel(path, settings, with_head=with_head)
    dimensions = _dimensions(model, profile, plan, settings)
    with blaming(path):
        tokenizer, context = LlamaTokenizer(model), Context(model, dimensions)
    if settings.lora:
        context.use_adapter(model.load_adapter(settings.lora))
    devices = [gpu.name for gpu in model.gpus]  # their kernels decide how a cell is laid out
    fingerprint = f"{digest(*identity, *devices).hex()[:16]}-{plan.kv_type}-llamacpp"
    backend = LlamaBackend(context, profile, plan, fingerprint, tokenizer.end_tokens)
    if assistant:
        backend.head = _load_assistant(assistant, context, profile, settings)
    elif with_head:
        backend.head = LayerMtpHead(Context(model, dimensions._replace(rollback=0), context), context)
    projector = None
    if settings.mmproj:
        from byheart.backends.llamacpp.projector import Projector  # slow to import

        backend.projector = projector = Projector(
            settings.mmproj,
            model.pointer,
            threads=dimensions.threads,
            use_gpu=bool(devices),
            cache=settings.cache,
        )
    for note in plan.notes:
        log.warning("%s", note)
    progress.info(
        "llama.cpp (llama-cpp-python %s) on %s; a context of %d tokens; %d MB of %s KV%s; "
        "identical bits are the native backend's promise alone",
        *(VERSION, ", ".join(devices) or f"{dimensions.threads} threads", plan.context),
        *(plan.memory // MB, plan.kv_type, "; a head drafts" if backend.head else ""),
    )
    predict = backend.predict if backend.head else None
    return LoadedModel(
        backend, tokenizer, digest(fingerprint), plan.parallel, plan.cached, backend, predict, projector
    )


def _load_assistant(path: Path, target: Context, profile: Profile, settings: Settings) -> MtpHead:
    if read_profile(path).architecture == f"{profile.architecture}-assistant":
        model = LlamaModel(path, settings, with_head=True)
        if (model.hidden_width, model.vocabulary) == (target.model.hidden_width, target.model.vocabulary):
            return MtpHead(Context(model, target.dimensions, target), target)
    raise ModelError(f"{path} is the assistant of another model")


def _dimensions(model: LlamaModel, profile: Profile, plan: LlamaPlan, settings: Settings) -> Dimensions:
    least = _PICTURE_BATCH if settings.mmproj else _LEAST_BATCH
    # Beside the capacity there is room for a whole piece to be loaded, and for a head's guesses.
    cells = plan.capacity + BLOCK_TOKENS + MAX_DRAFT_DEPTH * plan.parallel
    return Dimensions(
        cells=cells if profile.is_divisible else plan.context * plan.sequences,
        ids=count_ids(plan.sequences, model.window),
        batch=max(least, settings.step_tokens + MOST_REPLAYED * plan.parallel),
        outputs=plan.parallel + _DRAFT_ROWS,
        # A state that waits to be rolled back cannot be read apart from a window's cells.
        rollback=plan.rollback if model.is_recurrent and not model.window else 0,
        kv_type=plan.kv_type,
        threads=settings.threads or host.default_threads(),
    )
