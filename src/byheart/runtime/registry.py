"""The models that a server has, by the names that requests use. They are loaded when they are needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from byheart.backends.budget import memory_budget
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.config.settings import Settings, split_model
from byheart.errors import EngineError, RequestError, SettingsError
from byheart.models.ollama_names import is_same_model
from byheart.models.resolve import with_quant
from byheart.runtime.language import Runtime
from byheart.runtime.models import AnyRuntime, ModelKind, load_runtime, model_info
from byheart.runtime.pool import Pool, ServedModel

TASK_PREFIX = "task:"  # before a stored task's name, where a chat names its model
FIRST_MODELS_OWN = ("draft_model", "lora", "mmproj")  # each is made for one model
_KINDS: dict[ModelKind, str] = {"language": "a language model", "encoder": "an embedding or reranking model"}


class StillLoadingError(EngineError):
    """The port opens before the first model is loaded, so a client should ask again."""


def served_models(arguments: Sequence[str], settings: Settings) -> list[ServedModel]:
    """Takes MODEL or NAME=MODEL. Downloads and prepares them all, so that a mistake shows at the start."""
    aliases: dict[str, list[str]] = {}
    for alias, model in map(split_model, arguments):
        aliases.setdefault(model, [] if aliases else list(settings.alias)).extend([alias] if alias else [])

    served: list[ServedModel] = []
    for model, given in aliases.items():
        own = settings.model_copy(update=dict.fromkeys(FIRST_MODELS_OWN)) if served else settings
        info = model_info(model, own, sharers=len(aliases))
        names = list(dict.fromkeys(given)) or [info.name]
        for name in names:
            if any(name in other.names for other in served):
                raise SettingsError(f"two models are named {name}; tell them apart with NAME=MODEL")
        load = partial(_load, names[0], model, own, len(aliases))
        served.append(ServedModel(names, (with_quant(model, own.home), model, info.name), info, load))
    return served


def _load(name: str, model: str, settings: Settings, sharers: int) -> AnyRuntime:
    runtime = load_runtime(model, settings, sharers=sharers)
    runtime.name = name
    if isinstance(runtime, Runtime):
        # The first grammar indexes the vocabulary under the GIL, which would stall streams and /health.
        runtime.grammars.compile("json_object")
    return runtime


def answers_to(model: ServedModel, name: str) -> bool:
    """In any spelling, such as Ollama's."""
    return any(is_same_model(name, each) for each in (*model.names, *model.spellings))


def require_kind(name: str, found: ModelKind, needed: ModelKind) -> None:
    if found != needed:
        message = f"the model {name} is {_KINDS[found]}, but this route needs {_KINDS[needed]}"
        raise RequestError(message, param="model")


class ModelRegistry(Pool):
    """Live requests and batches share it, on any thread."""

    def __init__(self, settings: Settings) -> None:
        Defaults.from_settings(settings)  # checks them, as a typo should not wait for a request
        super().__init__(memory_budget(settings))
        self.settings = settings
        self._served: Sequence[ServedModel] = ()
        self._builders: WeakKeyDictionary[Runtime, RequestBuilder] = WeakKeyDictionary()

    def open(self, served: Sequence[ServedModel]) -> None:
        """Load the first, and start to answer."""
        with self.lease(served[0]) as loading:
            loading.result()
        self._served = served

    @property
    def is_open(self) -> bool:
        return bool(self._served)

    @property
    def served(self) -> Sequence[ServedModel]:
        if not self._served:
            raise StillLoadingError("the model is loading")
        return self._served

    def find(self, name: str) -> ServedModel:
        served = self.served
        matches = [model for model in served if name in model.names]
        if not matches and name.startswith(TASK_PREFIX):  # or the plain model might answer in its place
            raise RequestError("a task answers only live chats; see /v1/tasks and /v1/jobs", param="model")
        matches += [model for model in served if name in model.spellings]
        matches += [model for model in served if answers_to(model, name) or len(served) == 1]
        if not matches:
            names = ", ".join(name for model in served for name in model.names)
            raise RequestError(
                f"there is no model {name[:100]!r}; the models are {names}",
                param="model",
                code="model_not_found",
            )
        return matches[0]

    def with_own_name(self, name: str | None) -> ServedModel | None:
        """By the name that the model has under any alias."""
        return next((model for model in self.served if model.info.name == name), None)

    def choose(self, name: object, kind: ModelKind) -> ServedModel:
        """What a request's `model` means on a route that needs this kind."""
        if not isinstance(name, str | None):
            raise RequestError("model must be a string", param="model")
        first = min(self.served, key=lambda model: model.info.kind != kind)
        model = self.find(name) if name else first  # llama-server's clients name none
        require_kind(model.name, model.info.kind, kind)
        return model

    def request_builder(self, runtime: Runtime, tenant: str) -> RequestBuilder:
        """With the server's defaults, which are worked out once for each loaded model."""
        if runtime not in self._builders:
            self._builders[runtime] = runtime.request_builder(self.settings)
        return replace(self._builders[runtime], tenant=tenant)

    def check_health(self) -> None:
        """It asks nothing of the engines' threads, which may be busy."""
        loaded = self.loaded()
        if any(model.name in loaded and not loaded[model.name].alive for model in self.served):
            raise EngineError("the engine has stopped")
