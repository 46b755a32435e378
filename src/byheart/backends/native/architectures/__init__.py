"""One file for each architecture: `cache_specs` says what its layers keep, and `build` what they compute.

Where the model's file may hold a head, a last cache spec is the head's, and `build_head` makes one guess.

In the shape comments, `tokens` are a step's tokens and `outputs` those of them that need logits. The last
layer that keeps KV drops the other rows.
"""

from types import ModuleType

from byheart.backends.native.architectures import (
    bert,
    gemma3,
    gemma4,
    gemma4_assistant,
    gemma_embedding,
    gpt_oss,
    granite,
    lfm2,
    llama,
    olmoe,
    phi3,
    qwen2,
    qwen3,
    qwen35,
)
from byheart.backends.native.assistant import AssistantGraph
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.encoder_graph import EncoderGraph
from byheart.backends.native.graph import Graph
from byheart.backends.native.hybrid_graph import HybridGraph
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.shape import Shape
from byheart.errors import ModelError

# By GGUF's general.architecture.
ARCHITECTURES: dict[str, ModuleType] = {
    "gemma3": gemma3,
    "gemma4": gemma4,
    "gpt-oss": gpt_oss,
    "granite": granite,
    "granitemoe": granite,
    "lfm2": lfm2,
    "lfm2moe": lfm2,
    "llama": llama,
    "olmoe": olmoe,
    "phi3": phi3,
    "qwen2": qwen2,
    "qwen3": qwen3,
    "qwen3moe": qwen3,
    "qwen35": qwen35,
    "qwen35moe": qwen35,
}
ENCODERS: dict[str, ModuleType] = {"bert": bert, "gemma-embedding": gemma_embedding}
ASSISTANTS: dict[str, ModuleType] = {"gemma4-assistant": gemma4_assistant}


def cache_specs_of(shape: Shape) -> list[KvSpec]:
    specs: list[KvSpec] = (ARCHITECTURES | ENCODERS)[shape.architecture].cache_specs(shape)
    if not any(spec.heads for spec in specs) or not all(spec.heads or spec.state for spec in specs):
        raise ModelError("it has no attention where its architecture needs it")
    return specs


def has_head(model: PackedModel) -> bool:
    """Whether its file holds a head that can draft."""
    specs = cache_specs_of(model.shape)
    return len(specs) > model.shape.layers and any(map(model.shape.is_in_head, model.tensors))


def graph_of(model: PackedModel, context: int, *, with_head: bool = False) -> Graph:
    """The model's forward pass. Printing it lists the operations."""
    shape = model.shape
    specs = cache_specs_of(shape)[: None if with_head else shape.layers]
    kind = HybridGraph if any(spec.state for spec in specs) or with_head else Graph
    graph = (EncoderGraph if shape.is_encoder else kind)(model, specs, context)
    graph.finish((ARCHITECTURES | ENCODERS)[shape.architecture].build(graph))
    return graph


def assistant_graph_of(assistant: PackedModel, model: Graph, context: int) -> AssistantGraph:
    architecture = ASSISTANTS[assistant.shape.architecture]
    graph = AssistantGraph(assistant, architecture.cache_specs(assistant.shape), model, context)
    graph.finish(architecture.build(graph))
    return graph


def head_graph_of(model: PackedModel, context: int) -> Graph:
    graph = HybridGraph(model, cache_specs_of(model.shape), context)
    graph.output = ARCHITECTURES[model.shape.architecture].build_head(graph)
    return graph
