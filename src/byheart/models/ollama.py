"""The models that Ollama has downloaded. They are read where they are, and nothing is written there.

manifests/HOST/NAMESPACE/MODEL/TAG     JSON that lists the model's layers
blobs/sha256-HASH                      each layer; one is the GGUF file
"""

import logging
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from byheart.errors import ModelError
from byheart.models.catalog import BY_NAME
from byheart.models.checkpoint import Source
from byheart.models.files import read_json
from byheart.models.ollama_names import QUANT, OllamaName, is_ollamas_tag, own_name

log = logging.getLogger(__name__)

# Where its Linux service, distributions' packages and the snap keep them.
_SYSTEM_FOLDERS = (
    "/usr/share/ollama/.ollama/models",
    "/var/lib/ollama/.ollama/models",
    "/var/lib/ollama/models",
    "/var/lib/ollama",
    "/var/snap/ollama/common/models",
)
_LAYER = "application/vnd.ollama.image."
# Ollama converts these itself, with metadata or tensors that differ from llama.cpp's. Some would run, and be
# wrong. Its llama/compat folder lists the differences.
_OWN_LAYOUTS = frozenset(
    {
        *("deepseekocr", "gemma3", "gemma3n", "gemma4", "glm4moelite", "glmocr", "gptoss", "laguna", "lfm2"),
        *("llama4", "mistral3", "mllama", "nemotron_h_moe", "nemotron_h_omni", "olmo3", "qwen25vl", "qwen35"),
        *("qwen35moe", "qwen3next", "qwen3vl", "qwen3vlmoe"),
    }
)


def from_ollama(model: str) -> Source | str:
    """For one of Ollama's names, its copy of the model, or else byheart's name for that. Others are kept."""
    name = OllamaName.parse(model)
    if name is None or _is_byhearts(model):
        return model
    ours = own_name(model)
    if manifest := _manifests().get(name):
        try:
            source = _source(name, manifest)
        except ModelError as error:
            if ours == model:
                raise ModelError(f"Ollama's copy of {name} cannot be used: {error}") from None
        else:
            if ours == model:
                _warn_of_modelfile(name, manifest)
            return source
    if ":" not in model and "/" not in model and _starting_with(model):
        return model  # the start of several names, which the catalog's error will list
    if ours == model and name.is_in_library and ":" in model:
        similar = ", ".join(_starting_with(name.model))
        raise ModelError(
            f"{model} is neither in the catalog{f', which has {similar},' if similar else ''} nor among "
            "Ollama's downloads; name a Hugging Face repository as owner/repo[:quant], or see `byheart list`"
        )
    return ours


def ollama_copies() -> Iterator[Source]:
    """Those that byheart can use."""
    for name, manifest in _manifests().items():
        try:
            source = _source(name, manifest)
        except ModelError:
            continue
        if not _is_byhearts(source.name):
            yield source


def _is_byhearts(model: str) -> bool:
    """A path, a repository or a catalog name keeps its meaning, with or without a quantisation."""
    base, _, tag = model.partition(":")
    if os.path.lexists(model) or base.endswith((".gguf", ".safetensors")):
        return True
    if base.count("/") == 1:  # Ollama has namespaces too
        return re.fullmatch(rf"|(ud-)?({QUANT})|.*\.gguf", tag.lower()) is not None
    is_known = os.path.lexists(base) or base.lower() in BY_NAME or len(_starting_with(base)) == 1
    return is_known and not is_ollamas_tag(tag)


def _starting_with(start: str) -> list[str]:
    return [name for name in BY_NAME if name.startswith(start.lower())]


def _manifests() -> dict[OllamaName, Path]:
    given = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")  # as Ollama reads it
    found: dict[OllamaName, Path] = {}
    for folder in [given] if given else ["~/.ollama/models", *_SYSTEM_FOLDERS]:
        # Unlike Path's, these two raise nothing for a folder or a home that this user cannot look at.
        root = Path(os.path.abspath(os.path.expanduser(folder)), "manifests")  # noqa: PTH100, PTH111
        for path in sorted(root.glob("*/*/*/*")) if os.path.isdir(root) else ():  # noqa: PTH112
            found.setdefault(OllamaName(*(part.lower() for part in path.parts[-4:])), path)
    return found


def _source(name: OllamaName, manifest: Path) -> Source:
    layers = _layers(manifest)
    if "adapter" in layers:
        raise ModelError("it has an adapter; give the model's GGUF file, and the adapter's as --lora")
    if "model" not in layers:
        raise ModelError("it has no GGUF file, being a cloud or an MLX model")
    weights, config = layers["model"], layers.get("config")
    if not os.access(weights, os.R_OK):
        raise ModelError(f"{weights} is missing, or this user may not read it")
    family = str(read_json(config).get("model_family")) if config and config.exists() else ""
    if family.endswith("bert"):
        raise ModelError("a bert model is not read from GGUF; name its safetensors repository")
    if family in _OWN_LAYOUTS and not name.is_on_hub:
        raise ModelError(
            f"Ollama keeps {family} models in a layout of its own; name a Hugging Face repository"
        )
    return Source(str(name), weights, (weights,))


def _layers(manifest: Path) -> dict[str, Path]:
    """Each blob by its kind, such as "model"."""
    fields, blobs = read_json(manifest), manifest.parents[4] / "blobs"
    try:
        digests = {
            layer["mediaType"].removeprefix(_LAYER): layer["digest"] for layer in fields["layers"] or ()
        }
        digests |= {"config": fields["config"]["digest"]} if fields.get("config") else {}
        if all(re.fullmatch(r"sha256[:-][0-9a-fA-F]{64}", digest) for digest in digests.values()):
            return {kind: blobs / digest.replace(":", "-") for kind, digest in digests.items()}
    except (KeyError, TypeError, AttributeError):
        pass
    raise ModelError(f"{manifest} is damaged")


@cache  # a start looks its model up several times
def _warn_of_modelfile(name: OllamaName, manifest: Path) -> None:
    if _layers(manifest).keys() & {"system", "messages"}:
        log.warning("only the weights of Ollama's %s are used; give its system message as --system", name)
