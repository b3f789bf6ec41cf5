"""Kinds of fault that users of other TFLite runners report, each on every backend."""

from itertools import product

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, constant, pack, tensor
from tests.oracle import Oracle, assert_matches_litert, assert_same, random_array


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def convolve(model, rng, x, channels=4):
    weights, bias = (random_array(rng, shape, "float32") for shape in [(4, 3, 3, channels), (4,)])
    return model.op("CONV_2D", [x, weights, bias])


def test_backends_round_alike_through_a_spelled_out_prelu(compute):
    def stored(scale, zero_point):
        return tensor(None, "uint8", scale=scale, zero_point=zero_point)

    model = ModelBuilder()
    x = model.input((1, 16, 16, 1), "uint8", scale=1 / 128, zero_point=128)
    weights = constant(np.uint8([3, 77, 190, 255]).reshape(4, 1, 1, 1), scale=1 / 64, zero_point=120)
    bias = constant([64, -300, 5, 1000], scale=1 / 128 / 64)
    sums = model.op("CONV_2D", [x, weights, bias], stored(1 / 64, 125))
    # LiteRT negates only floats.
    negated = model.op("NEG", [model.op("DEQUANTIZE", [sums], tensor())])
    below = model.op("RELU", [model.op("QUANTIZE", [negated], stored(1 / 64, 130))], stored(1 / 128, 0))
    slopes = constant(np.uint8([0, 64, 128, 201]), scale=1 / 512, zero_point=255)
    leak = model.op("MUL", [below, slopes], stored(1 / 256, 255))
    y = model.op("ADD", [model.op("RELU", [sums], stored(1 / 128, 0)), leak], stored(0.0123, 81))
    assert_matches_litert(model.build(y), [np.arange(256, dtype=np.uint8).reshape(x.shape)], **compute)


def test_a_resized_mask_is_not_a_pixel_off(compute):
    model = ModelBuilder()
    ramps = [
        np.arange(0, 9 * 14, 14).reshape(1, 3, 3, 1).astype(dtype) for dtype in ("float32", "uint8", "int8")
    ]
    for ramp in ramps:
        x = model.input(ramp.shape, ramp.dtype, scale=None if ramp.dtype.kind == "f" else 1.0)
        for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            model.output(model.op("RESIZE_BILINEAR", [x, [7, 7]], **mode))
    assert_matches_litert(model.build(), ramps, **compute)


