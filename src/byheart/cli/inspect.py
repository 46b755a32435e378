"""`byheart inspect`: what a model is, whether it fits in this machine, and at what context."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import typer

from byheart.backends.budget import BLOCK_TOKENS, MB, KvCost, kv_room, memory_budget, weights_fit
from byheart.backends.finding import uses_llamacpp
from byheart.backends.llamacpp.budget import LlamaPlan, plan_memory
from byheart.backends.llamacpp.profile import read_profile
from byheart.backends.native.architectures import cache_specs_of
from byheart.backends.native.backend import choose_instruction_set
from byheart.backends.native.budget import KvPlan, kv_cost, plan_kv
from byheart.backends.native.cache_spec import bytes_per_state
from byheart.backends.native.encoder import encoder_context, step_bytes
from byheart.backends.native.packed import SPARSE_TABLE
from byheart.backends.native.packing import packed_bytes
from byheart.backends.native.prepare import naming, open_supported
from byheart.backends.native.shape import Shape
from byheart.cli.options import LLAMACPP, ModelArgument, with_settings
from byheart.config import host
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.models.catalog import find_entry
from byheart.models.checkpoint import Source
from byheart.models.ollama_names import own_name
from byheart.models.resolve import find_local

_Facts = Iterator[tuple[str, str]]  # each with its label

_AS_ASSISTANT = "for another model, as --draft-model"
_LLAMACPP = "llamacpp; identical bits are the native backend's promise alone"


@with_settings(*LLAMACPP, "ctx_size", "kv_type", "kv_memory_mb", "memory_mb", "parallel", "threads", "isa")
def inspect(model: ModelArgument, *, settings: Settings) -> None:
    """Say whether a model fits in memory, and at what context. Nothing is downloaded or prepared."""
    memory = memory_budget(settings)
    machine = f"{memory // MB:,} MB, {settings.threads or host.default_threads()} threads"
    source = find_local(model, settings.home)
    facts = _describe(source, settings, memory) if source else _describe_absent(model, memory)
    for label, fact in [*facts, ("machine", f"{machine}, {choose_instruction_set(settings)} kernels")]:
        typer.echo(f"{label:<14}{fact}")


def _describe(source: Source, settings: Settings, memory: int) -> _Facts:
    yield "model", f"{source.name} ({source.path})"
    on_llamacpp = uses_llamacpp(source, settings)
    if on_llamacpp and not source.path.is_dir():
        yield from _describe_for_llamacpp(source.path, settings, memory)
        return
    checkpoint, shape = open_supported(source)
    tensors = checkpoint.tensors.values()
    with naming(source):
        table = checkpoint.tensors.get(SPARSE_TABLE)
        table_bytes = packed_bytes(table) if table else 0
        weight_bytes = sum(map(packed_bytes, tensors)) - table_bytes
    parameters = sum(math.prod(tensor.shape) for tensor in tensors)
    types = sorted({tensor.type for tensor in tensors if len(tensor.shape) > 1})
    experts = f", {shape.get('expert_used_count')} of {shape.experts} experts" if shape.experts else ""
    count = f"{parameters / 1e6:.0f} million" if shape.is_encoder else f"{parameters / 1e9:.2f} billion"
    yield "architecture", f"{shape.architecture}, {shape.layers} layers{experts}"
    yield "weights", f"{count}, {weight_bytes // MB:,} MB ({', '.join(types)})"
    if table:
        yield "on disk", f"{table_bytes // MB:,} MB more of embeddings, read only for the tokens in use"
    if shape.is_assistant:
        yield "drafts", _AS_ASSISTANT
    else:
        describe_use = _describe_encoding if shape.is_encoder else _describe_decoding
        yield from describe_use(shape, weight_bytes, settings, memory)
    if on_llamacpp:
        yield "backend", f"{_LLAMACPP}; it runs a GGUF copy, and these figures are the native backend's"
    else:
        yield "backend", "native"


def _describe_for_llamacpp(path: Path, settings: Settings, memory: int) -> _Facts:
    profile = read_profile(path)
    yield "architecture", f"{profile.architecture}, {profile.layers} layers"
    yield "weights", f"{profile.weight_bytes // MB:,} MB"
    yield "trained on", f"{profile.trained_context:,} tokens of context"
    yield "f16 KV", f"{profile.token_bytes('f16') / 1024:,.1f} KB a token"
    if profile.state_bytes:
        yield "state", _state_cost(profile.state_bytes)
    if profile.has_head or profile.is_assistant:
        yield "drafts", "with its own head" if profile.has_head else _AS_ASSISTANT
    yield "backend", _LLAMACPP
    try:
        from byheart.backends.llamacpp.load import plan_for
    except ModelError as error:
        yield "note", str(error)
        make_plan = partial(plan_memory, profile, settings, memory)
    else:
        make_plan = partial(plan_for, profile, settings, memory, sharers=1)
    yield from _verdict(make_plan, weights_fit(profile.weight_bytes, profile.vocabulary, memory))


def _describe_encoding(shape: Shape, weight_bytes: int, settings: Settings, memory: int) -> _Facts:
    pooling = shape.pooling
    embeddings = f"/v1/embeddings, {shape.width} dimensions by {pooling} pooling"
    needed = weight_bytes + step_bytes(shape, settings)
    fits = "yes" if weights_fit(needed, shape.vocabulary, memory) else "no, but it runs"
    yield "serves", "/v1/rerank" if pooling == "rank" else embeddings
    yield "positions", f"{shape.trained_context:,} tokens"
    yield "fits", f"{fits}, with a context of {encoder_context(shape, settings):,} tokens"


def _describe_decoding(shape: Shape, weight_bytes: int, settings: Settings, memory: int) -> _Facts:
    yield "trained on", f"{shape.trained_context:,} tokens of context"
    room = kv_room(weight_bytes, shape.vocabulary, memory)
    for kv_type in ("f16", "q8_0", "q4_0"):
        yield f"{kv_type} KV", _kv_cost(kv_cost(shape, settings, kv_type), room)
    specs = cache_specs_of(shape)
    if state := bytes_per_state(specs):
        yield "state", _state_cost(state)
    if len(specs) > shape.layers:
        yield "drafts", "with its own head"
    make_plan = partial(plan_kv, shape, weight_bytes, settings, memory)
    yield from _verdict(make_plan, weights_fit(weight_bytes, shape.vocabulary, memory))


def _state_cost(size: int) -> str:
    return f"{size / MB:,.1f} MB for each sequence and each snapshot"


def _kv_cost(cost: KvCost, room: int) -> str:
    block, slot = (f"{size / BLOCK_TOKENS / 1024:,.1f} KB" for size in (cost.block, cost.slot))
    window = f", and {slot} more within the window" if cost.slot else ""
    return f"{block} a token{window}; {cost.tokens_in(room):,} tokens would fit"


def _verdict(make_plan: Callable[[], KvPlan | LlamaPlan], stays_in_memory: bool) -> _Facts:
    try:
        plan = make_plan()
    except SettingsError as error:
        yield "fits", f"no: {error}"
        return
    fits = "yes" if stays_in_memory else "no, but it runs"
    yield "fits", f"{fits}, with a context of {plan.context:,} tokens in {plan.kv_type}"
    for note in plan.notes:
        yield "note", note


def _describe_absent(model: str, memory: int) -> _Facts:
    advice = f"`byheart pull {model}` first, to see its context"
    try:
        entry = find_entry(own_name(model))
    except ModelError:
        raise ModelError(f"{model} is not downloaded; run {advice}") from None
    fits = "yes" if weights_fit(int(entry.weights_gb * 1e9), 0, memory) else "no"
    yield "model", f"{entry.name} ({entry.repository}), not downloaded"
    yield (
        "weights",
        f"about {entry.weights_gb} GB in {entry.quant}, from a download of {entry.download_gb} GB",
    )
    yield "fits", f"{fits}, going by its weights; run {advice}"
