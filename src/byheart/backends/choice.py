"""Which backend runs a model."""

from byheart.backends.llamacpp import files as llamacpp
from byheart.backends.native import prepare as native
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.models.checkpoint import Source

_LLAMACPP_SETTINGS = ("gpu_layers", "devices", "split_mode", "tensor_split", "lora", "mmproj")


def uses_llamacpp(source: Source, settings: Settings) -> bool:
    """The settings decide if they can. Otherwise llama.cpp gets what the native backend does not support."""
    if asks_for_llamacpp(settings):
        return llamacpp.supports(source)
    return settings.backend is None and not native.supports(source, settings.packed_folder)


def asks_for_llamacpp(settings: Settings) -> bool:
    given = [name for name in _LLAMACPP_SETTINGS if getattr(settings, name) not in (None, [])]
    if given and settings.backend == "native":
        raise SettingsError(
            f"{settings.origin(given[0])} needs the llamacpp backend, "
            f"but {settings.origin('backend')} is native"
        )
    return settings.backend == "llamacpp" or bool(given)
