"""`rounding="micro"` gives the bits of TensorFlow Lite Micro."""

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, constant
from tests.operators.quantized_cases import Cases
from tests.operators.recurrent_cases import RecurrentCase
from tests.oracle import assert_same

SHARED = """
    ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE FULLY_CONNECTED LEAKY_RELU
    LOGISTIC MAX_POOL_2D MEAN MUL PRELU QUANTIZE QUANTIZE_FLOATS RELU RELU6 RSQRT SOFTMAX SQUARED_DIFFERENCE
    SUB SUM TANH
"""
IN_MICRO = {
    "int8": f"{SHARED} ELU HARD_SWISH L2_NORMALIZATION LESS LOG_SOFTMAX RESIZE_BILINEAR TRANSPOSE_CONV",
    "int16": SHARED,
}


def assert_matches_micro(model, runs, **load_options):
    runtime = pytest.importorskip("tflite_micro").runtime
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=2**23)
    session = armnn_cli.load(model, rounding="micro", **load_options)
    names = [output.name for output in session.outputs]
    for inputs in runs:
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        assert_same(session.run(*inputs), list(map(interpreter.get_output, range(len(names)))), 0, names)


@pytest.mark.parametrize("dtype", IN_MICRO)
def test_the_layers_that_differ_from_litert_on_every_backend(dtype, compute_with_fallback):
    cases = Cases(dtype, 0)
    model = cases.build(["FULLY_CONNECTED", "LOGISTIC", "RELU6", "RSQRT", "SOFTMAX", "TANH"])
    assert_matches_micro(model, [cases.values], **compute_with_fallback)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", IN_MICRO)
def test_every_layer_on_many_scales(dtype, seed):
    cases = Cases(dtype, seed)
    assert_matches_micro(cases.build(IN_MICRO[dtype].split()), [cases.values], compute=["CpuRef"])


@pytest.mark.parametrize(("kind", "cell_exponent"), [("int8", -11), ("int8", -14), ("int16", -12)])
def test_lstm(kind, cell_exponent, compute_with_fallback):
    case = RecurrentCase(kind)
    model = case.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", cell_exponent=cell_exponent, cell_clip=1.0)
    assert_matches_micro(model, case.runs(), **compute_with_fallback)


@pytest.mark.parametrize("state_type", ["int8", "int16"])
def test_svdf(state_type, compute_with_fallback):
    case = RecurrentCase("int8")
    assert_matches_micro(case.svdf(state_type=state_type), case.runs(8), **compute_with_fallback)


@pytest.mark.parametrize(("rounding", "expected"), [("litert", [0, 1, -1, 1]), ("micro", [1, 1, -1, 2])])
def test_fully_connected_rounds_once_in_litert_and_twice_in_micro(rounding, expected, compute):
    model = ModelBuilder()
    x = model.input((4, 1), "int8", scale=1.0)
    data = model.build(model.op("FULLY_CONNECTED", [x, constant([[1]], "int8", scale=0.25), None]))
    (output,) = armnn_cli.load(data, rounding=rounding, **compute).run(np.int8([[1], [2], [-2], [5]]))
    assert output.ravel().tolist() == expected


def test_division_leaves_out_the_dividends_that_overflow_micro(compute_with_fallback):
    cases = Cases("int8", 2)
    model = cases.build(["DIV"] * 4)
    for dividends, spec in zip(cases.values[::2], cases.model.inputs[::2], strict=True):
        dividends[np.abs(dividends.astype(int) - spec.zero_point) < 4] = spec.zero_point
    assert_matches_micro(model, [cases.values], **compute_with_fallback)
