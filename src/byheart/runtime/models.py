"""A model of either kind, by its name: what it will need, and loading it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from byheart.backends.budget import memory_budget, process_bytes
from byheart.backends.finding import find_model
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.budget import plan_kv_share
from byheart.backends.native.encoder import encoder_context, step_bytes
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.prepare import naming
from byheart.config.settings import Settings
from byheart.runtime.encoder import EncoderRuntime
from byheart.runtime.language import Runtime
from byheart.runtime.loading import draft_model_settings, prepare_for_backend
from byheart.runtime.weights import Weights, describe_weights

ModelKind = Literal["language", "encoder"]


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model before it is loaded."""

    name: str
    kind: ModelKind
    context: int
    memory: int  # bytes, once its KV is full
    weights: Weights = field(default_factory=Weights)


AnyRuntime = Runtime | EncoderRuntime


def load_runtime(model: str, settings: Settings, *, sharers: int = 1) -> AnyRuntime:
    source = find_model(model, settings)
    packed = prepare_for_backend(source, settings)
    if isinstance(packed, PackedModel) and packed.shape.is_encoder:
        return EncoderRuntime(source, packed, settings)
    return Runtime(model, settings, sharers=sharers)


def model_info(model: str, settings: Settings, *, sharers: int = 1) -> ModelInfo:
    """Downloads and prepares the model if need be, and keeps none of it in memory."""
    choose_instruction_set(settings)  # a wrong one should not wait for a download
    source = find_model(model, settings)
    prepared = prepare_for_backend(source, settings)
    weights = describe_weights(source, prepared, settings.packed_folder)
    if isinstance(prepared, Path):
        from byheart.backends.llamacpp.load import plan_for  # an extra

        profile = read_profile(prepared)
        room = plan_for(profile, settings, memory_budget(settings), sharers)
        # An assistant reads the KV of another model, and loads no tokenizer.
        vocabulary, kv = (0, 0) if profile.is_assistant else (profile.vocabulary, room.memory)
        context, memory = room.context, process_bytes(vocabulary) + profile.weight_bytes + kv
    else:
        shape = prepared.shape
        if shape.is_assistant:
            return ModelInfo(source.name, "language", shape.trained_context, prepared.weight_bytes, weights)
        memory = process_bytes(shape.vocabulary) + prepared.weight_bytes
        with naming(source):
            if shape.is_encoder:
                memory += step_bytes(shape, settings)
                return ModelInfo(source.name, "encoder", encoder_context(shape, settings), memory, weights)
            plan = plan_kv_share(prepared, settings, sharers)
        context, memory = plan.context, memory + plan.memory
    if settings.draft_model and settings.drafts_are_on:
        memory += model_info(settings.draft_model, draft_model_settings(settings), sharers=sharers).memory
    return ModelInfo(source.name, "language", context, memory, weights)
