"""Convolutions and matrix products with dynamic-range, int4, 16-bit and run-time weights."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import armnn_cli
from tests.model_builder import ModelBuilder, constant, sparse_constant, tensor
from tests.oracle import Oracle, assert_matches_litert, assert_same, random_array

ONE_ROUNDING_STEP = 2e-3
"""Far below the error of quantizing an input in the wrong way, but enough for a few that round otherwise."""


def integer_weights(rng, shape, dtype, axis=None):
    """With a scale for each slice along `axis`, or one in all."""
    top = 7 if dtype == "int4" else np.iinfo(dtype).max
    scales = rng.uniform(0.2, 1, 1 if axis is None else shape[axis]) / top
    return constant(rng.integers(-top, top, shape, endpoint=True), dtype, scale=scales, axis=axis or 0)


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_dynamic_range_layers(dtype, compute_with_fallback):
    rng, model = np.random.default_rng(0), ModelBuilder()
    x, bias = model.input((2, 9, 9, 8)), random_array(rng, (16,), "float32")
    outputs = [
        model.op("CONV_2D", [x, integer_weights(rng, (16, 3, 3, 8), dtype), bias]),
        model.op("CONV_2D", [x, integer_weights(rng, (16, 3, 3, 8), dtype, 0), bias], stride_h=2),
        model.op("CONV_2D", [x, integer_weights(rng, (16, 1, 3, 4), dtype, 0), bias]),
        *(
            model.op("FULLY_CONNECTED", [x, weights, bias], asymmetric_quantize_inputs=asymmetric)
            for weights in (integer_weights(rng, (16, 8), dtype), integer_weights(rng, (16, 72), dtype, 0))
            for asymmetric in (False, True)
        ),
    ]
    if dtype == "int8":
        outputs += [
            model.op("DEPTHWISE_CONV_2D", [x, integer_weights(rng, (1, 3, 3, 16), dtype, 3), bias]),
            model.op(
                "TRANSPOSE_CONV",
                [[2, 9, 9, 16], integer_weights(rng, (16, 3, 3, 8), dtype, 0), x, bias],
                tensor(),
            ),
        ]
    skewed = random_array(rng, x.shape, "float32") + np.float32([1, -3]).reshape(2, 1, 1, 1)
    runs = [skewed], [np.zeros_like(skewed)]
    assert_matches_litert(model.build(*outputs), *runs, tolerance=ONE_ROUNDING_STEP, **compute_with_fallback)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_batch_matmul_is_near_the_float_product(asymmetric, compute_with_fallback):
    """LiteRT's is far from it when the weights are broadcast."""
    rng, model = np.random.default_rng(0), ModelBuilder()
    values, weights = random_array(rng, (2, 3, 9, 8), "float32"), integer_weights(rng, (8, 5), "int8", 1)
    product = model.op(
        "BATCH_MATMUL", [model.input(values.shape), weights], asymmetric_quantize_inputs=asymmetric
    )
    outputs = armnn_cli.load(model.build(product), **compute_with_fallback).run(values)
    assert_same(outputs, [values @ np.float32(weights.data * weights.scale)], 1e-2)


def dynamic_range_model(asymmetric):
    rng, model = np.random.default_rng(0), ModelBuilder()
    x, bias = model.input((2, 5, 5, 8)), random_array(rng, (16,), "float32")
    dense = [x, integer_weights(rng, (16, 8), "int8", 0), bias]
    # LiteRT rounds a convolution's input symmetrically if all its filters have the same scale.
    scales = [0.01] * 15 + [0.0100001 if asymmetric else 0.01]
    filters = constant(rng.integers(-127, 128, (16, 3, 3, 8)), "int8", scale=scales)
    data = model.build(
        model.op("FULLY_CONNECTED", dense, keep_num_dims=True, asymmetric_quantize_inputs=asymmetric),
        model.op("CONV_2D", [x, filters, bias]),
    )
    return data, random_array(rng, x.shape, "float32") + 2


def test_asymmetric_rounding_on_request_is_that_of_xnnpack(compute):
    data, values = dynamic_range_model(asymmetric=False)
    outputs = armnn_cli.load(data, dynamic_range="asymmetric", **compute).run(values)
    assert_same(outputs[:1], Oracle(data, OpResolverType.AUTO).run(values)[:1], 1e-4)
    assert_same(
        outputs, Oracle(dynamic_range_model(asymmetric=True)[0], OpResolverType.AUTO).run(values), 1e-4
    )
    for output, as_the_file_says in zip(outputs, Oracle(data).run(values), strict=True):
        assert np.abs(output - as_the_file_says).max() > 1e-2


def test_symmetric_rounding_on_request(compute):
    data, values = dynamic_range_model(asymmetric=True)
    outputs = armnn_cli.load(data, dynamic_range="symmetric", **compute).run(values)
    assert_same(outputs, Oracle(dynamic_range_model(asymmetric=False)[0]).run(values), 1e-4)


