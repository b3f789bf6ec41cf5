"""Inputs of a free length share plans that are compiled for a longer one."""

import itertools

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends import BUILT_IN
from armnn_cli.optimizer.padding import padded_length
from armnn_cli.runtime import padded
from armnn_cli.runtime.model import Model
from tests.model_builder import ModelBuilder, constant, tensor
from tests.operators.recurrent_cases import RecurrentCase
from tests.oracle import Oracle, assert_same, random_array
from tests.runtime.models import assign, handle
from tests.runtime.test_control_flow import dense
from tests.runtime.test_device_state import with_row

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


def twice(model):
    return [model.op("CONCATENATION", [sequence(model)] * 2, axis=1)]


def quantized_softmax(model):
    x = model.op("TRANSPOSE", [sequence(model, "int8", scale=0.01), [0, 2, 1]])
    return [model.op("SOFTMAX", [x], tensor(None, "int8", scale=1 / 256, zero_point=-128), beta=1.0)]


def strided_window(model):
    x = model.op("EXPAND_DIMS", [sequence(model), 1])
    return [model.op("CONV_2D", [x, floats(2, 1, 3, WIDTH), floats(2)], padding="SAME", stride_w=2)]


def windows(model):
    x = model.op("EXPAND_DIMS", [sequence(model), 1])
    pool = {"filter_height": 1, "filter_width": 3, "padding": "SAME"}
    pools = [model.op(op, [x], stride_w=2, **pool) for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D")]
    doubled = model.op("MUL", [length_of(model, model.inputs[0]), 2])
    size = model.op("PACK", [1, 1, doubled, 2], values_count=4)
    wider = model.op(
        "TRANSPOSE_CONV", [size, floats(2, 1, 4, WIDTH), x], tensor(), padding="SAME", stride_w=2
    )
    return [*pools, wider]


def dilated(model):
    """As TensorFlow writes it, with margins that make the length even."""
    x = sequence(model)
    odd = model.op("FLOOR_MOD", [length_of(model, x), 2])

    def margins(before, after):
        return model.op("RESHAPE", [model.op("PACK", [before, after], values_count=2), [1, 2]])

    x = model.op("SPACE_TO_BATCH_ND", [x, [2], margins(2, model.op("ADD", [odd, 2]))])
    x = model.op(
        "CONV_2D", [model.op("EXPAND_DIMS", [x, 1]), floats(2, 1, 3, WIDTH), floats(2)], padding="VALID"
    )
    return [model.op("BATCH_TO_SPACE_ND", [model.op("SQUEEZE", [x], squeeze_dims=[1]), [2], margins(0, odd)])]


def picture(model):
    """Wide enough for Winograd's method."""
    x = model.op("TILE", [model.op("EXPAND_DIMS", [sequence(model), 2]), [1, 1, 64, 8]])
    x = model.op("PAD", [x, [[0, 0], [2, 0], [0, 0], [0, 0]]])
    return [model.op("CONV_2D", [x, floats(64, 3, 3, 64), floats(64)], padding="VALID")]


def best_token(model):
    x = sequence(model)
    best = model.op("ARG_MAX", [x, [1]], tensor(None, "int32"), output_type="INT32")
    rows = model.op("RESHAPE", [x, [-1, WIDTH]])
    from_end = model.op("SUB", [-1, model.op("SLICE", [model.op("RESHAPE", [best, [-1]]), [0], [2]])])
    each = model.op("ARG_MAX", [x, [2]], tensor(None, "int32"), output_type="INT32")
    return [
        model.op("GATHER", [x, best], axis=1),
        model.op(
            "STRIDED_SLICE", [x, from_end, from_end, [1, 1]], begin_mask=1, end_mask=1, shrink_axis_mask=2
        ),
        model.op("GATHER_ND", [rows, model.op("RESHAPE", [best, [-1, 1]])]),
        model.op("GATHER_ND", [floats(WIDTH, 3), model.op("RESHAPE", [each, [-1, 1]])]),
        model.op("ONE_HOT", [each, WIDTH, 1.0, 0.0], tensor(), axis=-1),
    ]


def recurrent(model, more_turns=0):
    """As Keras writes a recurrent layer that goes backwards."""
    x = sequence(model)
    condition, body = model.subgraph(), model.subgraph()
    for graph in (condition, body):
        graph.input((), "int32"), graph.input((), "int32"), graph.input((1, WIDTH))
        for _ in range(2):
            graph.input((1, 1, WIDTH), signature=(-1, 1, WIDTH))
    condition.output(condition.op("LESS", condition.inputs[:2], tensor((), "bool")))
    time, turns, hidden, steps, rows = body.inputs
    later = body.op("ADD", [time, 1])
    news = dense(body, body.op("GATHER", [steps, time]), floats(WIDTH, WIDTH) / 4)
    hidden = dense(body, body.op("ADD", [hidden, news]), floats(WIDTH, WIDTH) / 3)
    body.output(later, turns, hidden, steps, with_row(body, rows, time, later, hidden))
    length, steps = (
        length_of(model, x),
        model.op("REVERSE_V2", [model.op("RESHAPE", [x, [-1, 1, WIDTH]]), [0]]),
    )
    empty = model.op("FILL", [model.op("PACK", [length, 1, WIDTH], values_count=3), 0.0], tensor())
    operands = [0, model.op("ADD", [length, more_turns]), floats(1, WIDTH), steps, empty]
    results = [tensor((), "int32"), tensor((), "int32"), tensor(), tensor(), tensor()]
    model.op("WHILE", operands, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return results[::2]


def built(network):
    model = ModelBuilder()
    return model.build(*network(model))


@pytest.fixture(autouse=True)
def harmful_padding(monkeypatch):
    def with_padding(array, shape):
        result = np.full(shape, np.nan if array.dtype.kind == "f" else -99).astype(array.dtype)
        result[tuple(map(slice, array.shape))] = array
        return result

    monkeypatch.setattr(padded, "with_padding", with_padding)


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
    "network",
    [
        attention,
        positions,
        scaled_by_length,
        reductions,
        quantized_convolutions,
        class_token,
        picture,
        recurrent,
    ],
)
def test_lengths_share_one_plan(network, opencl, compiled):
    check(built(network), LENGTHS, **opencl)
    assert compiled == [(1, 16, WIDTH)]


@pytest.mark.parametrize(
    "network", [reversed_in_time, last_token, strided_window, windows, dilated, best_token, recurrent]
)
def test_values_are_found_at_any_length(network, compiled, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "Interpreter", "tests.opencl.interpreter:InterpreterBackend")
    check(built(network), range(2, 17), compute=["Interpreter"])
    assert set(compiled) == {(1, 16, WIDTH)} and len(compiled) <= 2


@pytest.mark.parametrize("fusion", [True, False])
def test_a_loop_multiplies_its_inputs_before_it_starts(compute, fusion):
    session = check(built(recurrent), [5], input_shapes=[(1, 5, WIDTH)], fusion=fusion, **compute)
    products = [row for row in session.profile(floats(1, 5, WIDTH), runs=2).layers if row.macs]
    assert sorted(row.calls for row in products) == [1 if fusion else 5, 5]
    assert sum(row.macs for row in products) == 2 * 5 * WIDTH * WIDTH


def check_with_state(data, **options):
    ours, reference = armnn_cli.load(data, **options), armnn_cli.load(data, "CpuRef")
    rng, (source,) = np.random.default_rng(0), ours.inputs
    for length in (3, 16, 2, 9):
        x = random_array(rng, (source.shape[0], length, source.shape[2]), source.dtype)
        assert_same(ours.run(x), reference.run(x))
        assert isinstance(ours._last_plan, padded.PaddedPlan)


@pytest.mark.parametrize(
    ("kind", "op", "parts"),
    [
        ("int8", "UNIDIRECTIONAL_SEQUENCE_LSTM", ()),
        ("float32", "BIDIRECTIONAL_SEQUENCE_LSTM", ("projection",)),
    ],
)
def test_padding_leaves_no_mark_on_a_recurrent_layer(kind, op, parts, opencl):
    case = RecurrentCase(kind)
    case.lstm(op, parts, time_major=False)
    (source,) = case.model.inputs
    source.signature = (source.shape[0], -1, source.shape[2])
    check_with_state(case.model.build(), **opencl)


def test_a_stream_of_chunks_keeps_the_end_of_each(opencl):
    model = ModelBuilder()
    initialiser, x = model.subgraph(), sequence(model)
    assign(initialiser, constant(floats(1, 2, WIDTH)))
    model.op("CALL_ONCE", [], [], init_subgraph_index=initialiser.index)
    x = model.op(
        "CONCATENATION", [model.op("READ_VARIABLE", [handle(model)], tensor((1, 2, WIDTH))), x], axis=1
    )
    end = model.op(
        "STRIDED_SLICE", [x, [0, -2], [0, 0], [1, 1]], tensor((1, 2, WIDTH)), begin_mask=1, end_mask=3
    )
    assign(model, end)
    check_with_state(model.build(model.op("CUMSUM", [x, 1])), **opencl)


def test_a_loop_past_the_real_length_is_an_error(opencl, compiled):
    session = armnn_cli.load(built(lambda model: recurrent(model, more_turns=1)), **opencl)
    with pytest.raises(armnn_cli.InputError, match="out of range"):
        session.run(floats(1, 5, WIDTH))
    assert compiled == [(1, 16, WIDTH)]


@pytest.mark.parametrize("network", [twice, quantized_softmax])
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
