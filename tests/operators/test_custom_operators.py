"""Custom operators that LiteRT's reference kernels lack, and StableHLO's general operators."""

import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import armnn_cli
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import Oracle, assert_matches_litert, assert_same, random_array

SAME, VALID = 1, 2
REFERENCE = {"compute": ["CpuRef"]}


def noise(*shape):
    return random_array(np.random.default_rng(len(shape)), shape, "float32")


def run(op, arrays, outputs=None, **options):
    """One operator on CpuRef, with each array as an input."""
    model = ModelBuilder()
    results = model.op(op, [model.input(array.shape, array.dtype) for array in arrays], outputs, **options)
    return armnn_cli.load(model.build(results), **REFERENCE).run(*arrays)[0]


def assert_matches_xnnpack(model, inputs, **load_options):
    expected = Oracle(model, OpResolverType.AUTO).run(*inputs)
    assert_same(armnn_cli.load(model, **load_options).run(*inputs), expected)


@pytest.mark.parametrize(("padding", "taps", "side"), [(SAME, 2, 10), (SAME, 4, 10), (VALID, 3, 11)])
def test_transposed_convolution_with_bias(compute, padding, taps, side):
    model = ModelBuilder()
    operands = [model.input((1, 5, 5, 3)), noise(4, taps, taps, 3), noise(4)]
    options = struct.pack("<3i", padding, 2, 2)
    y = model.op("Convolution2DTransposeBias", operands, tensor((1, side, side, 4)), raw=options)
    assert_matches_xnnpack(model.build(y), [noise(1, 5, 5, 3)], **compute)


def test_unpooling_puts_each_maximum_back_where_it_was(compute_with_fallback):
    model = ModelBuilder()
    options = struct.pack("<10i", VALID, 2, 2, 2, 2, *[0] * 5)
    pooled = [tensor((1, 3, 4, 5)), tensor((1, 3, 4, 5))]
    model.op("MaxPoolingWithArgmax2D", [model.input((1, 6, 8, 5))], pooled, raw=options)
    restored = model.op("MaxUnpooling2D", pooled, tensor((1, 6, 8, 5)), raw=options)
    assert_matches_xnnpack(model.build(pooled[0], restored), [noise(1, 6, 8, 5)], **compute_with_fallback)


@pytest.mark.parametrize(("op", "reduce"), [("MaxPool3D", np.max), ("AveragePool3D", np.mean)])
def test_pools_in_three_dimensions(compute, op, reduce):
    model, x, window = ModelBuilder(), noise(2, 4, 6, 2, 3), [1, 2, 3, 2, 1]
    y = model.op(
        op, [model.input(x.shape)], ksize=window, strides=window, padding="VALID", data_format="NDHWC"
    )
    expected = reduce(x.reshape(2, 2, 2, 2, 3, 1, 2, 3), (2, 4, 6))
    assert_same(armnn_cli.load(model.build(y), **compute).run(x), [expected])


def test_the_crop_around_landmarks_follows_their_slant():
    diamond = np.float32([[[0, 0, 9], [2, 2, 9], [0, 4, 9], [-2, 2, 9]]])
    options = {"left_rotation_idx": 0, "right_rotation_idx": 1, "subset_idxs": [0, 1, 2, 3]}
    options |= {"output_height": 8, "output_width": 16, "scale_x": 1.0, "scale_y": 1.0}
    matrix = run("Landmarks2TransformMatrix", [diamond], target_rotation_radians=0.0, **options)
    corners = np.float32([[[0, 0, 9], [16, 0, 9], [16, 8, 9], [0, 8, 9]]])
    np.testing.assert_allclose(run("TransformLandmarks", [corners, matrix]), diamond, atol=1e-5)


def test_a_transformed_picture_is_interpolated_and_zero_outside():
    ramp = np.arange(12, dtype=np.float32).reshape(1, 3, 4, 1)
    shift = np.eye(4, dtype=np.float32)[None]
    shift[0, :2, 3] = 1.5, 1
    result = run("TransformTensorBilinear", [ramp, shift], output_height=2, output_width=3)
    np.testing.assert_allclose(result[0, ..., 0], [[5.5, 6.5, 0], [9.5, 10.5, 0]])


def test_resampling_fades_to_zero_beyond_the_edge():
    ramp = np.arange(1, 7, dtype=np.float32).reshape(1, 2, 3, 1)
    points = np.float32([[[[0.5, 0.5], [2, 1], [2.5, 1], [-0.75, 0], [7, 0], [np.nan, 0]]]])
    np.testing.assert_allclose(run("Resampler", [ramp, points]).ravel(), [3, 6, 3, 0.25, 0, 0])


@pytest.mark.parametrize("window", [128, 200])
def test_audio_features(window):
    model = ModelBuilder()
    samples, framing = model.input((900, 2)), {"window_size": window, "stride": 80}
    magnitudes = model.op("AudioSpectrogram", [samples], magnitude_squared=False, **framing)
    powers = model.op("AudioSpectrogram", [samples], magnitude_squared=True, **framing)
    limits = {"lower_frequency_limit": 60, "upper_frequency_limit": 3800}
    features = model.op(
        "Mfcc", [powers, 16000], filterbank_channel_count=20, dct_coefficient_count=10, **limits
    )
    assert_matches_litert(model.build(magnitudes, features), **REFERENCE)


