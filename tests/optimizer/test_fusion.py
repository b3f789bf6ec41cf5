import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, constant, tensor
from tests.optimizer.layers import INT8, convolution, floats
from tests.optimizer.verifier import ops_left, optimized
from tests.oracle import assert_matches_litert

both_types = pytest.mark.parametrize("kind", [{}, INT8], ids=["float32", "int8"])
SPATIAL = [[0, 0], [1, 2], [0, 1], [0, 0]]


def max_pool(model, x, op="MAX_POOL_2D"):
    return model.op(op, [x], filter_height=3, filter_width=3, stride_h=2, stride_w=2, padding="VALID")


def dilated(model, x, channels, pads, crops, **options):
    batches = model.op("SPACE_TO_BATCH_ND", [x, [2, 3], pads])
    return model.op("BATCH_TO_SPACE_ND", [convolution(model, batches, channels, **options), [2, 3], crops])


@both_types
@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("stride", [1, 2])
def test_padding_moves_into_a_convolution(kind, depthwise, stride):
    model = ModelBuilder()
    padded = model.op("PAD", [model.input((2, 7, 6, 4), **kind), SPATIAL])
    data = model.build(convolution(model, padded, 4, depthwise=depthwise, stride_h=stride, stride_w=stride))
    assert len(ops_left(data)) == 1
    assert optimized(data).layers[0].operators == (1, 0)


def test_padding_adds_to_a_convolutions_own():
    model = ModelBuilder()
    padded = model.op("PAD", [model.input((1, 7, 6, 4)), [[0, 0], [1, 0], [1, 1], [0, 0]]])
    assert ops_left(model.build(convolution(model, padded, 4, padding="SAME", stride_w=2))) == ["CONV_2D"]


def test_padding_of_channels_or_with_another_value_stays():
    model = ModelBuilder()
    x = model.input((1, 7, 6, 4))
    wider = model.op("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 1]]])
    ones = model.op("PADV2", [x, SPATIAL, 1.0])
    data = model.build(convolution(model, wider, 5), convolution(model, ones, 4))
    assert ops_left(data) == ["PAD", "PADV2", "CONV_2D", "CONV_2D"]


@both_types
def test_zeros_move_into_a_max_pool_only_after_a_relu(kind):
    model = ModelBuilder()
    x = model.input((1, 9, 9, 2), **kind)
    pools = [max_pool(model, model.op("PAD", [source, SPATIAL])) for source in (x, model.op("RELU", [x]))]
    assert ops_left(model.build(*pools)) == ["RELU", "PAD", "MAX_POOL_2D", "MAX_POOL_2D"]


def test_minus_infinity_moves_into_a_max_pool_and_nothing_into_an_average():
    model = ModelBuilder()
    x = model.input((1, 9, 9, 2))
    largest = max_pool(model, model.op("PADV2", [x, SPATIAL, -np.inf]))
    average = max_pool(model, model.op("PAD", [x, SPATIAL]), "AVERAGE_POOL_2D")
    assert ops_left(model.build(largest, average)) == ["MAX_POOL_2D", "PAD", "AVERAGE_POOL_2D"]


@both_types
@pytest.mark.parametrize("clamp", ["RELU", "RELU6", "RELU_N1_TO_1"])
def test_a_clamp_moves_into_the_layer_before(kind, clamp):
    model = ModelBuilder()
    x = model.input((1, 8, 8, 4), **kind)
    y = model.op(clamp, [convolution(model, x, 4, padding="SAME")])
    data = model.build(model.op(clamp, [model.op("ADD", [x, y])]))
    assert ops_left(data) == ["CONV_2D", "ADD"]
    assert [layer.operators for layer in optimized(data).layers] == [(0, 1), (2, 3)]


def test_a_clamp_stays_if_it_rescales_or_its_input_is_wanted():
    model = ModelBuilder()
    x = model.input((1, 8, 8, 4), **INT8)
    rescaled = model.op("RELU", [convolution(model, x, 4)], tensor(dtype="int8", scale=0.02, zero_point=-128))
    wanted = convolution(model, x, 4)
    assert ops_left(model.build(rescaled, model.op("RELU", [wanted]), wanted)) == ["CONV_2D", "RELU"] * 2


@both_types
@pytest.mark.parametrize("depthwise", [False, True])
def test_space_to_batch_and_back_is_a_dilation(kind, depthwise):
    model = ModelBuilder()
    x = model.input((2, 9, 10, 3), **kind)
    y = dilated(model, x, 3, [[2, 3], [3, 5]], [[0, 1], [0, 2]], depthwise=depthwise)
    assert len(ops_left(model.build(y))) == 1


def test_cropping_more_than_the_padding_is_no_dilation():
    model = ModelBuilder()
    y = dilated(model, model.input((1, 10, 12, 3)), 3, [[0, 0], [0, 0]], [[1, 0], [0, 0]])
    assert len(ops_left(model.build(y))) == 3


def test_a_broadcast_goes_only_if_the_layer_makes_up_for_it():
    model = ModelBuilder()
    row, matrix = model.input((1, 4)), model.input((3, 4))
    sums = [
        model.op("ADD", [model.op("BROADCAST_TO", [row, [3, 4]], version=2), other])
        for other in (matrix, row)
    ]
    assert ops_left(model.build(*sums)) == ["ADD", "BROADCAST_TO", "ADD"]


def test_without_fusion_the_layers_stay_apart():
    model = ModelBuilder()
    padded = model.op("PAD", [model.input((1, 7, 6, 4)), SPATIAL])
    data = model.build(model.op("RELU", [convolution(model, padded, 4)]))
    layers = armnn_cli.load(data, "CpuRef", fusion=False).plan().graph.layers
    assert [layer.op for layer in layers] == ["PAD", "CONV_2D", "RELU"]


def test_every_backend_runs_what_the_passes_make(compute):
    model = ModelBuilder()
    outputs = []
    for kind in ({}, INT8):
        x = model.input((1, 9, 10, 3), **kind)
        y = model.op("RELU", [convolution(model, model.op("PAD", [x, SPATIAL]), 3)])
        outputs.append(max_pool(model, model.op("PAD", [y, SPATIAL])))
        outputs.append(dilated(model, x, 3, [[2, 3], [3, 5]], [[0, 1], [0, 2]], depthwise=True))
    half = model.op("DEQUANTIZE", [constant(floats(3).astype(np.float16))], tensor())
    outputs.append(model.op("MUL", [model.inputs[0], half]))
    session = assert_matches_litert(model.build(*outputs), **compute)
    assert len(session.plan().graph.layers) == 7
