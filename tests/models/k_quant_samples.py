"""Rows of one block each, ordinary and awkward. Their arithmetic is exact, so all CPUs get the same."""

import hashlib

import gguf
import numpy as np

from byheart.models.huggingface import _k_quants

TYPES = ("Q4_K", "Q5_K", "Q6_K")


def bell_curve(rows):
    dice = np.frombuffer(hashlib.shake_128(b"weights").digest(rows * 256 * 8), np.uint8)
    return ((dice.reshape(rows, 256, 8).sum(axis=2, dtype=np.int32) - 1020) / 8192).astype(np.float32)


def encode(type_, values):
    blocks = np.empty(
        gguf.quant_shape_to_byte_shape(values.shape, gguf.GGMLQuantizationType[type_]), np.uint8
    )
    _k_quants.encode(type_, values, blocks)
    return blocks


_USUAL, _COLUMN = bell_curve(16), np.arange(256)
SAMPLES = {
    name: values.astype(np.float32)
    for name, values in {
        "usual": _USUAL,
        "zero": _USUAL * 0,
        "constant": np.array([[0.5], [-0.5]]).repeat(256, axis=1),
        "positive": _USUAL + 1,
        "negative": _USUAL - 1,
        "two values": np.sign(_USUAL),
        "one outlier": _USUAL * np.where(_COLUMN == 77, 1000, 1),
        "one value": _USUAL * (_COLUMN == 3),
        "empty sub-blocks": _USUAL * (_COLUMN // 32 % 2),
        "small": _USUAL / 1024,
        "subnormal": _USUAL * 2.0**-125,
        "large": _USUAL * 2.0**20,
        "huge": _USUAL * 2.0**127,
    }.items()
}
