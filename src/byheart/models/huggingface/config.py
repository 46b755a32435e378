"""config.json as typed values, in one spelling whichever version of transformers wrote it."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from byheart.errors import ModelError
from byheart.models.files import ENCODER_TYPES, blaming, read_optional_json

T = TypeVar("T", bound=BaseModel)

# GGUF holds these as float32.
Positive = Annotated[float, Field(gt=1e-38, lt=1e38)]
# Bounded, because rotary factors are computed for each dimension of a head.
Width = Annotated[int, Field(gt=0, le=1 << 16)]
Size = Annotated[int, Field(gt=0, le=1 << 10)]  # of a head, or a number of them

# model_type: GGUF's name for the architecture.
_ARCHITECTURES = {
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "qwen3_5": "qwen35",
    "qwen3_5_text": "qwen35",
    "qwen3_5_moe": "qwen35moe",
    "qwen3_5_moe_text": "qwen35moe",
    "lfm2": "lfm2",
    "lfm2_vl": "lfm2",
    "lfm2_moe": "lfm2moe",
    "gemma3": "gemma3",
    "gemma3_text": "gemma3",
    "gemma4": "gemma4",
    "gemma4_assistant": "gemma4",
    "gemma4_text": "gemma4",
    "gemma4_unified": "gemma4",
    "gemma4_unified_assistant": "gemma4",
    "gemma4_unified_text": "gemma4",
    "gpt_oss": "gpt-oss",
    "phi3": "phi3",
    "olmoe": "olmoe",
    "granite": "granite",
    "granitemoe": "granitemoe",
}

_GEMMA4_DEFAULTS = {
    "head_dim": 256,
    "num_key_value_heads": 4,
    "tie_word_embeddings": True,
    "rope_parameters": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
}

_QWEN35_DEFAULTS = {"head_dim": 256, "partial_rotary_factor": 0.25}
_LFM2_DEFAULTS = {"num_key_value_heads": 8, "norm_eps": 1e-5, "rope_theta": 1e6, "tie_word_embeddings": True}
# Other names that a model gives to some settings, which count where it has both.
_LFM2_NAMES = {
    "norm_eps": "rms_norm_eps",
    "tie_embedding": "tie_word_embeddings",
    "block_ff_dim": "intermediate_size",
    "conv_L_cache": "conv_l_cache",
}

# What transformers assumes for an absent key, where that differs from `Config`'s default.
# Gemma's multimodal checkpoints leave out every value that equals one of these.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "mistral": {"sliding_window": 4096, "num_key_value_heads": 8},
    "qwen3": {"head_dim": 128},
    "qwen3_5_text": _QWEN35_DEFAULTS,
    "qwen3_5_moe_text": _QWEN35_DEFAULTS | {"intermediate_size": 512, "norm_topk_prob": True},
    "lfm2": _LFM2_DEFAULTS,
    "lfm2_moe": _LFM2_DEFAULTS | {"norm_topk_prob": True},
    "phi3": {"rms_norm_eps": 1e-5},
    "olmoe": {"rms_norm_eps": 1e-5},
    "gemma3_text": {
        "vocab_size": 262208,
        "hidden_size": 2304,
        "intermediate_size": 9216,
        "num_hidden_layers": 26,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131072,
        "sliding_window": 4096,
        "rope_theta": 1e6,
        "tie_word_embeddings": True,
    },
    "gpt_oss": {"head_dim": 64, "sliding_window": 128, "rms_norm_eps": 1e-5, "rope_theta": 150_000.0},
    "gemma4_text": _GEMMA4_DEFAULTS | {"sliding_window": 512, "hidden_size_per_layer_input": 256},
    "gemma4_unified_text": _GEMMA4_DEFAULTS | {"sliding_window": 1024},
}

# Settings that change the answer and that no architecture here applies: the values that mean "off".
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "quantization_config": (),
    "clip_qkv": (),
    "attn_logit_softcapping": (),
    "final_logit_softcapping": (),
    "use_bidirectional_attention": (False,),
    "is_causal": (True,),
    "use_sliding_window": (False,),
    "rope_interleaved": (False,),
    "shared_intermediate_size": (0,),
    "shared_expert_intermediate_size": (0,),
    "mlp_only_layers": ([],),
    "decoder_sparse_step": (1,),
}
# The kind of layer that a family mixes with full attention.
_OTHER_LAYER_TYPES = {
    "gemma": "sliding_attention",
    "gpt_oss": "sliding_attention",
    "lfm2": "conv",
    "qwen3_5": "linear_attention",
}


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "yarn", "llama3", "longrope", "proportional"] = "default"
    rope_theta: Positive = 10000.0
    partial_rotary_factor: float = Field(1.0, gt=0, le=1)
    factor: Positive | None = None
    original_max_position_embeddings: int = Field(gt=1)
    attention_factor: Positive | None = None
    truncate: bool = True
    low_freq_factor: Positive = 1.0
    high_freq_factor: Positive = 4.0
    short_factor: list[Positive] = []
    long_factor: list[Positive] = []
    mrope_section: list[NonNegativeInt] = [11, 11, 10]


class LayerSettings(BaseModel, extra="forbid"):
    head_dim: Width | None = None
    num_key_value_heads: PositiveInt | None = None


class Config(BaseModel):
    model_type: str
    vocab_size: PositiveInt
    hidden_size: Width
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: Width | None = None
    max_position_embeddings: PositiveInt
    rms_norm_eps: Positive = 1e-6
    tie_word_embeddings: bool = False
    sliding_window: NonNegativeInt | None = None
    rope_parameters: Rope

    num_experts: NonNegativeInt = Field(0, validation_alias=AliasChoices("num_experts", "num_local_experts"))
    num_experts_per_tok: NonNegativeInt = Field(
        0, validation_alias=AliasChoices("num_experts_per_tok", "top_k_experts")
    )
    moe_intermediate_size: PositiveInt | None = None
    norm_topk_prob: bool = False

    # Gemma 3
    query_pre_attn_scalar: Positive = 256
    rope_local_base_freq: Positive = 10000.0
    sliding_window_pattern: PositiveInt = 6
    layer_types: list[Literal["sliding_attention", "full_attention", "linear_attention", "conv"]] | None = (
        None
    )

    # Gemma 4
    global_head_dim: Width = 512
    num_global_key_value_heads: PositiveInt | None = None
    per_layer_config: dict[int, LayerSettings] | None = None
    attention_k_eq_v: bool = False
    num_kv_shared_layers: NonNegativeInt = 0
    hidden_size_per_layer_input: NonNegativeInt = 0
    enable_moe_block: bool = False
    backbone_hidden_size: Width | None = None  # in an assistant: the width of the model that it drafts for
    final_logit_softcapping: Positive | None = None

    # Qwen3.5
    full_attention_interval: PositiveInt = 4
    linear_conv_kernel_dim: PositiveInt = 4
    linear_key_head_dim: Size = 128
    linear_value_head_dim: Size = 128
    linear_num_key_heads: Size = 16
    linear_num_value_heads: Size = 32
    shared_expert_intermediate_size: NonNegativeInt | None = 512
    head_layers: Literal[0, 1] = 0  # as its tensors show

    # LFM2
    full_attn_idxs: list[int] | None = None
    conv_l_cache: PositiveInt = 3
    block_auto_adjust_ff_dim: bool = True
    block_ffn_dim_multiplier: Positive | None = 1.0
    block_multiple_of: PositiveInt = 256
    num_dense_layers: NonNegativeInt = 2
    routed_scaling_factor: Positive = 1.0

    # Granite
    attention_multiplier: Positive = 1.0
    embedding_multiplier: Positive = 1.0
    residual_multiplier: Positive = 1.0
    logits_scaling: Positive = 1.0

    @property
    def architecture(self) -> str:
        return _ARCHITECTURES[self.model_type]

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def rotary_size(self) -> int:
        # Elsewhere transformers rotates whole heads, whatever the factor says.
        is_partial = self.architecture in ("phi3", "qwen35", "qwen35moe")
        share = self.rope_parameters.partial_rotary_factor if is_partial else 1
        return int(self.head_size * share)


def parse_config(values: dict[str, Any]) -> Config:
    values = _text_settings(values)
    _refuse_unsupported(values)
    return validated(Config, values | _rope_settings(values))


def validated(schema: type[T], values: object) -> T:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])) or "its content"
        if problem["type"] == "missing":
            raise ModelError(f"{key} is missing") from None
        raise ModelError(f"{key} cannot be {problem['input']!r}: {problem['msg']}") from None


def read_settings(schema: type[T], path: Path) -> T:
    """A file's settings, or the defaults if there is no such file."""
    with blaming(path):
        return validated(schema, read_optional_json(path))


