"""Which weight type each tensor gets, and encoding its rows on demand."""

from collections.abc import Mapping

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from byheart.models.checkpoint import Tensor
from byheart.models.huggingface.weights import Weight

_MAIN_TYPES = {"q8_0": Type.Q8_0, "q4": Type.Q4_0, "f16": Type.F16, "f32": Type.F32}
# Small models lose the most where these are rounded to four bits.
_WIDER_IN_Q4 = {
    "output": Type.Q8_0,
    "attn_v": Type.Q8_0,
    "per_layer_model_proj": Type.Q8_0,
    "inp_gate": Type.Q8_0,
    "proj": Type.Q8_0,
    "ssm_alpha": Type.Q8_0,
    "ssm_beta": Type.Q8_0,
    "ssm_out": Type.Q5_0,
    "attn_qkv": Type.Q5_0,
    "ffn_down": Type.Q5_0,
    "ffn_down_exps": Type.Q5_0,
}
# Rounding a router would change which experts run. The others are tiny.
_NEVER_ROUNDED = ("ffn_gate_inp", "ffn_gate_inp_shexp", "ssm_conv1d", "position_embd", "token_types", "cls")
# Encoding makes several float copies, so a long read goes in pieces that stay in cache.
_VALUES_PER_PIECE = 1 << 18


def quantize(weights: Mapping[str, Weight], quant: str) -> dict[str, Tensor]:
    tensors = {}
    for name, weight in weights.items():
        part = name.split(".")[2 if name.startswith("blk.") else 0]
        if part == "token_embd" and "output.weight" not in weights:
            part = "output"  # tied: it serves as the output head too
        if weight.encoded and quant != "f32":  # rounding it again would lose more, or gain nothing
            tensors[name] = weight.encoded
        else:
            is_exact = name.endswith((".bias", ".shortconv.conv.weight"))
            encoding = Type.F32 if is_exact else _choose_type(part, weight.shape, quant)
            tensors[name] = _encoded(weight, encoding)
    return tensors


def _choose_type(part: str, shape: tuple[int, ...], quant: str) -> Type:
    if len(shape) == 1 or part in _NEVER_ROUNDED:
        return Type.F32
    chosen = _MAIN_TYPES[quant]
    if quant == "q4":
        chosen = _WIDER_IN_Q4.get(part, chosen)
    block_length, _ = gguf.GGML_QUANT_SIZES[chosen]
    return Type.F16 if shape[-1] % block_length else chosen


def _encoded(weight: Weight, encoding: Type) -> Tensor:
    (row_bytes,) = gguf.quant_shape_to_byte_shape(weight.shape[-1:], encoding)
    step = max(1, _VALUES_PER_PIECE // weight.shape[-1])

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        stop = min(stop, weight.rows)
        encoded = np.empty((stop - start, row_bytes), np.uint8)
        for first in range(start, stop, step):
            last = min(first + step, stop)
            piece = gguf.quantize(np.ascontiguousarray(weight.read(first, last)), encoding)
            encoded[first - start : last - start] = piece.view(np.uint8)
        return encoded

    return Tensor(encoding.name, weight.shape, read_rows)
