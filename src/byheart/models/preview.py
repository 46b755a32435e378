"""What is known of a model before its weights are downloaded."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Preview(NamedTuple):
    repository_id: str
    file: str  # the name of the first file of weights
    quant: str | None  # as it was asked for
    size: int  # of all the weights
    header: Path | None = None  # config.json, or the start of the GGUF, once that is here


# Raises for a model that cannot be run. Otherwise it says how many bytes the model's prepared copy takes.
Preflight = Callable[[Preview], int]
