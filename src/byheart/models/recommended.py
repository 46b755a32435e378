"""The sampling that a model's makers recommend in its files, under byheart's names."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from byheart.models.files import read_optional_json

log = logging.getLogger(__name__)

GGUF_PREFIX = "general.sampling."

# Ours, GGUF's, and that of generation_config.json, from which llama.cpp's converter copies them.
_NAMES = (
    ("temperature", "temp", "temperature"),
    ("top_k", "top_k", "top_k"),
    ("top_p", "top_p", "top_p"),
    ("min_p", "min_p", "min_p"),
    ("repeat_penalty", "penalty_repeat", "repetition_penalty"),
)
# Samplers that byheart lacks, each with the value that asks for nothing.
_LACKING = {"mirostat": 0, "xtc_probability": 0, "penalty_last_n": 64}


def recommended_in_gguf(metadata: Mapping[str, Any]) -> dict[str, float]:
    for name, neutral in _LACKING.items():
        if metadata.get(GGUF_PREFIX + name, neutral) != neutral:
            log.warning("the model's %s%s is not supported, and has no effect", GGUF_PREFIX, name)
    return _numbers({ours: metadata.get(GGUF_PREFIX + theirs) for ours, theirs, _ in _NAMES})


def recommended_in_folder(folder: Path) -> dict[str, float]:
    config = read_optional_json(folder / "generation_config.json")
    return _numbers({ours: config.get(theirs) for ours, _, theirs in _NAMES})


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    # GGUF holds 0.7 as the float32 0.699999988.
    numbers = {name: float(f"{value:.6g}") for name, value in values.items() if type(value) in (int, float)}
    if (top_k := numbers.pop("top_k", None)) is not None and top_k.is_integer():
        numbers["top_k"] = max(0, int(top_k))  # -1 means off
    return numbers
