"""Inputs of a free length share plans that are compiled for a longer one."""

import itertools

import numpy as np
import pytest

import armnn_cli
from armnn_cli.optimizer.padding import padded_length
from armnn_cli.runtime import padded
from armnn_cli.runtime.model import Model
from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import Oracle, assert_same, random_array

WIDTH = 8
LENGTHS = (5, 16, 2, 11, 15)


def floats(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def sequence(model, dtype="float32", **fields):
    return model.input((1, 1, WIDTH), dtype, signature=(1, -1, WIDTH), **fields)


def length_of(model, x):
    shape = model.op("SHAPE", [x], tensor(None, "int32"), out_type="INT32")
    return model.op("STRIDED_SLICE", [shape, [1], [2], [1]], shrink_axis_mask=1)


def attention(model):
    x = sequence(model)
    heads = model.op("TRANSPOSE", [model.op("RESHAPE", [x, [-1, 2, WIDTH // 2]]), [1, 0, 2]])
    weights = model.op("SOFTMAX", [model.op("BATCH_MATMUL", [heads, heads], adj_y=True)], beta=1.0)
    # The padding of the values is infinite, which a weight of zero would not make harmless.
    mixed = model.op("BATCH_MATMUL", [weights, model.op("LOG", [model.op("ABS", [heads])])])
    return [model.op("RESHAPE", [mixed, [-1, WIDTH // 2]])]


def positions(model):
    x = sequence(model)
    steps = model.op("RANGE", [0, length_of(model, x), 1], tensor(None, "int32"))
    forwards = model.op("GATHER", [floats(16, WIDTH), steps])
    backwards = model.op("REVERSE_V2", [forwards, [0]])
    return [model.op("ADD", [x, forwards]), model.op("MUL", [x, backwards])]


def scaled_by_length(model):
    x = sequence(model)
    return [model.op("DIV", [x, model.op("CAST", [length_of(model, x)], tensor())])]


def reductions(model):
    x = model.op("SUB", [sequence(model), 9.0])
    kinds = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD")
    best = model.op("ARG_MAX", [x, [1]], tensor(None, "int32"), output_type="INT32")
    return [*(model.op(kind, [x, [1]]) for kind in kinds), best, model.op("CUMSUM", [x, 1], reverse=True)]


def quantized_convolutions(model):
    x = model.op("EXPAND_DIMS", [sequence(model, "int8", scale=0.1, zero_point=7), 1])
    for padding in ("SAME", "SAME"):
        weights = constant(np.int8(floats(WIDTH, 1, 3, WIDTH) * 30), scale=0.01)
        x = model.op(
            "CONV_2D", [x, weights, constant(np.arange(WIDTH, dtype=np.int32), scale=0.001)], padding=padding
        )
    return [x, model.op("REDUCE_MAX", [x, [2]])]


def class_token(model):
    x = model.op("CONCATENATION", [floats(1, 1, WIDTH), sequence(model)], axis=1)
    x = model.op("FULLY_CONNECTED", [x, floats(4, WIDTH), floats(4)], keep_num_dims=True)
    x = model.op("PAD", [x, [[0, 0], [1, 2], [0, 0]]])
    return [model.op("SLICE", [x, [0, 2, 0], [1, -1, 3]])]


def reversed_in_time(model):
    return [model.op("REVERSE_V2", [sequence(model), [1]])]


def last_token(model):
    return [model.op("STRIDED_SLICE", [sequence(model), [0, -1], [1, 0], [1, 1]], shrink_axis_mask=2)]


def quantized_softmax(model):
    x = model.op("TRANSPOSE", [sequence(model, "int8", scale=0.01), [0, 2, 1]])
    return [model.op("SOFTMAX", [x], tensor(None, "int8", scale=1 / 256, zero_point=-128), beta=1.0)]


def strided_window(model):
    x = model.op("EXPAND_DIMS", [sequence(model), 1])
    return [model.op("CONV_2D", [x, floats(2, 1, 3, WIDTH), floats(2)], padding="SAME", stride_w=2)]


def built(network):
    model = ModelBuilder()
    return model.build(*network(model))


@pytest.fixture
def compiled(monkeypatch):
    """The shape of the first input of each plan that is compiled."""
    shapes, compile_plan = [], Model.compile

    def counting(model, assignment):
        shapes.append(assignment.graph.inputs[0].shape)
        return compile_plan(model, assignment)

    monkeypatch.setattr(Model, "compile", counting)
    return shapes


def check(data, lengths, **options):
    session, rng = armnn_cli.load(data, **options), np.random.default_rng(0)
    for length in lengths:
        x = random_array(rng, (1, length, WIDTH), session.inputs[0].dtype)
        assert_same(session.run(x), Oracle(data).run(x))
    return session


@pytest.mark.parametrize(
    "network", [attention, positions, scaled_by_length, reductions, quantized_convolutions, class_token]
)
def test_lengths_share_one_plan(network, opencl, compiled):
    check(built(network), LENGTHS, **opencl)
    assert compiled == [(1, 16, WIDTH)]


@pytest.mark.parametrize("network", [reversed_in_time, last_token, quantized_softmax, strided_window])
def test_a_length_that_padding_would_change_gets_its_own_plan(network, compiled, cpu_device):
    check(built(network), (5, 16, 6), compute=["CpuAcc"])
    assert (1, 5, WIDTH) in compiled


def test_a_length_beyond_a_table_is_an_error_and_the_last_one_within_it_is_not(cpu_device):
    session = check(built(positions), [16], compute=["CpuAcc"])
    with pytest.raises(armnn_cli.InputError, match="out of range"):
        session.run(floats(1, 17, WIDTH))


def test_a_shape_that_is_asked_for_is_not_padded(compiled, cpu_device):
    session = check(built(attention), [5], compute=["CpuAcc"], input_shapes=[(1, 5, WIDTH)])
    session.plan([(1, 7, WIDTH)])
    session.run(floats(1, 7, WIDTH))
    assert compiled == [(1, 5, WIDTH), (1, 7, WIDTH)]


def test_a_length_that_keeps_coming_gets_its_own_plan(compiled, cpu_device, monkeypatch):
    monkeypatch.setattr(padded, "perf_counter", itertools.count().__next__)  # Each run takes a second.
    check(built(attention), [4, 5] * 4, compute=["CpuAcc"])
    assert compiled == [(1, 16, WIDTH)]
    check(built(attention), [4] * 4, compute=["CpuAcc"])
    assert compiled[-1] == (1, 4, WIDTH)


def test_a_stream_may_mix_lengths(opencl):
    data = built(attention)
    items = [floats(1, length, WIDTH) for length in (3, 3, 9, 20, 3)]
    for outputs, x in zip(armnn_cli.load(data, **opencl).run_many(items), items, strict=True):
        assert_same(outputs, Oracle(data).run(x))


def test_padded_lengths():
    assert sorted({padded_length(length) for length in range(1, 257)}) == [16, 32, 48, 64, 96, 128, 192, 256]
    assert all(padded_length(length) >= length for length in range(1, 5000))
