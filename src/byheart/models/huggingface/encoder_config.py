"""An encoder's config.json, and what sentence-transformers' files add to it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt, RootModel

from byheart.errors import ModelError
from byheart.models.files import POOLING_FILE, blaming, read_json, read_json_value
from byheart.models.huggingface.config import Positive, Width, read_settings, validated

# Older versions of sentence-transformers wrote one flag for each kind of pooling.
_POOLING_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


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

    @property
    def default_prompt(self) -> str | None:
        return self.prompts.get(self.default_prompt_name or "")


class _Module(BaseModel):
    type: str
    path: str


def read_text_settings(folder: Path) -> TextSettings:
    if read_settings(_ModelSettings, path := folder / "config_sentence_transformers.json").default_prompt:
        raise ModelError(f"{path}: default_prompt_name is not supported")
    settings = read_settings(TextSettings, folder / "sentence_bert_config.json")
    if settings.max_seq_length is None:
        length = read_settings(_TokenizerSettings, folder / "tokenizer_config.json").model_max_length
        settings.max_seq_length = int(length) if length else None
    return settings


def read_pooling(folder: Path, config: EncoderConfig) -> str:
    """One of "mean", "cls" and, for a cross-encoder, "rank"."""
    if not _has_pooling_module(folder / "modules.json"):
        return "rank" if config.is_cross_encoder else "mean"  # as sentence-transformers assumes
    with blaming(folder / POOLING_FILE):
        values = read_json(folder / POOLING_FILE)
        flags = [key for key, value in values.items() if key.startswith("pooling_mode_") and value]
        modes: Any = values.get("pooling_mode") or [_POOLING_FLAGS.get(key, key) for key in flags] or "mean"
        mode = modes[0] if isinstance(modes, list) and len(modes) == 1 else modes
        if mode not in ("mean", "cls"):
            raise ModelError(f"pooling by {mode!r} is not supported, only by mean or cls")
        return str(mode)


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


def _has_pooling_module(path: Path) -> bool:
    if not path.is_file():
        return False
    with blaming(path):
        modules = validated(RootModel[list[_Module]], read_json_value(path)).root
        kinds = {module.type.rpartition(".")[2]: module.path for module in modules}
        for kind, place in kinds.items():
            # Every embedding is normalised, so that module changes nothing.
            if kind != "Normalize" and (kind, place) not in (("Transformer", ""), ("Pooling", "1_Pooling")):
                raise ModelError(f"the module {kind!r} in {place!r} is not supported")
        return "Pooling" in kinds
