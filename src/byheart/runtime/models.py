"""A model of either kind, by its name: what it will need, and loading it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from byheart.backends.budget import memory_budget, process_bytes
from byheart.backends.finding import find_model
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.native import prepare as packing
from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.encoder import encoder_context
from byheart.backends.native.packed import PackedModel
from byheart.config.settings import Settings
from byheart.runtime.encoder import EncoderRuntime, encoder_bytes, is_encoder
from byheart.runtime.language import Runtime, draft_model_settings
from byheart.runtime.loading import kv_bytes, plan_share, prepare_for_backend

ModelKind = Literal["language", "encoder"]


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model before it is loaded."""

    name: str
    kind: ModelKind
    context: int
    memory: int  # bytes, once its KV is full


AnyRuntime = Runtime | EncoderRuntime


def load_runtime(model: str, settings: Settings, *, sharers: int = 1) -> AnyRuntime:
    source = find_model(model, settings)
    packed = prepare_for_backend(source, settings)
    if isinstance(packed, PackedModel) and is_encoder(packed):
        return EncoderRuntime(source, packed, settings)
    return Runtime(model, settings, sharers=sharers)


def model_info(model: str, settings: Settings, *, sharers: int = 1) -> ModelInfo:
    """Downloads and prepares the model if need be, and keeps none of it in memory."""
    choose_instruction_set(settings)  # a wrong one should not wait for a download
    source = find_model(model, settings)
    prepared = prepare_for_backend(source, settings)
    if isinstance(prepared, Path):
        from byheart.backends.llamacpp.load import plan_for  # an extra

        profile = read_profile(prepared)
        room = plan_for(profile, settings, memory_budget(settings), sharers)
        context, memory = room.context, profile.weight_bytes + (0 if profile.is_assistant else room.memory)
        vocabulary = 0 if profile.is_assistant else profile.vocabulary  # it loads no tokenizer
    else:
        with packing.naming(source):
            if is_encoder(prepared):
                memory = process_bytes(prepared.shape.vocabulary) + encoder_bytes(prepared, settings)
                return ModelInfo(source.name, "encoder", encoder_context(prepared.shape, settings), memory)
            plan = plan_share(prepared, settings, sharers)
        context, memory = plan.context, prepared.weight_bytes + kv_bytes(prepared, plan)
        vocabulary = prepared.shape.vocabulary
    if settings.draft_model and settings.drafts_are_on:
        memory += model_info(settings.draft_model, draft_model_settings(settings), sharers=sharers).memory
    return ModelInfo(source.name, "language", context, process_bytes(vocabulary) + memory)
