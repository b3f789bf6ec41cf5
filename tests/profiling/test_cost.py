"""MACs counted a second way: with all values at one and no padding, each product adds one to the result."""

import numpy as np
import pytest

from armnn_cli.network import ABSENT, Layer, Tensor, cost
from armnn_cli.runtime import describe
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import litert


def ones(*shape):
    return np.ones(shape, np.float32)


def layer_of(model):
    (layer,) = describe(model, ["CpuRef"]).graph.layers
    return layer


VALID = {"padding": "VALID"}
PRODUCTS = {
    "conv": ("CONV_2D", (2, 9, 8, 3), lambda x: [x, ones(5, 3, 2, 3), ones(5) * 0], VALID | {"stride_h": 2}),
    "grouped": ("CONV_2D", (1, 6, 6, 4), lambda x: [x, ones(6, 3, 3, 2), ones(6) * 0], VALID),
    "dilated": (
        "CONV_2D",
        (1, 9, 9, 2),
        lambda x: [x, ones(4, 3, 3, 2), ones(4) * 0],
        VALID | {"dilation_w_factor": 2},
    ),
    "depthwise": (
        "DEPTHWISE_CONV_2D",
        (1, 7, 7, 3),
        lambda x: [x, ones(1, 3, 2, 6), ones(6) * 0],
        VALID | {"depth_multiplier": 2},
    ),
    "conv_3d": ("CONV_3D", (1, 4, 5, 6, 2), lambda x: [x, ones(2, 3, 2, 2, 7)], VALID),
    "transposed": (
        "TRANSPOSE_CONV",
        (1, 4, 4, 3),
        lambda x: [[1, 9, 9, 5], ones(5, 3, 3, 3), x],
        VALID | {"stride_h": 2, "stride_w": 2},
    ),
    "transposed_3d": (
        "CONV_3D_TRANSPOSE",
        (1, 2, 3, 3, 2),
        lambda x: [[1, 3, 4, 4, 5], ones(2, 2, 2, 5, 2), x],
        VALID,
    ),
    "dense": ("FULLY_CONNECTED", (2, 3, 7), lambda x: [x, ones(5, 7), None], {}),
    "matmul": ("BATCH_MATMUL", (2, 1, 3, 7), lambda x: [x, ones(4, 7, 5)], {}),
    "adjoint": ("BATCH_MATMUL", (2, 7, 3), lambda x: [x, ones(2, 5, 7)], {"adj_x": True, "adj_y": True}),
}


@pytest.mark.parametrize("case", PRODUCTS)
def test_macs_are_the_products_that_litert_adds_up(case):
    op, shape, operands, options = PRODUCTS[case]
    model = ModelBuilder()
    content = model.build(model.op(op, operands(model.input(shape)), tensor(), **options))
    (result,) = litert(content, ones(*shape))
    assert cost.macs(layer_of(content)) == result.sum() > 0


def computed(*shape):
    return Tensor("", np.dtype(np.float32), shape)


def test_an_lstm_uses_each_gate_and_the_projection_once_a_step():
    batch, steps, features, cells, outputs = 2, 5, 3, 8, 6
    gates = [computed(cells, features) for _ in range(4)] + [computed(cells, outputs) for _ in range(4)]
    peepholes_and_biases = [computed(cells) for _ in range(7)]
    inputs = [
        computed(batch, steps, features),
        *gates,
        *peepholes_and_biases,
        computed(outputs, cells),
        ABSENT,
    ]
    layer = Layer("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [computed(batch, steps, outputs)])
    per_step = 4 * cells * (features + outputs) + outputs * cells
    assert cost.macs(layer) == batch * steps * per_step

    layer.inputs[1] = layer.inputs[5] = ABSENT  # The input gate is coupled to the forget gate.
    assert cost.macs(layer) == batch * steps * (per_step - cells * (features + outputs))


def test_rnn_and_svdf():
    rnn = Layer("RNN", [computed(2, 3), computed(5, 3), computed(5, 5), computed(5)], [computed(2, 5)])
    svdf = Layer("SVDF", [computed(2, 3), computed(8, 3), computed(8, 10), computed(4)], [computed(2, 4)])
    assert cost.macs(rnn) == 2 * 5 * (3 + 5)
    assert cost.macs(svdf) == 2 * 8 * (3 + 10)


def test_other_operators_have_bytes_but_no_macs():
    x = computed(10)
    square = Layer("MUL", [x, x], [computed(10)])
    assert (cost.macs(square), cost.traffic([square])) == (0, 80)


def test_a_look_up_reads_only_the_rows_that_it_picks():
    gather = Layer("GATHER", [computed(30000, 8), computed(2)], [computed(2, 8)])
    assert cost.traffic([gather]) == 4 * (16 + 2 + 16)


def test_what_fused_layers_pass_on_is_free():
    x, middle, y = computed(10), computed(10), computed(10)
    layers = [Layer("ABS", [x], [middle]), Layer("NEG", [middle], [y])]
    assert cost.traffic(layers) == cost.traffic(layers[:1]) == 80
