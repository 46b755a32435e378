"""Ollama's names for models, and what they mean in the catalog. Nothing here looks at the disk."""

import re
from typing import NamedTuple, Self

from byheart.models.catalog import BY_NAME

_REGISTRY, _LIBRARY, _LATEST = "registry.ollama.ai", "library", "latest"
_ON_HUB = re.compile(r"(?:hf|huggingface)\.co/([^/]+/[^/]+?)(?::latest)?", re.IGNORECASE)

# Ollama's `family:size` is the catalog's `family-size`, except for these.
_RENAMED = {
    "all-minilm:22m": "all-minilm-l6-v2",
    "all-minilm:l6": "all-minilm-l6-v2",
    "all-minilm:l6-v2": "all-minilm-l6-v2",
    "gemma4:26b": "gemma4-26b-a4b",
    "granite3.1-moe:1b": "granite-1b-moe",
    "mistral-nemo:12b": "mistral-nemo",
    "phi3.5:3.8b": "phi3.5-mini",
    "phi4-mini:3.8b": "phi4-mini",
    "qwen3:30b": "qwen3-30b-a3b",
    "qwen3.6:35b": "qwen3.6-35b-a3b",
    "tinyllama:1.1b": "tinyllama",
}
# The size that `:latest` stands for, where the catalog has it.
_LATEST_SIZES = {
    "all-minilm": "22m",
    "embeddinggemma": "300m",
    "gemma3": "4b",
    "gemma4": "e4b",
    "gpt-oss": "20b",
    "llama3.1": "8b",
    "llama3.2": "3b",
    "mistral": "7b",
    "phi3.5": "3.8b",
    "qwen2.5": "7b",
    "qwen2.5-coder": "7b",
    "qwen3": "8b",
    "qwen3.5": "9b",
    "smollm2": "1.7b",
}
_SIZE = r"e?\d+(?:\.\d+)?[bm](?:-a\d+b)?|l6(?:-v2)?"
QUANT = r"[it]?q\d\w*|b?f16|fp16|f32|mxfp4"
# Other words in a tag, such as "text", "base", "thinking" or "cloud", name other weights.
_TAG = re.compile(rf"({_SIZE})(?:-(?:instruct|it|chat|mini|v1|v0\.3|2407))*(?:-({QUANT}))?")
_PART = r"\w[\w.-]{0,199}"
_NAME = re.compile(rf"(?:(?:({_PART})/)?({_PART})/)?({_PART})(?::({_PART}))?", re.ASCII)


class OllamaName(NamedTuple):
    """[host/][namespace/]model[:tag], in lower case, as Ollama ignores case."""

    host: str
    namespace: str
    model: str
    tag: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (match := _NAME.fullmatch(text.lower())):
            return None
        host, namespace, model, tag = match.groups()
        return cls(host or _REGISTRY, namespace or _LIBRARY, model, tag or _LATEST)

    def __str__(self) -> str:
        owner = (self.host, self.namespace) if self.host != _REGISTRY else (self.namespace,)
        return "/".join([*(() if self.is_in_library else owner), f"{self.model}:{self.tag}"])

    @property
    def is_in_library(self) -> bool:
        return (self.host, self.namespace) == (_REGISTRY, _LIBRARY)

    @property
    def is_on_hub(self) -> bool:
        return _ON_HUB.fullmatch(str(self)) is not None

    def in_catalog(self) -> str | None:
        """The catalog's name for the same model, with the quantisation that the tag names."""
        is_latest = self.tag == _LATEST
        if not self.is_in_library:
            return None
        if is_latest and self.model in BY_NAME:
            return self.model
        if not (tag := _TAG.fullmatch(_LATEST_SIZES.get(self.model, "") if is_latest else self.tag)):
            return None
        size, quant = tag.groups()
        name = _RENAMED.get(f"{self.model}:{size}", f"{self.model}-{size}")
        if name not in BY_NAME:
            return None
        return f"{name}:{quant.replace('fp16', 'f16')}" if quant else name


def own_name(model: str) -> str:
    """byheart's name for one of Ollama's. Any other text comes back as it is."""
    if on_hub := _ON_HUB.fullmatch(model):
        return on_hub[1]
    name = OllamaName.parse(model)
    return (name and name.in_catalog()) or model


def is_ollamas_tag(tag: str) -> bool:
    """After one of byheart's names, any other tag is a quantisation or a file."""
    return re.match(rf"({_LATEST}|{_SIZE})(?![^-])", tag.lower()) is not None


def ollama_name(catalog_name: str) -> str | None:
    """What Ollama calls a model of the catalog, if it is of a family that Ollama is known to have."""
    family, _, size = catalog_name.rpartition("-")
    renamed = (theirs for theirs, ours in _RENAMED.items() if ours == catalog_name)
    return next(renamed, f"{family}:{size}" if catalog_name in BY_NAME and family in _LATEST_SIZES else None)


def is_same_model(first: str, second: str) -> bool:
    """Whether two names agree, in byheart's spelling or Ollama's."""
    return _plain(first) == _plain(second)


def _plain(model: str) -> str:
    return own_name(model).lower().removesuffix(f":{_LATEST}")
