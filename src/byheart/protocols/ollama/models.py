"""/api/tags, /api/ps and /api/show: the served models, as Ollama describes its own."""

from collections.abc import Iterable
from contextlib import suppress

from byheart.chat.capabilities import Capabilities
from byheart.chat.infill import Infill
from byheart.errors import RequestError
from byheart.models.ollama_names import ollama_name, own_name
from byheart.protocols.body import Json
from byheart.protocols.exchange import TenantModel
from byheart.protocols.ollama.reply import timestamp
from byheart.runtime.pool import ServedModel

# Applications turn features on by Ollama's version. This one has all the fields that are served here.
VERSION = "0.13.0"
_NEVER = "2999-01-01T00:00:00Z"  # a model stays until another needs its memory


def tags(served: Iterable[ServedModel]) -> Json:
    return {
        "models": [
            _card(model, name) | {"modified_at": timestamp(model.info.weights.modified)}
            for model in served
            for name in _names(model)
        ]
    }


def running(loaded: Iterable[ServedModel]) -> Json:
    return {
        "models": [
            _card(model, _names(model)[0])
            | {"size": model.info.memory, "size_vram": 0, "expires_at": _NEVER}
            | {"context_length": model.info.context}
            for model in loaded
        ]
    }


def show_encoder(model: ServedModel) -> Json:
    return _shown(model) | {"capabilities": ["embedding"]}


def show_language_model(model: ServedModel, loaded: TenantModel) -> Json:
    template, capabilities = loaded.runtime.template, ["completion"]
    if template.available:
        capabilities += ["tools", "thinking"] if Capabilities.of(template).thought else ["tools"]
    if loaded.runtime.projector:
        capabilities.append("vision")
    with suppress(RequestError):
        Infill(loaded.requests, "suffix")
        capabilities.append("insert")
    return _shown(model) | {"template": template.source, "capabilities": capabilities}


def _names(model: ServedModel) -> list[str]:
    """Applications look for their model in this list, so one without an alias has Ollama's name too."""
    names = list(model.names)
    if model.name == model.info.name:
        typed = [each for each in model.spellings if own_name(each).lower() != each.lower()]
        names = [*typed, *names] if typed else [*names, *filter(None, [ollama_name(model.name)])]
    tagged: dict[str, str] = {}
    for name in (name if ":" in name else f"{name}:latest" for name in names):
        tagged.setdefault(name.lower(), name)
    return list(tagged.values())


def _card(model: ServedModel, name: str) -> Json:
    weights = model.info.weights
    return {
        "name": name,
        "model": name,
        "size": weights.size,
        "digest": weights.content,
        "details": _details(model),
    }


def _details(model: ServedModel) -> Json:
    weights = model.info.weights
    count = weights.parameters
    size = f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.0f}M"
    return {
        "parent_model": "",
        "format": "gguf",  # which applications take to mean that the model runs here
        "family": weights.architecture,
        "families": [weights.architecture],
        "parameter_size": size if count else "",
        "quantization_level": weights.quant,
    }


def _shown(model: ServedModel) -> Json:
    """The context is the one that requests get, and not the trained one: applications fill it."""
    weights, context = model.info.weights, model.info.context
    return {
        "modelfile": "",
        "parameters": f"num_ctx {context}",
        "template": "",
        "details": _details(model),
        "model_info": {
            "general.architecture": weights.architecture,
            "general.basename": model.name,
            "general.parameter_count": weights.parameters,
            f"{weights.architecture}.context_length": context,
            f"{weights.architecture}.embedding_length": weights.width,
        },
        "modified_at": timestamp(weights.modified),
    }
