"""Each weight type against the gguf package's dequantiser."""

import functools

import gguf
import numpy as np
import pytest

from byheart.backends.native import _core
from tests.backends.helpers import INSTRUCTION_SETS, matrix, relative_error, run_on

pytestmark = pytest.mark.parametrize("weight_type", _core.WEIGHT_TYPES)

ROWS = 37  # two panels and a part of one
# A row of one byte has every code and sub-scale at an end of its range, be they signed or not.
EXTREME_BYTES = [0x00, 0xFF, 0x7F, 0x80, 0x77, 0x88]
# Where a block keeps its 16-bit scales, if it is not a single one at the start.
SCALE_OFFSETS = {"Q2_K": [80, 82], "Q3_K": [108], "Q6_K": [208], "TQ2_0": [64]} | {
    name: [0, 2] for name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K")
}


def random_rows(weight_type, rows):
    """Encoded rows, and their width. Their scales fall from the largest to the subnormals."""
    random = np.random.default_rng(0)
    encoding = gguf.GGMLQuantizationType[weight_type]
    block_columns, block_bytes = gguf.GGML_QUANT_SIZES[encoding]
    columns = 512 + max(block_columns, 32)  # the kernels unpack 256 at a time
    blocks = columns // block_columns
    scales = (random.uniform(-1, 1, (rows, blocks)) * 2.0 ** np.linspace(15, -20, rows)[:, None]).astype("f4")

    if block_columns == 1:
        encoded = gguf.quantize(scales, encoding).view(np.uint8)
    else:
        encoded = random.integers(0, 256, (rows, blocks, block_bytes), np.uint8)
        encoded[: len(EXTREME_BYTES)] = np.reshape(EXTREME_BYTES, (-1, 1, 1))
        if weight_type == "MXFP4":  # its scale is an exponent
            encoded[..., 0] = np.linspace(200, 0, rows)[:, None] + np.arange(blocks) % 3
        elif weight_type == "IQ1_M":  # its scale is spread over the last four bits of four words
            nibbles = scales.astype("f2").view("u2")[..., None] >> np.array([0, 4, 8, 12]) & 15
            encoded[..., 49::2] = encoded[..., 49::2] & 15 | nibbles << 4
        else:
            for offset in SCALE_OFFSETS.get(weight_type, [0]):
                encoded[..., offset : offset + 2] = (
                    random.permuted(scales, axis=1).astype("f2")[..., None].view("u1")
                )
        encoded = encoded.reshape(rows, -1)
    return encoded, columns


@functools.cache
def random_weights(weight_type, rows=ROWS):
    """A Matrix and the floats that it stands for."""
    encoded, columns = random_rows(weight_type, rows)
    floats = gguf.dequantize(encoded, gguf.GGMLQuantizationType[weight_type])
    return matrix(weight_type, encoded, columns), floats


def multiply(weights, inputs, instruction_set):
    x, out = _core.Buffer(inputs.shape[1]), _core.Buffer(weights.rows)
    run_on(inputs, x, [_core.linear(x, [(weights, out)])], instruction_set)
    return out.read()


def test_repacking_loses_nothing(weight_type):
    rows = 400  # enough to meet every point of the largest grid
    packed, weights = random_weights(weight_type, rows)
    assert np.isfinite(weights).all()
    np.testing.assert_array_equal([packed.read_row(row) for row in range(rows)], weights)


def test_repacking_keeps_the_size(weight_type):
    block_columns, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[weight_type]]
    assert 1 <= _core.packed_bytes(weight_type, 16, block_columns) / (16 * block_bytes) <= 1.08


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize("tokens", [1, 3, 9, 70])
def test_products_are_right_to_float_precision_where_inputs_fit_in_8_bits(
    weight_type, tokens, instruction_set
):
    packed, weights = random_weights(weight_type)
    random = np.random.default_rng(tokens)
    inputs = random.integers(-127, 128, (tokens, weights.shape[1])).astype(np.float64)
    inputs[:, ::32] = 127  # sets each group's scale, so that quantising is exact
    # With the extreme rows, these give the largest sums that 16 bits ever have to hold.
    inputs[0], inputs[2:3] = 127, -127
    inputs *= 2.0 ** random.integers(-2, 3, (tokens, 3)).repeat(256, axis=1)[:, : inputs.shape[1]]

    error = abs(multiply(packed, inputs, instruction_set) - inputs @ weights.T)
    bound = 1e-5 * (abs(inputs) @ abs(weights).T) + np.finfo(np.float32).tiny
    np.testing.assert_array_less(error, bound)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_quantising_the_inputs_costs_about_a_percent(weight_type, instruction_set):
    packed, weights = random_weights(weight_type)
    inputs = np.random.default_rng(0).normal(size=(70, weights.shape[1]))
    inputs[0] = 0
    found = multiply(packed, inputs, instruction_set)
    assert not found[0].any()
    assert relative_error(found, inputs @ weights.T) < 0.012


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_an_input_that_is_not_a_number_shows_in_every_output(weight_type, instruction_set):
    packed, weights = random_weights(weight_type)
    inputs = np.ones((1, weights.shape[1]))
    inputs[0, 5] = np.nan
    assert np.isnan(multiply(packed, inputs, instruction_set)).all()


def test_a_token_has_the_same_bits_alone_as_in_a_batch(weight_type):
    rows = 1700  # a lone token takes several panels at a time, if there are enough for every thread
    packed, weights = random_weights(weight_type, rows)
    random = np.random.default_rng(0)
    biased = packed.with_bias(random.normal(size=rows).tolist())
    inputs = random.normal(size=(2, weights.shape[1]))

    def products(inputs):
        x, plain, gated = _core.Buffer(inputs.shape[1]), _core.Buffer(rows), _core.Buffer(rows)
        gate = _core.gated_linear(x, biased, packed, _core.Activation.SILU, gated)
        run_on(inputs, x, [_core.linear(x, [(biased, plain)]), gate], INSTRUCTION_SETS[0])
        return plain.read()[0], gated.read()[0]

    np.testing.assert_array_equal(products(inputs[:1]), products(inputs))


@pytest.mark.parametrize("tokens", [1, 9])
def test_an_expert_gives_what_its_matrices_give_alone(weight_type, tokens):
    encoded, width = random_rows(weight_type, 4000)
    both = encoded[1500:][: 2 * width]  # of middling scales, whose products neither overflow nor vanish
    stacked = _core.Matrix(weight_type, _core.repack(weight_type, both, 2 * width, width), 2, width, width)
    second = matrix(weight_type, both[width:], width)
    router = matrix("F32", np.zeros((2, width), np.float32), width).with_bias([0, 1])
    x, scores, hidden, alone, mixed = map(_core.Buffer, (width, 2, width, width, width))
    ops = [
        _core.gated_linear(x, second, second, _core.Activation.SILU, hidden),
        _core.linear(hidden, [(second, alone)]),
        _core.linear(x, [(router, scores)]),
        _core.experts(x, scores, stacked, stacked, stacked, 1, _core.ExpertSoftmax.OVER_USED, mixed),
    ]
    run_on(np.random.default_rng(0).normal(size=(tokens, width)), x, ops)
    assert np.isfinite(alone.read()).all() and alone.read().any()
    np.testing.assert_array_equal(mixed.read(), alone.read())
