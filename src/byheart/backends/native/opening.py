"""Which backend a model gets, by what its layers keep."""

from byheart.backends.native.architectures import cache_specs_of
from byheart.backends.native.backend import NativeBackend
from byheart.backends.native.cache_spec import bytes_per_state, keeps_window
from byheart.backends.native.hybrid import HybridBackend
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.windows import WindowBackend
from byheart.config.settings import Settings
from byheart.errors import ModelError


def open_backend(model: PackedModel, settings: Settings, sharers: int = 1) -> NativeBackend:
    if model.shape.is_assistant:
        raise ModelError("it only drafts for another model; give it as that one's --draft-model")
    specs = cache_specs_of(model.shape)
    if any(keeps_window(model.shape, spec) for spec in specs):
        return WindowBackend(model, settings, sharers)
    return (HybridBackend if bytes_per_state(specs) else NativeBackend)(model, settings, sharers)
