"""A faulty model is refused when it is loaded, in a line that names the operator and the tensor."""

import numpy as np
import pytest

import armnn_cli
from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.network.shapes.registry import RULES
from armnn_cli.network.validation.operand_types import FORMS
from tests.model_builder import ModelBuilder, constant, pack, tensor

X, WEIGHTS, BIAS, MIDDLE, Y = range(5)


def network():
    """The tables of a quantized CONV_2D and an ADD, whose tensors have the indices above."""
    model = ModelBuilder()
    x = model.input((1, 4, 4, 2), "int8", scale=0.5, name="x")
    weights = constant(np.ones((2, 3, 3, 2), np.int8), scale=[0.1, 0.2], name="weights")
    bias = constant([0, 0], scale=[0.05, 0.1], name="bias")
    middle = model.op("CONV_2D", [x, weights, bias], tensor(dtype="int8", scale=1.0, name="middle"))
    return model.tables(model.op("ADD", [middle, x], tensor(dtype="int8", scale=1.0, name="y")))


def assert_refused(model, *parts, error=ModelError):
    with pytest.raises(error) as raised:
        armnn_cli.load(model, ["CpuRef"])
    message = str(raised.value)
    assert all(part in message for part in parts) and "\n" not in message, message


def altered(table, **fields):
    """The network, with new values in the table that a function picks from its subgraph."""
    tables = network()
    vars(table(tables.subgraphs[0])).update(fields)
    return pack(tables)


def test_the_unaltered_network_loads():
    assert armnn_cli.load(pack(network()), ["CpuRef"]).outputs[0].shape == (1, 4, 4, 2)


@pytest.mark.parametrize(
    ("fields", "parts"),
    [
        ({"opcodeIndex": 9}, ["operator 0", "operator code 9 does not exist"]),
        ({"inputs": [X, 99, BIAS]}, ["CONV_2D (operator 0)", "tensor 99 does not exist"]),
        ({"inputs": [X, -2, BIAS]}, ["CONV_2D (operator 0)", "tensor -2 does not exist"]),
        ({"inputs": [X]}, ["CONV_2D (operator 0)", "has 1 inputs"]),
        ({"inputs": [X, -1, BIAS]}, ["CONV_2D (operator 0)", "input 1 is missing"]),
        ({"inputs": [Y, WEIGHTS, BIAS]}, ["CONV_2D (operator 0)", "'y'", "cycle"]),
        ({"outputs": []}, ["ADD (operator 1)", "'middle'", "has no values"]),
        ({"outputs": [-1]}, ["CONV_2D (operator 0)", "tensor -1 does not exist"]),
        ({"outputs": [WEIGHTS]}, ["CONV_2D (operator 0)", "'weights'", "is a constant"]),
        ({"outputs": [X]}, ["CONV_2D (operator 0)", "'x'", "already an input"]),
        ({"outputs": [MIDDLE, Y]}, ["ADD (operator 1)", "'y'", "already written by CONV_2D"]),
    ],
)
def test_faulty_wiring(fields, parts):
    assert_refused(altered(lambda graph: graph.operators[0], **fields), *parts)


@pytest.mark.parametrize(
    ("fields", "parts"),
    [
        ({"inputs": [X, X]}, ["'x'", "twice"]),
        ({"inputs": [7]}, ["input tensor 7 does not exist"]),
        ({"operators": []}, ["no operator writes", "'y'"]),
    ],
)
def test_faulty_ends(fields, parts):
    assert_refused(altered(lambda graph: graph, **fields), *parts)


@pytest.mark.parametrize(
    ("index", "fields", "parts"),
    [
        (WEIGHTS, {"buffer": 50}, ["'weights'", "buffer 50 does not exist"]),
        (WEIGHTS, {"shape": [2, 3, 3, 3]}, ["'weights'", "has 36 bytes", "needs 54"]),
        (WEIGHTS, {"shape": [2, -3, 3, 2]}, ["'weights'", "negative size"]),
        (WEIGHTS, {"type": 99}, ["'weights'", "unknown type 99"]),
        (WEIGHTS, {"type": 6}, ["CONV_2D (operator 0)", "'weights'", "must be a real number"]),
        (Y, {"type": 3}, ["ADD (operator 1)", "'y'", "must be int8"]),
    ],
)
def test_faulty_tensors(index, fields, parts):
    assert_refused(altered(lambda graph: graph.tensors[index], **fields), *parts)


