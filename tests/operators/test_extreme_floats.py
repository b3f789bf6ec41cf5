"""Overflow stops where LiteRT's does, and an extreme value changes only the outputs that read it."""

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import Oracle, litert, random_array

GREATEST = np.finfo(np.float32).max
EXTREMES = np.float32([np.inf, -np.inf, 3e38, -3e38, 1, 0.25, np.nan, 2] * 4).reshape(1, 4, 8, 1)


def twos(*shape):
    return np.full(shape, 2, np.float32)


@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_layers_with_an_activation_stop_at_the_greatest_float(activation, compute):
    model, options = ModelBuilder(), {"fused_activation_function": activation}
    x = model.input(EXTREMES.shape)
    window = {"filter_width": 1, "filter_height": 1, **options}
    volume, shape = model.op("RESHAPE", [x, [1, 1, 4, 8, 1]]), [1, 1, 4, 8, 1]
    data = model.build(
        *(model.op(op, [x, x], **options) for op in ("ADD", "MUL")),
        model.op("SUB", [x, 3e38], **options),
        model.op("DIV", [x, 0.0], **options),
        model.op("CONV_2D", [x, twos(3, 1, 1, 1), twos(3)], **options),
        model.op("DEPTHWISE_CONV_2D", [x, twos(1, 1, 1, 1), twos(1)], depth_multiplier=1, **options),
        model.op("FULLY_CONNECTED", [x, twos(3, 1), None], **options),
        model.op("TRANSPOSE_CONV", [x.shape, twos(1, 1, 1, 1), x, twos(1)], tensor(), **options),
        model.op("CONV_3D", [volume, twos(1, 1, 1, 1, 1), twos(1)], **options),
        model.op("CONV_3D_TRANSPOSE", [shape, twos(1, 1, 1, 1, 1), volume, twos(1)], tensor(), **options),
        *(model.op(op, [x], **window) for op in ("AVERAGE_POOL_2D", "L2_POOL_2D")),
        model.op("ADD_N", [x, x]),
    )
    for got, want in zip(armnn_cli.load(data, **compute).run(EXTREMES), litert(data, EXTREMES), strict=True):
        assert np.nanmax(got) == GREATEST
        np.testing.assert_allclose(got, want, rtol=1e-5)


def test_halves_stop_at_their_own_greatest(compute):
    model, values = ModelBuilder(), np.float16([6e4, -6e4, np.inf, 3])
    x = model.input(values.shape, "float16")
    data = model.build(*(model.op(op, [x, x]) for op in ("ADD", "MUL")))
    np.testing.assert_equal(armnn_cli.load(data, **compute).run(values), litert(data, values))


def test_extremes_start_from_the_greatest_float(compute):
    model, values = ModelBuilder(), np.float32([np.inf, -np.inf, 1]).repeat(4).reshape(3, 2, 2, 1)
    x = model.input(values.shape)
    data = model.build(
        *(model.op(op, [x, [1, 2]]) for op in ("REDUCE_MAX", "REDUCE_MIN")),
        model.op("MAX_POOL_2D", [x], filter_width=2, filter_height=1, padding="VALID"),
    )
    np.testing.assert_equal(armnn_cli.load(data, **compute).run(values), litert(data, values))


def test_a_spelled_out_softplus_is_finite(compute):
    model = ModelBuilder()
    y = model.op("LOG", [model.op("ADD", [model.op("EXP", [model.input((3,))]), 1.0])])
    (got,) = armnn_cli.load(model.build(y), **compute).run(np.float32([95, 0, 50]))
    np.testing.assert_allclose(got, [np.log(GREATEST), np.log(2), 50], rtol=1e-5)


def test_stablehlo_overflows(compute):
    model = ModelBuilder()
    x = model.input((2,))
    (got,) = armnn_cli.load(model.build(model.op("STABLEHLO_ADD", [x, x])), **compute).run(
        np.float32([3e38, 1])
    )
    assert got.tolist() == [np.inf, 2]


def convolution(model, x, rng, filters, taps, **options):
    weights = random_array(rng, (filters, taps, taps, x.shape[3]), "float32")
    return model.op("CONV_2D", [x, weights, random_array(rng, (filters,), "float32")], **options)


def transposed(model, x, rng, filters, taps, stride, padding="SAME"):
    extra = max(taps - stride, 0) if padding == "VALID" else 0
    shape = [x.shape[0], *(size * stride + extra for size in x.shape[1:3]), filters]
    weights, bias = (
        random_array(rng, each, "float32") for each in [(filters, taps, taps, x.shape[3]), (filters,)]
    )
    options = {"stride_h": stride, "stride_w": stride, "padding": padding}
    return model.op("TRANSPOSE_CONV", [shape, weights, x, bias], tensor(), **options)


def assert_extremes_stay_within_reach(data, shape, options):
    session, oracle, rng = armnn_cli.load(data, **options), Oracle(data), np.random.default_rng(1)
    for extreme, noise in [(np.nan, 1), (np.inf, 1), (-1e9, 1), (1e5, 1), (1, 1e-9), (1e9, 0)]:
        x = random_array(rng, shape, "float32") * np.float32(noise)
        x[0, 5, 4, 1] = x[-1, -1, -1, 0] = extreme
        for got, want in zip(session.run(x), oracle.run(x), strict=True):
            np.testing.assert_allclose(got, want, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("fast_math", [False, True])
def test_an_extreme_value_stays_within_a_convolutions_reach(fast_math, compute):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    x = model.input((2, 18, 15, 32))
    data = model.build(convolution(model, x, rng, 40, 3), convolution(model, x, rng, 16, 3, padding="VALID"))
    assert_extremes_stay_within_reach(data, x.shape, compute | {"fast_math": fast_math})


@pytest.mark.parametrize("filters", [3, 9])
def test_an_extreme_value_stays_within_a_transposed_convolutions_reach(filters, compute):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    x = model.input((1, 7, 6, 14))
    kinds = [(3, 2), (4, 2), (3, 2, "VALID"), (1, 2), (7, 5)]
    data = model.build(*(transposed(model, x, rng, filters, *kind) for kind in kinds))
    assert_extremes_stay_within_reach(data, x.shape, compute)
