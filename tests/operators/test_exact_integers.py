"""Quantized layers give the bits of LiteRT's reference kernels."""

from dataclasses import replace

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, constant, tensor
from tests.operators.quantized_cases import LAYERS, Cases
from tests.oracle import assert_matches_litert, litert

NOT_IN_LITERT = {
    "int8": "",
    "uint8": "ABS BATCH_MATMUL ELU EXP LOG REDUCE_PROD RSQRT SQRT SQUARED_DIFFERENCE",
    "int16": "ELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX RELU_0_TO_1 RELU_N1_TO_1 SQUARED_DIFFERENCE",
}
FROM_THE_C_LIBRARY = ("GELU", "LOG")
"""Their int16 tables show the last bit of tanhf, erfcf and logf, which differs between C libraries."""


def check_all_layers(dtype, seed, **load_options):
    left_out = [*NOT_IN_LITERT[dtype].split(), *(FROM_THE_C_LIBRARY if dtype == "int16" else ())]
    cases = Cases(dtype, seed)
    model = cases.build([op for op in LAYERS if op not in left_out])
    assert_matches_litert(model, cases.values, tolerance=0, **load_options)


@pytest.mark.parametrize("dtype", NOT_IN_LITERT)
def test_every_layer_on_every_backend(dtype, compute_with_fallback):
    check_all_layers(dtype, 0, **compute_with_fallback)


@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("dtype", NOT_IN_LITERT)
def test_many_scales(dtype, seed):
    check_all_layers(dtype, seed, compute=["CpuRef"])


def test_int16_tables_from_the_c_library_are_within_a_step():
    cases = Cases("int16", 0)
    model = cases.build(FROM_THE_C_LIBRARY * 4)
    outputs = armnn_cli.load(model, ["CpuRef"]).run(*cases.values)
    for got, want in zip(outputs, litert(model, *cases.values), strict=True):
        assert np.abs(got.astype(int) - want).max() <= 1
        assert (got != want).mean() < 0.01


def test_int16_sums_on_power_of_two_scales(compute_with_fallback):
    model = ModelBuilder()
    coarse, fine = model.input((999,), "int16", scale=2**-10), model.input((999,), "int16", scale=2**-12)
    outputs = [
        model.op(op, inputs, replace(coarse, name=None), pot_scale_int16=True)
        for op in ("ADD", "SUB")
        for inputs in ([coarse, fine], [fine, coarse])
    ]
    assert_matches_litert(model.build(*outputs), **compute_with_fallback)


def test_layers_that_change_the_type(compute_with_fallback):
    model = ModelBuilder()
    short, byte = model.input((40, 24), "int16", scale=2**-15), model.input((40, 24), "int8", scale=0.05)
    wide = model.input((40, 24), "int32", scale=0.03)
    outputs = [
        model.op("MUL", [short, short], tensor(dtype="int8", scale=2**-7)),
        model.op("SOFTMAX", [byte], tensor(dtype="int16", scale=2**-16, zero_point=-32768), beta=1.0),
        model.op("BATCH_MATMUL", [byte, byte], tensor(dtype="int32", scale=0.0025), adj_y=True),
        model.op("QUANTIZE", [byte], tensor(dtype="uint8", scale=0.05, zero_point=128)),
        model.op("QUANTIZE", [short], tensor(dtype="int32", scale=3e-6)),
        model.op("QUANTIZE", [wide], tensor(dtype="int8", scale=0.04, zero_point=5)),
    ]
    assert_matches_litert(model.build(*outputs), **compute_with_fallback)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_sums_beyond_a_float32_mantissa_stay_exact(dtype, compute_with_fallback):
    """The bias cancels each large sum, so that its last bits are the result."""
    rng, top = np.random.default_rng(0), np.iinfo(dtype).max
    values, weights = rng.integers(top - 9, top, (1, 4000)), rng.integers(100, 127, (8, 4000))
    bias = constant(np.arange(8) - (values @ weights.T)[0], "int32" if dtype == "int8" else "int64", scale=1)
    model = ModelBuilder()
    x = model.input(values.shape, dtype, scale=1)
    data = model.build(model.op("FULLY_CONNECTED", [x, constant(weights, "int8", scale=1), bias]))
    (output,) = armnn_cli.load(data, **compute_with_fallback).run(values.astype(dtype))
    assert output.tolist() == [list(range(8))]


def test_softmax_over_more_classes_than_litert_takes(compute_with_fallback):
    model = ModelBuilder()
    x = model.input((2, 50000), "int8", scale=0.1)
    data = model.build(model.op("SOFTMAX", [x], tensor(dtype="int8", scale=2**-8, zero_point=-128), beta=1.0))
    values = np.full(x.shape, -128, np.int8)
    values[1, 7] = 127
    (output,) = armnn_cli.load(data, **compute_with_fallback).run(values)
    np.testing.assert_array_equal(output, values)


def test_a_tiny_quotient_is_zero(compute):
    model = ModelBuilder()
    a, b = model.input((3,), "int8", scale=0.01), model.input((), "int8", scale=0.05)
    data = model.build(model.op("DIV", [a, b], tensor(dtype="int8", scale=0.05)))
    (output,) = armnn_cli.load(data, **compute).run(np.int8([-1, 0, 1]), np.int8(127))
    assert output.tolist() == [0, 0, 0]


def test_int16_comparisons_of_nearly_equal_values(compute):
    model, values = ModelBuilder(), np.arange(-32768, 32768).astype(np.int16)
    a, b = (model.input(values.shape, "int16", scale=scale) for scale in (1.234e-4, 3.1e-4))
    data = model.build(*(model.op(op, [a, b], tensor(dtype="bool")) for op in ("LESS", "EQUAL")))
    assert_matches_litert(data, [values, np.rint(values * a.scale / b.scale).astype(np.int16)], **compute)


def test_bytes_on_a_large_scale_keep_their_order(compute):
    """LiteRT overflows a shift here."""
    model = ModelBuilder()
    a, b = model.input((2,), "int8", scale=3.0), model.input((2,), "int8", scale=0.5)
    data = model.build(model.op("LESS", [a, b], tensor(dtype="bool")))
    (output,) = armnn_cli.load(data, **compute).run(np.int8([9, 11]), np.int8([60, 60]))
    assert output.tolist() == [True, False]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_quantized_scatter_counts_from_the_zero_point(dtype, compute):
    model = ModelBuilder()
    updates = model.input((3,), dtype, scale=0.1, zero_point=100)
    data = model.build(model.op("SCATTER_ND", [[[0], [2], [2]], updates, [4]], replace(updates, name=None)))
    values = np.array([105, 90, 125], dtype)
    (output,) = assert_matches_litert(data, [values], **compute).run(values)
    assert output.tolist() == [105, 100, 115, 100]