@pytest.mark.parametrize(
    ("index", "fields", "problem"),
    [
        (WEIGHTS, {"scale": [0.1, np.nan]}, "scale nan"),
        (WEIGHTS, {"scale": [0.1, 0.1, 0.1], "zeroPoint": [0, 0, 0]}, "3 scales along axis 0"),
        (WEIGHTS, {"zeroPoint": [0, 0, 0]}, "2 scales and 3 zero points"),
        (WEIGHTS, {"quantizedDimension": 4}, "along axis 4"),
        (X, {"scale": [-0.5]}, "scale -0.5"),
        (X, {"scale": [np.inf]}, "scale inf"),
        (X, {"zeroPoint": [128]}, "zero point 128"),
        (MIDDLE, {"scale": [1, 1, 1], "zeroPoint": [0, 0, 0]}, "3 scales along axis 0"),
    ],
)
def test_faulty_quantization(index, fields, problem):
    model = altered(lambda graph: graph.tensors[index].quantization, **fields)
    assert_refused(model, "CONV_2D (operator 0)", network().subgraphs[0].tensors[index].name, problem)


@pytest.mark.parametrize(
    ("field", "option"), [("strideW", "stride_w"), ("dilationHFactor", "dilation_h_factor")]
)
def test_steps_of_zero(field, option):
    model = altered(lambda graph: graph.operators[0].builtinOptions, **{field: 0})
    assert_refused(model, "CONV_2D (operator 0)", option)


def test_indices_must_be_integers():
    model = ModelBuilder()
    y = model.op("GATHER", [model.input((4,)), model.input((2,), name="where")])
    assert_refused(model.build(y), "GATHER (operator 0)", "'where'", "must be an integer")


def test_a_state_operator_with_too_few_inputs():
    model = ModelBuilder()
    model.op("ASSIGN_VARIABLE", [model.op("VAR_HANDLE", [], tensor(dtype="resource"))], [])
    assert_refused(model.build(model.input((1,))), "ASSIGN_VARIABLE (operator 1)", "has 1 inputs")


def test_a_result_of_four_bits_is_not_passed_off_as_eight():
    model = ModelBuilder()
    y = model.op("QUANTIZE", [model.input((4,))], tensor(dtype="int4", scale=0.1))
    assert_refused(model.build(y), "QUANTIZE (operator 0)", "4 bits", error=UnsupportedError)


@pytest.mark.parametrize(
    ("callee", "problem"), [(0, "subgraph 0 recursively"), (1, "subgraph 1 recursively"), (2, "there are 2")]
)
def test_faulty_calls(callee, problem):
    model = ModelBuilder()
    model.op("CALL_ONCE", [], [], init_subgraph_index=1)
    model.subgraph().op("CALL_ONCE", [], [], init_subgraph_index=callee)
    assert_refused(model.build(model.input((1,))), "subgraph 1: CALL_ONCE (operator 0)", problem)


def test_every_operator_with_a_shape_rule_has_a_form():
    assert not RULES.keys() - FORMS.keys()


def test_an_accelerators_scratch_tensor_does_not_hide_its_name():
    model = ModelBuilder()
    y = model.op("ethos-u", [model.input((4,)), tensor((64,), "uint8")])
    assert_refused(model.build(y), "ethos-u (operator 0)", error=UnsupportedError)


def test_a_handle_must_be_one_value():
    model = ModelBuilder()
    y = model.op("READ_VARIABLE", [model.input((2,), "int32")], tensor((1,)))
    assert_refused(model.build(y), "READ_VARIABLE (operator 0)", "'input0'", "is not a resource handle")


def test_strings_are_not_cast():
    model = ModelBuilder()
    y = model.op("CAST", [model.input((1,), "string", name="text")], tensor())
    assert_refused(model.build(y), "CAST (operator 0)", "'text'", "must be a number or bool")


def test_the_bias_of_an_rnn_is_a_vector():
    model, weights = ModelBuilder(), np.ones((1, 1), np.float32)
    bias, state = constant(np.float32(0), name="bias"), tensor((1, 1), variable=True)
    y = model.op("RNN", [model.input((1, 1)), weights, weights, bias, state], tensor((1, 1)))
    assert_refused(model.build(y), "RNN (operator 0)", "'bias'")
