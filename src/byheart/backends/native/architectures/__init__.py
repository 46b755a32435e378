"""One file for each architecture: `cache_specs` says what its layers keep, and `build` what they compute.

In the shape comments, `tokens` are a step's tokens and `outputs` those of them that need logits. The last
layer that keeps KV drops the other rows.
"""

from types import ModuleType

from byheart.backends.native.architectures import (
    bert,
    gemma3,
    gemma4,
    gpt_oss,
    granite,
    llama,
    olmoe,
    phi3,
    qwen2,
    qwen3,
)
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.encoder_graph import EncoderGraph
from byheart.backends.native.graph import Graph
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.shape import Shape

# By GGUF's general.architecture.
ARCHITECTURES: dict[str, ModuleType] = {
    "gemma3": gemma3,
    "gemma4": gemma4,
    "gpt-oss": gpt_oss,
    "granite": granite,
    "granitemoe": granite,
    "llama": llama,
    "olmoe": olmoe,
    "phi3": phi3,
    "qwen2": qwen2,
    "qwen3": qwen3,
    "qwen3moe": qwen3,
}
ENCODERS: dict[str, ModuleType] = {"bert": bert}


def cache_specs_of(shape: Shape) -> list[KvSpec]:
    specs: list[KvSpec] = (ARCHITECTURES | ENCODERS)[shape.architecture].cache_specs(shape)
    return specs


def graph_of(model: PackedModel, context: int) -> Graph:
    """The model's forward pass. Printing it lists the operations."""
    shape = model.shape
    graph = (EncoderGraph if shape.is_encoder else Graph)(model, cache_specs_of(shape), context)
    graph.finish((ARCHITECTURES | ENCODERS)[shape.architecture].build(graph))
    return graph
