"""Finds a model, and the backend that runs it."""

import re
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from byheart.backends.copies import remove_orphans
from byheart.backends.llamacpp import files as llamacpp
from byheart.backends.native import _core
from byheart.backends.native import prepare as native
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.models.checkpoint import Source
from byheart.models.files import SAFETENSORS_QUANTS, holds_encoder, read_json
from byheart.models.repository import Preview
from byheart.models.resolve import resolve

_LLAMACPP_SETTINGS = ("gpu_layers", "devices", "split_mode", "tensor_split", "lora", "mmproj")
_RETIRED_QUANTS = ("Q4_0_4_4", "Q4_0_4_8", "Q4_0_8_8")  # still on the hub, though llama.cpp has dropped them


def find_model(model: str, settings: Settings) -> Source:
    """It is downloaded only if a backend can run it, and the disk has room for its copy too."""
    return resolve(model, settings.make_home(), partial(_check_download, settings))


def uses_llamacpp(source: Source, settings: Settings) -> bool:
    """The settings decide if they can. Otherwise llama.cpp gets what the native backend does not support."""
    is_wanted = _asks_for_llamacpp(settings) or (
        settings.backend is None and not native.supports(source, settings.packed_folder)
    )
    return is_wanted and llamacpp.supports(source)


def _asks_for_llamacpp(settings: Settings) -> bool:
    given = [name for name in _LLAMACPP_SETTINGS if getattr(settings, name) not in (None, [])]
    if given and settings.backend == "native":
        raise SettingsError(
            f"{settings.origin(given[0])} needs the llamacpp backend, "
            f"but {settings.origin('backend')} is native"
        )
    return settings.backend == "llamacpp" or bool(given)


def _check_download(settings: Settings, preview: Preview) -> int:
    """Raises if no backend can run it. Otherwise gives the bytes that its prepared copy will take."""
    remove_orphans(settings.packed_folder)  # their room counts as free
    check = _check_gguf if preview.file.endswith(".gguf") else _check_safetensors
    try:
        return check(preview, settings)
    except ModelError as error:
        raise ModelError(f"{preview.file} of {preview.repository_id} was not downloaded: {error}") from None


def _check_gguf(preview: Preview, settings: Settings) -> int:
    if retired := _quant_in(preview.file, _RETIRED_QUANTS):
        raise ModelError(f"no backend runs {retired} weights; choose Q4_0")
    missing = _missing_by_name(preview.file)
    if preview.header:
        from byheart.models.gguf_file import read_shard_outline  # slow to import

        with suppress(ModelError):  # the header is longer, or opening the whole file will say what is wrong
            metadata, tensors = read_shard_outline(preview.header)
            missing = missing or native.missing_feature(metadata, tensors.values())
    if not missing and not _asks_for_llamacpp(settings):
        return preview.size
    if settings.backend == "native":
        raise ModelError(
            f"it has {missing}, which only llama.cpp runs, but {settings.origin('backend')} is native"
        )
    _require_llamacpp(
        f"it has {missing}, which only llama.cpp runs" if missing else "the settings ask for llama.cpp"
    )
    return 0  # it reads the file itself


def _check_safetensors(preview: Preview, settings: Settings) -> int:
    from byheart.models.huggingface.config import parse_config  # slow to import

    config = read_json(preview.header) if preview.header else {}
    is_encoder = preview.header is not None and holds_encoder(preview.header.parent)
    if preview.header and not is_encoder:
        parse_config(config)  # refuses GPTQ, AWQ and FP8 among others
        if _asks_for_llamacpp(settings):
            _require_llamacpp("the settings ask for llama.cpp")
    if config.get("quantization_config"):  # MXFP4 experts, which are most of the model and stay as they are
        return preview.size * 7 if preview.quant == "f32" else preview.size
    stored_bits = 32 if "float32" in (config.get("dtype"), config.get("torch_dtype")) else 16
    quant = preview.quant or ("f16" if is_encoder or preview.is_pooled else "q8_0")
    return round(preview.size / stored_bits * SAFETENSORS_QUANTS[quant])


def _missing_by_name(file: str) -> str | None:
    from gguf import GGMLQuantizationType, LlamaFileType  # slow to import

    # Names such as IQ3_M are those of mixes, and not of a weight type.
    quants = {type_.name.removeprefix("MOSTLY_") for type_ in LlamaFileType}
    quants.intersection_update(GGMLQuantizationType.__members__)
    quant = _quant_in(file, tuple(quants.difference(_core.WEIGHT_TYPES)))
    return quant and f"{quant} weights"


def _quant_in(file: str, quants: tuple[str, ...]) -> str | None:
    found = re.search(rf"(?<![A-Z0-9])({'|'.join(quants)})(?![A-Z0-9])", file.upper())
    return found[1] if found else None


def _require_llamacpp(reason: str) -> None:
    if find_spec("llama_cpp") is None:
        raise ModelError(f"{reason}, and that is not installed; run pip install 'byheart[llamacpp]'")
