"""Which backend runs a model."""

from collections.abc import Iterable, Mapping
from typing import Any

from byheart.backends.native import _core
from byheart.backends.native.architectures import ARCHITECTURES, ENCODERS
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.models.checkpoint import Source
from byheart.models.files import holds_encoder

_LLAMACPP_SETTINGS = ("gpu_layers", "devices", "split_mode", "tensor_split", "lora", "mmproj")


def asks_for_llamacpp(source: Source, settings: Settings) -> bool:
    """An encoder is always the native backend's, so that one server can have both kinds."""
    return names_llamacpp(settings) and not (source.path.is_dir() and holds_encoder(source.path))


def names_llamacpp(settings: Settings) -> bool:
    given = [name for name in _LLAMACPP_SETTINGS if getattr(settings, name) not in (None, [])]
    if given and settings.backend == "native":
        raise SettingsError(
            f"{settings.origin(given[0])} needs the llamacpp backend, "
            f"but {settings.origin('backend')} is native"
        )
    return settings.backend == "llamacpp" or bool(given)


def needs_llamacpp(source: Source, settings: Settings) -> bool:
    """For a model that the native backend has refused: whether that was for want of something."""
    if settings.backend is not None or source.path.is_dir():
        return False
    from byheart.models.gguf_file import read_outline  # slow to import

    try:
        metadata, tensors = read_outline(source.path)
    except ModelError:
        return False
    return native_lack(metadata, tensors.values()) is not None


def native_lack(metadata: Mapping[str, Any], weight_types: Iterable[str]) -> str | None:
    """What a GGUF has that the native backend has not, and that llama.cpp may have."""
    from byheart.models.tokenizers.families import FAMILIES  # slow to import

    architecture, tokenizer = str(metadata.get("general.architecture")), metadata.get("tokenizer.ggml.model")
    if architecture in ENCODERS:
        return None
    if architecture not in ARCHITECTURES:
        return f"the architecture {architecture!r:.40}"
    if others := set(weight_types).difference(_core.WEIGHT_TYPES):
        return f"{min(others)} weights"
    is_known = (
        metadata.get("tokenizer.ggml.pre") in list(FAMILIES)
        if tokenizer == "gpt2"
        else tokenizer in (None, "llama")
    )
    return None if is_known else "another kind of tokenizer"