def _text_settings(values: dict[str, Any]) -> dict[str, Any]:
    """The language model's settings, with defaults filled in."""
    model_type = values.get("model_type")
    if not isinstance(model_type, str) or model_type not in _ARCHITECTURES:
        known = ", ".join([*_ARCHITECTURES, *ENCODER_TYPES])
        raise ModelError(f"model_type {model_type!r} is not supported, only {known}; others need a GGUF")
    if model_type.endswith("_assistant"):  # the same layers, between two projections
        model_type, values = model_type.removesuffix("_assistant"), {"backbone_hidden_size": 1536} | values
    if f"{model_type}_text" in _ARCHITECTURES or model_type == "lfm2_vl":
        model_type = "lfm2" if model_type == "lfm2_vl" else f"{model_type}_text"
        tied = {"tie_word_embeddings": True} if values.get("tie_word_embeddings") else {}
        values = values | _section(values, "text_config") | tied
    if _ARCHITECTURES[model_type] == "gemma4":  # it writes null for the settings of what it does not have
        values = {key: value for key, value in values.items() if value is not None}
    values = _DEFAULTS.get(model_type, {}) | values | {"model_type": model_type}
    if model_type.startswith("lfm2"):
        values |= {name: values[own] for own, name in _LFM2_NAMES.items() if own in values}
    return values


