"""gpt-oss's experts, which are stored in MXFP4 or else transposed, with gate and up rows in turn."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from byheart.errors import ModelError
from byheart.models.checkpoint import Tensor
from byheart.models.huggingface.config import Config
from byheart.models.huggingface.weights import Floats, Weight

LAYER_PARTS = {
    "post_attention_layernorm": "post_attention_norm",
    "self_attn.sinks": "attn_sinks",
    "mlp.router": "ffn_gate_inp",
}
_BLOCK_BYTES = 16  # of codes, for 32 weights


def gpt_oss_metadata(config: Config) -> dict[str, Any]:
    layers = range(config.num_hidden_layers)
    slides = [kind == "sliding_attention" for kind in config.layer_types or ()] or [
        n % 2 == 0 for n in layers
    ]
    if len(slides) != len(layers):
        raise ModelError(f"layer_types must have {len(layers)} entries, one for each layer")
    return {
        "attention.sliding_window": config.sliding_window or 0,
        "attention.sliding_window_pattern": slides,
        "expert_weights_norm": True,
        "rope.scaling.yarn_truncate": config.rope_parameters.truncate,
    }


def with_usual_experts(stored: Mapping[str, Weight]) -> dict[str, Weight]:
    """As other models have them: a matrix for each projection, with a row for each output."""

    @lru_cache(maxsize=2)  # an expert is read in many pieces, and each of them crosses all its stored rows
    def transposed(name: str, expert: int) -> Floats:
        rows = stored[name].shape[1]
        return stored[name].read(expert * rows, (expert + 1) * rows).T

    weights: dict[str, Weight] = {}
    for name, weight in stored.items():
        if ".experts." not in name:
            weights[name] = weight
        elif name.endswith("_bias"):
            weights.update(_biases(name.removesuffix("_bias"), weight))
        elif name.endswith("_blocks"):
            stem = name.removesuffix("_blocks")
            weights.update(_matrices(stem, _mxfp4(name, weight, stored.get(f"{stem}_scales"))))
        elif not name.endswith("_scales"):
            weights.update(_matrices(name, _transposed(name, weight, transposed)))
    return weights


def _biases(stem: str, weight: Weight) -> Iterator[tuple[str, Weight]]:
    def every_other(first: int) -> Weight:
        shape = (*weight.shape[:-1], weight.shape[-1] // 2)
        return Weight(shape, lambda start, stop: weight.read(start, stop)[:, first::2][:, : shape[-1]])

    if stem.endswith("gate_up_proj"):
        yield f"{stem.replace('gate_up', 'gate')}.bias", every_other(0)
        yield f"{stem.replace('gate_up', 'up')}.bias", every_other(1)
    else:
        yield f"{stem}.bias", weight


def _matrices(stem: str, weight: Weight) -> Iterator[tuple[str, Weight]]:
    def every_other(first: int) -> Weight:
        shape, source = (weight.shape[0], weight.shape[1] // 2, weight.shape[2]), weight.encoded
        encoded = source and Tensor(
            source.type, shape, lambda start, stop: source.read_rows(2 * start, 2 * stop)[first::2].copy()
        )
        return Weight(shape, lambda start, stop: weight.read(2 * start, 2 * stop)[first::2], encoded)

    if not stem.endswith("gate_up_proj"):
        yield stem, weight
    elif weight.shape[1] % 2:
        raise ModelError(f"tensor {stem!r} cannot have an odd number of outputs")
    else:
        yield stem.replace("gate_up", "gate"), every_other(0)
        yield stem.replace("gate_up", "up"), every_other(1)


def _transposed(name: str, weight: Weight, read_expert: Callable[[str, int], Floats]) -> Weight:
    if len(weight.shape) != 3:
        raise ModelError(f"tensor {name!r} cannot have the shape {weight.shape}")
    experts, columns, rows = weight.shape

    def read(start: int, stop: int) -> Floats:
        firsts = range(start - start % rows, stop, rows)
        return np.concatenate(
            [read_expert(name, at // rows)[max(start - at, 0) : stop - at] for at in firsts]
        )

    return Weight((experts, rows, columns), read)


def _mxfp4(name: str, blocks: Weight, scales: Weight | None) -> Weight:
    """A byte here holds the codes of two neighbours. In GGUF it holds codes i and i + 16, after the scale."""
    codes, exponents = blocks.encoded, scales.encoded if scales else None
    if not codes or not exponents or len(codes.shape) != 4 or codes.shape != (*exponents.shape, _BLOCK_BYTES):
        raise ModelError(f"tensor {name!r} and its scales are not the bytes of MXFP4 experts")
    experts, rows, groups = exponents.shape

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        pairs = codes.read_rows(start * groups, stop * groups)
        low, high = np.split(np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(pairs), -1), 2, axis=1)
        parts = [exponents.read_rows(start, stop).reshape(-1, 1), low | high << 4]
        return np.concatenate(parts, axis=1, dtype=np.uint8).reshape(stop - start, -1)

    def read(start: int, stop: int) -> Floats:
        return gguf.dequantize(read_rows(start, stop), gguf.GGMLQuantizationType.MXFP4)

    shape = (experts, rows, groups * 2 * _BLOCK_BYTES)
    return Weight(shape, read, Tensor("MXFP4", shape, read_rows))
