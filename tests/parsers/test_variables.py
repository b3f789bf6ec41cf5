"""Variable tensors become reads and assignments around stateless layers."""

import numpy as np
import pytest

import armnn_cli
from armnn_cli.errors import ModelError
from armnn_cli.parsers import parse
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import assert_matches_litert


def rnn(model, state):
    rng = np.random.default_rng(0)
    parameters = [rng.standard_normal(shape, np.float32) for shape in ((3, 2), (3, 3), (3,))]
    return model.op("RNN", [model.input((1, 2)), *parameters, state], fused_activation_function="TANH")


def test_a_recurrent_layer_returns_its_new_state():
    model = ModelBuilder()
    layers = parse(model.build(rnn(model, tensor((1, 3), variable=True)))).graphs[0].layers
    handle, read, cell, assign = layers
    assert [layer.op for layer in layers] == ["VAR_HANDLE", "READ_VARIABLE", "RNN", "ASSIGN_VARIABLE"]
    assert cell.inputs[4] is read.output
    assert assign.inputs == [handle.output, cell.outputs[1]]


def test_a_later_reader_sees_the_update():
    model = ModelBuilder()
    state = tensor((1, 3), variable=True)
    before = model.op("NEG", [state])
    outputs = [before, rnn(model, state), model.op("NEG", [state])]
    runs = [[np.full((1, 2), value, np.float32)] for value in (0.5, -1, 2)]
    assert_matches_litert(model.build(*outputs), *runs, compute=["CpuRef"])


@pytest.mark.parametrize(("dtype", "start"), [("int8", 5), ("int16", 0)])
def test_only_an_int8_variable_starts_at_its_zero_point(dtype, start):
    model = ModelBuilder().build(tensor((2,), dtype, scale=1.0, zero_point=5, variable=True))
    assert armnn_cli.load(model, ["CpuRef"]).run()[0].tolist() == [start, start]


def test_state_that_is_not_a_variable_is_refused():
    model = ModelBuilder()
    with pytest.raises(ModelError, match=r"RNN \(operator 0\): tensor 'h' .* must be a variable"):
        parse(model.build(rnn(model, model.input((1, 3), name="h"))))