def _refuse_unsupported(values: dict[str, Any]) -> None:
    usual = dict(_UNSUPPORTED)
    if values["model_type"].startswith("gemma"):
        usual["hidden_activation"] = ("gelu_pytorch_tanh",)
        usual["use_bidirectional_attention"] = (False, "vision")
        del usual["final_logit_softcapping"]
    elif values["model_type"] == "gpt_oss":
        usual |= {"swiglu_limit": (7,), "swiglu_alpha": (1.702,)}
        if _section(values, "quantization_config").get("quant_method") == "mxfp4":
            del usual["quantization_config"]
    else:
        usual["hidden_act"] = ("silu",)
    if values["model_type"].startswith("qwen3_5"):
        usual |= {"attn_output_gate": (True,), "output_gate_type": ("swish", "silu")}
        del usual["shared_expert_intermediate_size"]
    if "Bidirectional" in str(values.get("architectures")):  # LFM2's encoders have no other sign
        raise ModelError("architectures that read a text in both directions are not supported")
    _check_layer_types(values)
    _require_usual(values, usual)


def _check_layer_types(values: dict[str, Any]) -> None:
    model_type, kinds = values["model_type"], values.get("layer_types")
    if not isinstance(kinds, list):
        return
    others = set(map(str, kinds)) - {"full_attention"}
    own = next((kind for family, kind in _OTHER_LAYER_TYPES.items() if model_type.startswith(family)), None)
    if own is None and len(set(map(str, kinds))) > 1:
        raise ModelError(f"mixed layer_types are not supported for {model_type}")
    if unknown := others - {own or "sliding_attention"}:
        raise ModelError(f"{model_type} has no layer_types of the kind {min(unknown)!r}")


def _require_usual(values: dict[str, Any], usual: dict[str, tuple[Any, ...]]) -> None:
    for key, accepted in usual.items():
        value = values.get(key)
        if value is not None and value not in accepted:
            setting = key if isinstance(value, dict) else f"{key} = {value!r}"
            raise ModelError(f"{setting} is not supported")


def _rope_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Gathers what transformers 4 spreads over several keys, and 5 may give per kind of layer."""
    settings: dict[str, Any] = {}
    rope = _section(values, "rope_scaling") or _section(values, "rope_parameters")
    if "full_attention" in rope or "sliding_attention" in rope:
        local = _section(rope, "sliding_attention")
        if local.get("rope_type", "default") != "default":
            raise ModelError("rotary scaling of sliding_attention layers is not supported")
        if "rope_theta" in local:
            settings["rope_local_base_freq"] = local["rope_theta"]
        rope = _section(rope, "full_attention")

    outer = {
        "rope_type": rope.get("type"),
        "rope_theta": values.get("rope_theta"),
        "partial_rotary_factor": values.get("partial_rotary_factor"),
        "original_max_position_embeddings": values.get(
            "original_max_position_embeddings", values.get("max_position_embeddings")
        ),
    }
    rope = {key: value for source in (outer, rope) for key, value in source.items() if value is not None}
    if values["model_type"] == "phi3" and rope.get("rope_type") in ("su", "yarn"):
        rope["rope_type"] = "longrope"  # its names in the first Phi-3 releases
    if rope.get("rope_type") == "yarn":
        tuning: dict[str, tuple[Any, ...]] = {"beta_fast": (32,), "beta_slow": (1,)}
        if values["model_type"] != "gpt_oss":
            tuning["truncate"] = (True,)
        _require_usual(rope, tuning | {"attention_factor": (), "mscale_all_dim": (0,)})
    return settings | {"rope_parameters": rope}


def _section(values: dict[str, Any], key: str) -> dict[str, Any]:
    section = values.get(key) or {}
    if not isinstance(section, dict):
        raise ModelError(f"{key} must be an object, not {section!r}")
    return section
