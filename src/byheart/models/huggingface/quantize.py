"""Which weight type each tensor gets, and encoding its rows on demand."""

from collections.abc import Mapping

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from byheart.models.checkpoint import Tensor
from byheart.models.huggingface.weights import Floats, Weight

_MAIN_TYPES = {
    "q8_0": Type.Q8_0,
    "q6_k": Type.Q6_K,
    "q5_k_m": Type.Q5_K,
    "q4_k_m": Type.Q4_K,
    "q4": Type.Q4_0,
    "f16": Type.F16,
    "f32": Type.F32,
}
# Each K-quant, and what a row gets instead if it is no whole number of blocks of 256.
_K_QUANTS = {Type.Q4_K: Type.Q5_0, Type.Q5_K: Type.Q5_1, Type.Q6_K: Type.Q8_0}
# These are too small to gain from fewer than eight bits.
_SMALL = ("per_layer_model_proj", "inp_gate", "proj", "ssm_alpha", "ssm_beta")
# Small models lose the most where these are rounded to four bits.
_WIDER_IN_Q4 = {
    **dict.fromkeys((*_SMALL, "output", "attn_v"), Type.Q8_0),
    "ssm_out": Type.Q5_0,
    "attn_qkv": Type.Q5_0,
    "ffn_down": Type.Q5_0,
    "ffn_down_exps": Type.Q5_0,
}
# The mix of llama.cpp's Q4_K_M and Q5_K_M, so that a token reads as many bytes as it does from their files.
_WIDER_IN_K = {**dict.fromkeys(_SMALL, Type.Q8_0), "output": Type.Q6_K, "per_layer_token_embd": Type.Q6_K}
_WIDER_IN_SOME_LAYERS = ("attn_v", "attn_qkv", "ffn_down", "ffn_down_exps", "ffn_down_shexp")
# Rounding a router would change which experts run. The others are tiny.
_NEVER_ROUNDED = ("ffn_gate_inp", "ffn_gate_inp_shexp", "ssm_conv1d", "position_embd", "token_types", "cls")
# Encoding makes several float copies, so a long read goes in pieces that stay in cache.
_VALUES_PER_PIECE = 1 << 18


def quantize(weights: Mapping[str, Weight], quant: str) -> dict[str, Tensor]:
    tensors, widened = {}, _widened(weights)
    for name, weight in weights.items():
        part = _part(name)
        if part == "token_embd" and "output.weight" not in weights:
            part = "output"  # tied: it serves as the output head too
        if weight.encoded and quant != "f32":  # rounding it again would lose more, or gain nothing
            tensors[name] = weight.encoded
        else:
            is_exact = name.endswith((".bias", ".shortconv.conv.weight"))
            encoding = Type.F32 if is_exact else _choose_type(part, weight.shape, quant, name in widened)
            tensors[name] = _encoded(weight, encoding)
    return tensors


def _part(name: str) -> str:
    return name.split(".")[2 if name.startswith("blk.") else 0]


def _widened(weights: Mapping[str, Weight]) -> set[str]:
    """Of the layers that have a sensitive matrix: the first and last eighth, and every third between."""
    widened: set[str] = set()
    for part in _WIDER_IN_SOME_LAYERS:
        names = [name for name in weights if name.startswith("blk.") and name.endswith(f".{part}.weight")]
        names.sort(key=lambda name: int(name.split(".")[1]))
        first, last = len(names) // 8, len(names) * 7 // 8
        widened.update(names[:first], names[first + 2 : last : 3], names[last:])
    return widened


def _choose_type(part: str, shape: tuple[int, ...], quant: str, is_widened: bool) -> Type:
    if len(shape) == 1 or part in _NEVER_ROUNDED:
        return Type.F32
    chosen = _MAIN_TYPES[quant]
    if quant == "q4":
        chosen = _WIDER_IN_Q4.get(part, chosen)
    elif chosen in _K_QUANTS:
        chosen = Type.Q6_K if is_widened else _WIDER_IN_K.get(part, chosen)
    while shape[-1] % gguf.GGML_QUANT_SIZES[chosen][0]:
        chosen = _K_QUANTS.get(chosen, Type.F16)
    return chosen


def _encoded(weight: Weight, encoding: Type) -> Tensor:
    (row_bytes,) = gguf.quant_shape_to_byte_shape(weight.shape[-1:], encoding)
    step = max(1, _VALUES_PER_PIECE // weight.shape[-1])

    def read_rows(start: int, stop: int) -> NDArray[np.uint8]:
        stop = min(stop, weight.rows)
        encoded = np.empty((stop - start, row_bytes), np.uint8)
        for first in range(start, stop, step):
            last = min(first + step, stop)
            values = np.ascontiguousarray(weight.read(first, last))
            _encode(values, encoding, encoded[first - start : last - start])
        return encoded

    return Tensor(encoding.name, weight.shape, read_rows)


def _encode(values: Floats, encoding: Type, out: NDArray[np.uint8]) -> None:
    if encoding in _K_QUANTS:  # the gguf library can only read these
        from byheart.models.huggingface._k_quants import encode  # no other quant needs it

        encode(encoding.name, values, out)
    else:
        out[:] = gguf.quantize(values, encoding).view(np.uint8)
