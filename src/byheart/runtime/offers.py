"""The models that a server offers, and the names that they go by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from byheart.config.settings import Settings, split_model
from byheart.errors import SettingsError
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime, ModelInfo, load_runtime, model_info

_FIRST_MODELS_OWN = ("draft_model", "lora", "mmproj")  # each is made for one model


@dataclass(frozen=True)
class Offer:
    names: Sequence[str]  # those that /v1/models lists; replies carry the first
    spellings: Sequence[str]  # unlisted names that work too
    outline: ModelInfo
    load: Callable[[], AnyRuntime]

    @property
    def name(self) -> str:
        return self.names[0]


def make_offers(arguments: Sequence[str], settings: Settings) -> list[Offer]:
    """Takes MODEL or NAME=MODEL. Downloads and prepares them all, so that a mistake shows at the start."""
    aliases: dict[str, list[str]] = {}
    for alias, model in map(split_model, arguments):
        aliases.setdefault(model, [] if aliases else list(settings.alias)).extend([alias] if alias else [])

    offers: list[Offer] = []
    for model, given in aliases.items():
        own = settings.model_copy(update=dict.fromkeys(_FIRST_MODELS_OWN)) if offers else settings
        outlined = model_info(model, own, sharers=len(aliases))
        names = list(dict.fromkeys(given)) or [outlined.name]
        for name in names:
            if any(name in offer.names for offer in offers):
                raise SettingsError(f"two models are named {name}; tell them apart with NAME=MODEL")
        load = partial(_load, names[0], model, own, len(aliases))
        offers.append(Offer(names, (model, outlined.name), outlined, load))
    return offers


def _load(name: str, model: str, settings: Settings, sharers: int) -> AnyRuntime:
    runtime = load_runtime(model, settings, sharers=sharers)
    runtime.name = name
    if isinstance(runtime, Runtime):
        # The first grammar indexes the vocabulary under the GIL, which would stall streams and /health.
        runtime.grammars.compile("json_object")
    return runtime
