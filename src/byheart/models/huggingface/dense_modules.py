"""sentence-transformers' Dense modules: the projections that follow EmbeddingGemma's pooling."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from byheart.errors import ModelError
from byheart.models.huggingface.config import read_settings
from byheart.models.huggingface.weights import Weight, read_safetensors


class _DenseSettings(BaseModel):
    activation_function: Literal["torch.nn.modules.linear.Identity"]
    use_residual: Literal[False] = False


def read_dense_modules(folder: Path, places: Iterable[str]) -> dict[str, Weight]:
    """Their tensors by GGUF's names, such as dense_2.weight for the module in 2_Dense."""
    weights: dict[str, Weight] = {}
    for place in places:
        read_settings(_DenseSettings, folder / place / "config.json")
        stored = read_safetensors(path := folder / place / "model.safetensors")
        if "linear.weight" not in stored:
            raise ModelError(f"{path}: it lacks the tensor linear.weight")
        prefix = f"dense_{place.removesuffix('_Dense')}."
        weights |= {prefix + name.removeprefix("linear."): weight for name, weight in stored.items()}
    return weights