def test_blockwise_int4_weights(compute_with_fallback):
    """Only LiteRT's optimized kernel takes them."""
    rng, model = np.random.default_rng(0), ModelBuilder()
    weights = constant(
        rng.integers(-8, 8, (16, 96)), "int4", scale=rng.uniform(0.01, 0.1, (16, 3)), block_size=32
    )
    x = model.input((4, 96))
    data = model.build(model.op("FULLY_CONNECTED", [x, weights, random_array(rng, (16,), "float32")]))
    values = random_array(rng, x.shape, "float32")
    expected = Oracle(data, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES).run(values)
    assert_same(armnn_cli.load(data, **compute_with_fallback).run(values), expected, ONE_ROUNDING_STEP)


def test_integer_layers_with_int4_and_int16_weights(compute_with_fallback):
    rng, model = np.random.default_rng(0), ModelBuilder()
    x, short = (
        model.input((1, 6, 6, 8), "int8", scale=0.02, zero_point=9),
        model.input((9, 8), "int16", scale=1e-4),
    )
    bias = constant(rng.integers(-99, 99, 8), "int32", scale=np.full(8, 0.002))
    outputs = [
        model.op(op, [x, integer_weights(rng, shape, "int4", axis), bias], tensor(dtype="int8", scale=0.1))
        for op, shape, axis in [
            ("CONV_2D", (8, 3, 3, 8), 0),
            ("DEPTHWISE_CONV_2D", (1, 3, 3, 8), 3),
            ("FULLY_CONNECTED", (8, 8), 0),
        ]
    ]
    outputs.append(model.op("FULLY_CONNECTED", [short, integer_weights(rng, (8, 8), "int16", 0), None]))
    outputs.append(model.op("BATCH_MATMUL", [short, integer_weights(rng, (8, 8), "int8")]))
    assert_matches_litert(model.build(*outputs), **compute_with_fallback)


def test_sparse_int8_weights_round_twice(compute_with_fallback):
    rng, model = np.random.default_rng(0), ModelBuilder()
    values = rng.integers(-2, 3, (8, 64), np.int8) * (rng.random((8, 4)) < 0.5).repeat(16, 1)
    weights = sparse_constant(values, block=(1, 16), scale=0.07)
    # LiteRT's kernel wants blocks along the columns only.
    del weights.sparsity.dimMetadata[2]
    weights.sparsity.traversalOrder, weights.sparsity.blockMap = [0, 1, 2], [1]
    inputs = [model.input((40, 64), "int8", scale=1.0), weights, constant([3] * 8, scale=0.07)]
    assert_matches_litert(model.build(model.op("FULLY_CONNECTED", inputs)), **compute_with_fallback)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_weights_that_change_from_run_to_run(dtype, compute_with_fallback):
    model, scaled = ModelBuilder(), {"scale": 0.01} if dtype == "int8" else {}
    x = model.input((1, 6, 6, 4), dtype, **scaled)
    bias = model.input((4,), "int32", scale=1e-4) if scaled else model.input((4,))
    shapes = {"CONV_2D": (4, 3, 3, 4), "DEPTHWISE_CONV_2D": (1, 3, 3, 4), "FULLY_CONNECTED": (4, 4)}
    outputs = [model.op(op, [x, model.input(shape, dtype, **scaled), bias]) for op, shape in shapes.items()]
    data, rng = model.build(*outputs), np.random.default_rng(0)
    assert_matches_litert(data, *(Oracle(data).random_inputs(rng) for _ in range(2)), **compute_with_fallback)


def small_network(dtype):
    rng, model = np.random.default_rng(0), ModelBuilder()

    def values(*shape):
        return constant(rng.integers(-8, 8, shape) / 16, dtype)

    x = model.op("CAST", [model.input((1, 8, 8, 4))], tensor(dtype=dtype))
    x = model.op("CONV_2D", [x, values(8, 3, 3, 4), values(8)], fused_activation_function="RELU6")
    x = model.op("MAX_POOL_2D", [model.op("TANH", [x])], filter_height=2, filter_width=2)
    x = model.op("MEAN", [model.op("MUL", [x, values(8)]), [1, 2]])
    x = model.op("SOFTMAX", [model.op("FULLY_CONNECTED", [x, values(5, 8), None])], beta=1.0)
    return model.build(model.op("CAST", [x], tensor()))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_follow_float32(dtype, compute_with_fallback):
    values = random_array(np.random.default_rng(1), (1, 8, 8, 4), "float32")
    outputs = armnn_cli.load(small_network(dtype), **compute_with_fallback).run(values)
    assert_same(outputs, Oracle(small_network("float32")).run(values), 1e-2)
