"""Computing operators where LiteRT is no oracle: errors, special values and custom operators."""

import struct

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import assert_matches_litert, assert_same, litert, random_array

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def run_one(op, arrays, load_options, constants=(), output=None, fields=None, **options):
    model = ModelBuilder()
    inputs = [model.input(array.shape, array.dtype.name, **(fields or {})) for array in arrays]
    data = model.build(model.op(op, [*inputs, *constants], output, **options))
    return armnn_cli.load(data, **load_options).run(*arrays)[0]


@pytest.mark.parametrize("op", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_integer_division_by_zero_is_an_input_error(op, compute_with_fallback):
    with pytest.raises(armnn_cli.InputError, match="zero"):
        run_one(op, [np.int32([4, 5]), np.int32([2, 0])], compute_with_fallback)


def test_quantized_division_by_the_zero_point_is_an_input_error(compute_with_fallback):
    with pytest.raises(armnn_cli.InputError, match="zero"):
        run_one(
            "DIV", [np.int8([4]), np.int8([3])], compute_with_fallback, fields={"scale": 1, "zero_point": 3}
        )


def test_a_negative_integer_exponent_is_an_input_error(compute_with_fallback):
    with pytest.raises(armnn_cli.InputError, match="negative"):
        run_one("POW", [np.int32([2]), np.int32([-1])], compute_with_fallback)


@pytest.mark.parametrize("op", ["SQRT", "RSQRT"])
def test_a_quantized_root_of_a_negative_value_is_an_input_error(op, compute):
    fields = {"scale": 1, "zero_point": 3}
    assert run_one(op, [np.int8([4])], compute, fields=fields) == 4
    with pytest.raises(armnn_cli.InputError, match="negative"):
        run_one(op, [np.int8([4, 2])], compute, fields=fields)


def test_special_floats_are_results_and_raise_no_warning(compute_with_fallback):
    model = ModelBuilder()
    x = model.input((4,))
    outputs = [model.op(op, [x]) for op in ("LOG", "EXP", "LOGISTIC", "RSQRT")] + [model.op("DIV", [x, x])]
    results = armnn_cli.load(model.build(*outputs), **compute_with_fallback).run(
        np.float32([0, -1e3, 1e4, 1])
    )
    expected = [
        [-np.inf, np.nan, np.log(1e4), 0],
        [1, 0, np.inf, np.e],
        [0.5, 0, 1, 1 / (1 + 1 / np.e)],
        [np.inf, np.nan, 0.01, 1],
        [np.nan, 1, 1, 1],
    ]
    assert_same(results, list(np.float32(expected)))


def test_quantizing_saturates_whatever_the_size(compute_with_fallback):
    values = np.float32([1e30, -1e30, np.inf, -np.inf])
    output = run_one("QUANTIZE", [values], compute_with_fallback, output=tensor(dtype="int8", scale=1e-9))
    assert output.tolist() == [127, -128, 127, -128]


def test_a_large_mean_keeps_its_digits():
    values = np.full((1, 1024, 1024, 2), 0.1, np.float32)
    assert_same([run_one("MEAN", [values], {"compute": ["CpuRef"]}, [[1, 2]])], [values[:, 0, 0]], 1e-6)


def test_an_empty_batch_goes_through(compute_with_fallback):
    model, weights = ModelBuilder(), np.ones((4, 3, 3, 4), np.float32)
    x = model.input((0, 5, 5, 4))
    outputs = [
        model.op("CONV_2D", [x, weights, None]),
        model.op("DEPTHWISE_CONV_2D", [x, weights[:1], None]),
        model.op("TRANSPOSE_CONV", [[0, 5, 5, 4], weights, x], tensor()),
        model.op("AVERAGE_POOL_2D", [x], filter_height=2, filter_width=2),
        model.op("FULLY_CONNECTED", [x, weights[:, 0, 0], None], keep_num_dims=True),
        model.op("RESIZE_BILINEAR", [x, [5, 5]]),
        model.op("SOFTMAX", [x], beta=1.0),
    ]
    results = armnn_cli.load(model.build(*outputs), **compute_with_fallback).run(np.ones(x.shape, np.float32))
    assert {result.shape for result in results} == {x.shape}


def test_local_response_normalization_takes_the_whole_window(compute_with_fallback):
    values = np.float32([1, 2, 3, 4]).reshape(1, 1, 1, 4)
    options = {"radius": 1, "bias": 1.0, "alpha": 1.0, "beta": 1.0}
    output = run_one("LOCAL_RESPONSE_NORMALIZATION", [values], compute_with_fallback, **options)
    assert_same([output], [values / np.float32([6, 15, 30, 26])])


@pytest.mark.parametrize(("op", "expected"), [("MaxPool3D", [3, 4, 7, 8]), ("AveragePool3D", [2, 3, 6, 7])])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_3d_pools_leave_the_padding_out(op, expected, dtype, compute_with_fallback):
    values = np.arange(1, 9).reshape(1, 2, 2, 1, 2).astype(dtype)
    options = {
        "ksize": [1, 1, 2, 3, 1],
        "strides": [1, 1, 2, 1, 1],
        "padding": "SAME",
        "data_format": "NDHWC",
    }
    output = run_one(op, [values], compute_with_fallback, fields={"scale": 1.0}, **options)
    assert output.ravel().tolist() == expected


@pytest.mark.parametrize(("padding", "code", "size"), [("SAME", 1, 10), ("VALID", 2, 12)])
def test_mediapipe_transposed_convolution_is_the_builtin_one(padding, code, size, compute_with_fallback):
    rng, model = np.random.default_rng(0), ModelBuilder()
    values, weights, bias = (
        random_array(rng, shape, "float32") for shape in [(1, 5, 5, 3), (2, 4, 4, 3), (2,)]
    )
    inputs = [[1, size, size, 2], weights, model.input(values.shape), bias]
    builtin = model.build(
        model.op("TRANSPOSE_CONV", inputs, tensor(), padding=padding, stride_h=2, stride_w=2)
    )
    raw = struct.pack("<3i", code, 2, 2)
    output = run_one("Convolution2DTransposeBias", [values], compute_with_fallback, [weights, bias], raw=raw)
    assert_same([output], litert(builtin, values))


def test_a_convolution_larger_than_one_band_of_rows():
    rng, model = np.random.default_rng(0), ModelBuilder()
    inputs = [
        model.input((2, 101, 90, 16)),
        random_array(rng, (4, 3, 3, 8), "float32"),
        np.zeros(4, np.float32),
    ]
    assert_matches_litert(model.build(model.op("CONV_2D", inputs, dilation_h_factor=2)), compute=["CpuRef"])


def test_weights_with_scales_along_the_summed_axis_are_refused():
    weights = constant(np.ones((2, 3)), "int8", scale=[0.1, 0.2, 0.3], axis=1)
    with pytest.raises(armnn_cli.ArmnnError, match="axis"):
        run_one("FULLY_CONNECTED", [np.ones((1, 3), np.float32)], {"compute": ["CpuRef"]}, [weights])