@pytest.mark.parametrize(("regular", "classes_per_box"), [(True, 1), (False, 1), (False, 2)])
def test_detections_with_overlapping_anchors_and_tied_scores(compute_with_fallback, regular, classes_per_box):
    anchors = np.float32([[0.5, x, 1, 1] for x in (0.5, 0.6, 0.7, 1.2, 10.5, 10.6, 20, 30)])
    cats = [0.9, 0.9, 0.6, 0.6, 0.75, 0.75, 0.3, 0.05]
    dogs = [0.8, 0.75, 0.9, 0.3, 0.3, 0.6, 0.6, 0.08]
    scores = np.float32([np.zeros(8), cats, dogs]).T[None].copy()
    model, results = ModelBuilder(), [tensor() for _ in range(4)]
    options = {"max_detections": 4, "num_classes": 2, "nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    options |= {"use_regular_nms": regular, "max_classes_per_detection": classes_per_box}
    operands = [model.input((1, 8, 4)), model.input(scores.shape), anchors]
    model.op("TFLite_Detection_PostProcess", operands, results, **options)
    inputs = [np.full((1, 8, 4), 0.25, np.float32), scores]
    assert_matches_litert(model.build(*results), inputs, **compute_with_fallback)


def test_old_and_high_operator_codes_are_not_read_as_add(compute):
    model = ModelBuilder()
    tables = model.tables(model.op("GELU", [model.op("MUL", [model.input((5,)), 3.0])]))
    old, high = tables.operatorCodes
    old.builtinCode = 0
    assert high.builtinCode > 127
    assert_matches_litert(pack(tables), **compute)


def test_reshape_finds_its_shape_in_the_options_or_the_input(compute):
    model = ModelBuilder()
    x = model.op("NEG", [model.input((2, 3, 4))])
    in_options = model.op("RESHAPE", [x], new_shape=[-1, 6])
    in_input = model.op("RESHAPE", [x, [3, -1]])
    in_both = model.op("RESHAPE", [x, [12, 2]], new_shape=[2, 12])
    assert_matches_litert(model.build(in_options, in_input, in_both), **compute)


@pytest.mark.parametrize("stored_shape", [None, (1, 1, 1, 1)])
def test_stored_shapes_are_not_trusted(compute, rng, stored_shape):
    model = ModelBuilder()
    middle = convolve(model, rng, model.input((1, 6, 6, 4)))
    middle.shape = stored_shape
    assert_matches_litert(model.build(convolve(model, rng, middle)), **compute)


def test_shape_arithmetic_on_free_sizes_stays_on_the_backend(compute, rng):
    model = ModelBuilder()
    x = model.input((1, 1, 8), signature=(-1, -1, 8))
    shape = model.op("SHAPE", [x], tensor(dtype="int32"), out_type="INT32")
    batch, steps = (model.op("STRIDED_SLICE", [shape, [i], [i + 1], [1]], shrink_axis_mask=1) for i in (0, 1))
    heads = model.op("RESHAPE", [x, model.op("PACK", [batch, steps, 2, 4], values_count=4)])
    runs = [[random_array(rng, sizes, "float32")] for sizes in [(2, 3, 8), (1, 7, 8)]]
    assert_matches_litert(model.build(model.op("SOFTMAX", [heads], beta=1.0)), *runs, **compute)


def test_a_loop_and_a_branch(compute):
    model = ModelBuilder()
    condition, body, then, otherwise = (model.subgraph() for _ in range(4))
    count, _ = condition.input((1,), "int32"), condition.input((3,))
    condition.output(condition.op("GREATER", [count, [0]], tensor(dtype="bool")))
    count, value = body.input((1,), "int32"), body.input((3,))
    body.output(body.op("SUB", [count, [1]]), body.op("MUL", [value, value]))
    then.output(then.op("NEG", [then.input((3,))]))
    otherwise.output(otherwise.op("TANH", [otherwise.input((3,))]))

    state, looped = [model.input((1,), "int32"), model.input((3,))], [tensor((1,), "int32"), tensor((3,))]
    model.op("WHILE", state, looped, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    branches = {"then_subgraph_index": then.index, "else_subgraph_index": otherwise.index}
    y = model.op("IF", [model.input((1,), "bool"), looped[1]], tensor((3,)), **branches)
    runs = [
        [np.int32([n]), np.float32([0.5, -1, 1.1]), np.array([flag])] for n, flag in [(3, True), (0, False)]
    ]
    assert_matches_litert(model.build(y), *runs, **compute)


def test_two_signatures(compute):
    model, x = ModelBuilder(), np.float32([1, -2])
    for name, graph in {"NEG": model, "EXP": model.subgraph()}.items():
        graph.output(graph.op(name, [graph.input((2,), name="x")], tensor(name="y")))
        model.signature(name, graph)
    data = model.build()
    oracle = Oracle(data)
    for name in ("NEG", "EXP"):
        expected = oracle.interpreter.get_signature_runner(name)(x=x)["y"]
        assert_same(armnn_cli.load(data, signature=name, **compute).run(x), [expected])


def test_float_inputs_with_int8_weights(compute, rng):
    def weights(*shape):
        return constant(rng.integers(-127, 128, shape), "int8", scale=rng.uniform(0.01, 0.02, shape[0]))

    model = ModelBuilder()
    x, bias = model.input((1, 6, 6, 8)), random_array(rng, (5,), "float32")
    convolved = model.op("CONV_2D", [x, weights(5, 3, 3, 8), bias])
    assert_matches_litert(
        model.build(convolved, model.op("FULLY_CONNECTED", [x, weights(5, 288), bias])), **compute
    )


def test_very_different_channel_scales(compute, rng):
    model, scales = ModelBuilder(), np.float32([1e-7, 1e-4, 3e-3, 0.02, 1.5])
    pixels = model.input((1, 7, 7, 3), "uint8", scale=1 / 255)
    x = model.op("QUANTIZE", [pixels], tensor(None, "int8", scale=1 / 255, zero_point=-128))
    weights = constant(rng.integers(-127, 128, (5, 3, 3, 3)), "int8", scale=scales)
    bias = constant(rng.integers(-9000, 9000, 5), "int32", scale=scales / 255)
    y = model.op("CONV_2D", [x, weights, bias], tensor(None, "int8", scale=0.02, zero_point=3))
    assert_matches_litert(model.build(y), **compute)


def test_float16_weights_stay_on_the_backend(compute, rng):
    model = ModelBuilder()
    weights, bias = (
        model.op("DEQUANTIZE", [random_array(rng, shape, "float16")], tensor())
        for shape in [(1, 3, 3, 8), (8,)]
    )
    y = model.op("DEPTHWISE_CONV_2D", [model.input((1, 6, 6, 8)), weights, bias], depth_multiplier=1)
    session = assert_matches_litert(model.build(y), **compute)
    assert [layer.op for layer in session.plan().graph.layers] == ["DEPTHWISE_CONV_2D"]


def test_a_thousand_inputs_through_one_session(compute, rng):
    model = ModelBuilder()
    x = model.input((1, 5, 5, 4))
    data = model.build(model.op("MEAN", [model.op("ADD", [convolve(model, rng, x), x]), [1, 2]]))
    session, oracle = armnn_cli.load(data, **compute), Oracle(data)
    runs = [oracle.random_inputs(rng) for _ in range(1000)]
    # All run before any is checked, so that a later run would show in an earlier result.
    results = [session.run(*inputs) for inputs in runs]
    np.testing.assert_allclose(results, [oracle.run(*inputs) for inputs in runs], atol=1e-5)


def test_sums_do_not_overflow_in_half_precision(compute):
    model = ModelBuilder()
    x = model.input((1, 112, 112, 4))
    data = model.build(*(model.op(op, [x, [1, 2]]) for op in ("SUM", "MEAN")))
    assert_matches_litert(data, [np.full(x.shape, 6, np.float32)], fp16=True, **compute)


def test_broadcasting_in_both_directions(compute):
    model = ModelBuilder()
    column = model.input((1, 10, 1))
    for other, op in product([model.input((1, 10, 3)), model.input((3,))], ["MUL", "SUB"]):
        model.output(model.op(op, [column, other]), model.op(op, [other, column]))
    assert_matches_litert(model.build(), **compute)


@pytest.mark.parametrize("shown", [(), ("centered",), ("mean", "variance")], ids=str)
def test_a_spelled_out_layer_norm_keeps_the_tensors_that_are_asked_for(compute, shown):
    model = ModelBuilder()
    x = model.input((2, 5, 24))
    mean = model.op("MEAN", [x, [-1]], keep_dims=True)
    centered = model.op("SUB", [x, mean])
    variance = model.op("MEAN", [model.op("SQUARE", [centered]), [-1]], keep_dims=True)
    y = model.op("MUL", [centered, model.op("RSQRT", [model.op("ADD", [variance, 1e-5])])])
    middles = {"mean": mean, "centered": centered, "variance": variance}
    assert_matches_litert(model.build(y, *(middles[name] for name in shown)), **compute)


def test_only_the_layer_that_is_refused_falls_back(compute_with_fallback, rng):
    model = ModelBuilder()
    before = convolve(model, rng, model.input((1, 6, 6, 4)))
    doubles = model.op("CAST", [before], tensor(dtype="float64"))
    angles = model.op("ATAN2", [doubles, doubles])
    data = model.build(convolve(model, rng, model.op("CAST", [angles], tensor())))
    placements = assert_matches_litert(data, **compute_with_fallback).plan().placements
    first = compute_with_fallback["compute"][0]
    assert [place.backend for layer, place in placements.items() if layer.op == "CONV_2D"] == [first] * 2
    (fallen,) = (place for layer, place in placements.items() if layer.op == "ATAN2")
    assert fallen.backend == "CpuRef"
    assert first == "CpuRef" or fallen.refusals[first]