def combining_body(model, op):
    body = model.subgraph()
    old, new = body.input(()), body.input(())
    body.output(body.op(op, [old, new]) if op else new)
    return body.index


def test_stablehlo_elementwise_operators(compute):
    model = ModelBuilder()
    pair = [model.input((3, 4)), model.input((3, 4))]
    results = [model.op(f"STABLEHLO_{name}", pair) for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")]
    assert_matches_litert(model.build(*results), **compute)


def test_stablehlo_pad_spreads_and_crops():
    model = ModelBuilder()
    amounts = {"edge_padding_low": (2, -1), "edge_padding_high": (-1, 3), "interior_padding": (1, 2)}
    assert_matches_litert(
        model.build(model.op("STABLEHLO_PAD", [model.input((3, 4)), 7.0], **amounts)), **REFERENCE
    )


@pytest.mark.parametrize(("op", "initial"), [("STABLEHLO_ADD", 0.0), ("STABLEHLO_MAXIMUM", -9.0)])
def test_stablehlo_reduce_window(op, initial):
    model = ModelBuilder()
    y = model.op(
        "STABLEHLO_REDUCE_WINDOW",
        [model.input((2, 7, 6)), initial],
        window_dimensions=(1, 3, 2),
        window_strides=(1, 2, 1),
        base_dilations=(1, 1, 2),
        window_dilations=(1, 1, 2),
        padding=(0, 0, 2, 1, -1, 1),
        body_subgraph_index=combining_body(model, op),
    )
    assert_matches_litert(model.build(y), **REFERENCE)


STARTS = np.int32([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]])


@pytest.mark.parametrize("offset_dims", [(2, 3), (0, 2)])
def test_stablehlo_gather_moves_slices_inside(offset_dims):
    model = ModelBuilder()
    axes = {"offset_dims": offset_dims, "collapsed_slice_dims": (0,), "start_index_map": (1, 0)}
    y = model.op(
        "STABLEHLO_GATHER",
        [model.input((3, 4, 2)), STARTS],
        tensor((1, 1, 1, 1)),
        index_vector_dim=2,
        slice_sizes=(1, 2, 2),
        **axes,
    )
    assert_matches_litert(model.build(y), **REFERENCE)


@pytest.mark.parametrize("op", [None, "STABLEHLO_ADD", "STABLEHLO_MINIMUM"])
def test_stablehlo_scatter_drops_what_falls_outside(op):
    model = ModelBuilder()
    y = model.op(
        "STABLEHLO_SCATTER",
        [model.input((3, 4, 2)), STARTS, model.input((2, 3, 2, 2))],
        update_window_dims=(2, 3),
        inserted_window_dims=(0,),
        scatter_dims_to_operand_dims=(1, 0),
        index_vector_dim=2,
        update_computation_subgraph_index=combining_body(model, op),
    )
    assert_matches_litert(model.build(y), **REFERENCE)


def test_random_values_have_their_distributions_and_change_from_run_to_run():
    model = ModelBuilder()
    uniform = model.op("RANDOM_UNIFORM", [model.input((1,), "int32")], tensor(), seed=1)
    normal = model.op("RANDOM_STANDARD_NORMAL", [[9000]], tensor(), seed=2)
    classes = model.op("MULTINOMIAL", [np.log(np.float32([[1, 3, 6]])), 9000], tensor(dtype="int64"), seed=3)
    session = armnn_cli.load(model.build(uniform, normal, classes), **REFERENCE)
    first, second = (session.run(np.int32([9000])) for _ in range(2))
    measured = [first[0].mean(), first[1].mean(), first[1].std(), *np.bincount(first[2][0]) / 9000]
    np.testing.assert_allclose(measured, [0.5, 0, 1, 0.1, 0.3, 0.6], atol=0.04)
    assert not any(map(np.array_equal, first, second))


def test_hadamard_rotation(compute):
    model = ModelBuilder()
    for shape, size in [
        ((3, 5), 1),
        ((1, 3, 24), 8),
        ((2, 576), 64),
        ((2, 3, 256), 128),
        ((1, 1, 4096), 4096),
    ]:
        options = {"hadamard_size": size, "random_binary_vector": [1] * size}
        model.output(model.op("aeq.hadamard_rotation", [model.input(shape)], tensor(shape), **options))
    oracle = Oracle(model.build(), OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    inputs = oracle.random_inputs(np.random.default_rng(0))
    assert_same(armnn_cli.load(model.build(), **compute).run(*inputs), oracle.run(*inputs))


@pytest.mark.parametrize("size", [0, 3, 16])
def test_a_hadamard_size_must_fit(size):
    with pytest.raises(armnn_cli.ModelError, match="hadamard_size"):
        run("aeq.hadamard_rotation", [noise(2, 24)], hadamard_size=size)
