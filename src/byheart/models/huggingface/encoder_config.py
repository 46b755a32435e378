"""An encoder's config.json, and what sentence-transformers' files add to it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt, RootModel

from byheart.errors import ModelError
from byheart.models.files import POOLING_FILE, blaming, read_json, read_json_value
from byheart.models.huggingface.config import Positive, Width, read_settings, validated
from byheart.models.tokenizers.encoder import DEFAULT_PROMPT

# Older versions of sentence-transformers wrote one flag for each kind of pooling.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_lasttoken": "lasttoken",
}


class ScoreSettings(BaseModel):
    activation_fn: str | None = None


class EncoderConfig(BaseModel):
    model_type: str
    architectures: list[str] | None = None
    vocab_size: PositiveInt
    hidden_size: Width
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    type_vocab_size: PositiveInt = 2
    layer_norm_eps: Positive = 1e-12
    pad_token_id: NonNegativeInt | None = 1

    # Any other value is refused.
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    quantization_config: None = None

    # Two older places for a cross-encoder's last function.
    sentence_transformers: ScoreSettings = ScoreSettings()
    sbert_ce_default_activation_function: str | None = None

    @property
    def is_cross_encoder(self) -> bool:
        return any(name.endswith("ForSequenceClassification") for name in self.architectures or ())

    @property
    def first_position(self) -> int:
        """XLM-R counts positions from after its padding token's id."""
        return (self.pad_token_id or 0) + 1 if self.model_type == "xlm-roberta" else 0


class TextSettings(BaseModel):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False


class _TokenizerSettings(BaseModel):
    model_max_length: Positive | None = None  # 1e30 stands for no limit


class _ModelSettings(ScoreSettings):
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None


class _PoolingSettings(BaseModel):
    include_prompt: bool = True


class _Module(BaseModel):
    type: str
    path: str


def read_text_settings(folder: Path) -> TextSettings:
    settings = read_settings(TextSettings, folder / "sentence_bert_config.json")
    if settings.max_seq_length is None:
        length = read_settings(_TokenizerSettings, folder / "tokenizer_config.json").model_max_length
        settings.max_seq_length = int(length) if length else None
    return settings


def read_prompts(folder: Path, pooling: str) -> dict[str, str]:
    """The prefixes that it was trained with, by name. It has none if all are empty."""
    settings = read_settings(_ModelSettings, path := folder / "config_sentence_transformers.json")
    prompts = {name: prefix or "" for name, prefix in settings.prompts.items()}
    if default := prompts.get(settings.default_prompt_name or ""):
        prompts[DEFAULT_PROMPT] = default
    is_left_out = not read_settings(_PoolingSettings, folder / POOLING_FILE).include_prompt
    if pooling == "rank" or (is_left_out and pooling != "last"):
        if default:
            raise ModelError(f"{path}: default_prompt_name is not supported with this model's pooling")
        return {}
    return prompts if any(prompts.values()) else {}


def read_pooling(folder: Path, config: EncoderConfig) -> str:
    """One of "mean", "cls" and, for a cross-encoder, "rank"."""
    assumed = "rank" if config.is_cross_encoder else "mean"  # as in sentence-transformers
    return read_pooling_mode(folder, ("mean", "cls")) or assumed


def read_pooling_mode(folder: Path, supported: tuple[str, ...], dense: Collection[str] = ()) -> str | None:
    """None if it has no module for pooling. It may have Dense modules in the folders named `dense`."""
    if "Pooling" not in read_modules(folder, dense).values():
        return None
    with blaming(folder / POOLING_FILE):
        values = read_json(folder / POOLING_FILE)
        flags = [key for key, value in values.items() if key.startswith("pooling_mode_") and value]
        modes: Any = values.get("pooling_mode") or [_POOLING_FLAGS.get(key, key) for key in flags] or "mean"
        mode = modes[0] if isinstance(modes, list) and len(modes) == 1 else modes
        if (pooling := "last" if mode == "lasttoken" else mode) not in supported:
            raise ModelError(f"pooling by {mode!r} is not supported, only by {' or '.join(supported)}")
        return str(pooling)


def has_sigmoid_scores(folder: Path, config: EncoderConfig) -> bool:
    function = (
        read_settings(_ModelSettings, folder / "config_sentence_transformers.json").activation_fn
        or config.sentence_transformers.activation_fn
        or config.sbert_ce_default_activation_function
        or "Sigmoid"
    )
    if not function.endswith(("Sigmoid", "Identity")):
        raise ModelError(f"activation_fn {function!r} is not supported, only Sigmoid and Identity")
    return function.endswith("Sigmoid")


def read_modules(folder: Path, dense: Collection[str]) -> dict[str, str]:
    """The kind of each module, by its folder."""
    if not (path := folder / "modules.json").is_file():
        return {}
    known = {("Transformer", ""), ("Pooling", "1_Pooling"), *(("Dense", place) for place in dense)}
    with blaming(path):
        modules = validated(RootModel[list[_Module]], read_json_value(path)).root
        kinds = {module.path: module.type.rpartition(".")[2] for module in modules}
        for place, kind in kinds.items():
            # Every embedding is normalised, so that module changes nothing.
            if kind != "Normalize" and (kind, place) not in known:
                raise ModelError(f"the module {kind!r} in {place!r} is not supported")
        return kinds
