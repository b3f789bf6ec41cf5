from itertools import pairwise

import numpy as np
import pytest

import armnn_cli
from armnn_cli.network import limits
from tests.model_builder import ModelBuilder, constant, tensor
from tests.optimizer.layers import floats
from tests.oracle import assert_matches_litert


def loop(step, weights=None):
    """A model of (count, x) that applies `step(body, x, weights)` count times."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    weights = floats(4, 4) / 2 if weights is None else weights
    for graph in (condition, body):
        graph.input((), "int32"), graph.input((1, 4)), graph.input(weights.shape)
    condition.output(condition.op("GREATER", [condition.inputs[0], 0], tensor((), "bool")))
    left, x, passed = body.inputs
    body.output(body.op("SUB", [left, 1]), step(body, x, passed), passed)
    operands = [model.input((), "int32"), model.input((1, 4)), weights]
    results = [tensor((), "int32"), tensor(), tensor(weights.shape)]
    model.op("WHILE", operands, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return model.build(model.op("NEG", [results[1]]))


def dense(body, x, weights):
    return body.op("TANH", [body.op("FULLY_CONNECTED", [x, weights, None])])


def choice(otherwise, condition=None):
    model = ModelBuilder()
    first, second = model.subgraph(), model.subgraph()
    first.output(first.op("NEG", [first.input((1, 4))]))
    second.output(otherwise(second, second.input((1, 4))))
    operands = [condition or model.input((1,), "bool"), model.input((1, 4))]
    branches = {"then_subgraph_index": first.index, "else_subgraph_index": second.index}
    return model.build(model.op("IF", operands, tensor(), **branches))


def counted(*counts):
    return [[np.array(count, np.int32), floats(1, 4)] for count in counts]


def test_a_loop_runs_on_the_listed_backend_with_its_weights_as_constants(compute):
    plan = assert_matches_litert(loop(dense), *counted(0, 1, 5), **compute).plan()
    assert {part.backend for part in plan.workloads} == set(compute["compute"])
    (product,) = (layer for layer in plan.placements if layer.op == "FULLY_CONNECTED")
    assert product.inputs[1].data is not None


def subscript(starts, stops, counts, **masks):
    """Adds up x[starts:stops] of an x of (2, 6, 3), over a range. Each bound is a function of the count."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    for graph in (condition, body):
        graph.input((), "int32"), graph.input(()), graph.input((2, 6, 3))
    condition.output(condition.op("LESS", [condition.inputs[0], counts.stop], tensor((), "bool")))
    time, total, x = body.inputs

    def bounds(entries):
        scalars = [
            body.op("ADD", [time, int(each[1:])]) if isinstance(each, str) else each for each in entries
        ]
        return body.op("PACK", scalars, values_count=len(entries))

    part = body.op("STRIDED_SLICE", [x, bounds(starts), bounds(stops), [1] * len(starts)], **masks)
    part = body.op("SUM", [body.op("RESHAPE", [part, [-1]]), [0]])
    body.output(body.op("ADD", [time, 1]), body.op("ADD", [body.op("MUL", [total, 2.0]), part]), x)
    operands, results = [counts.start, 0.0, model.input((2, 6, 3))], [tensor((), "int32"), tensor(), tensor()]
    model.op("WHILE", operands, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return model.build(results[1])


@pytest.mark.parametrize(
    "case",
    [
        ([0, "t+0"], [0, "t+1"], range(-6, 6), {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}),
        (["t+0", "t+1", 1], ["t+1", "t+5", 3], range(2), {"shrink_axis_mask": 1}),
    ],
)
def test_a_loop_that_slices_by_its_counter_keeps_its_shapes(compute, case):
    assert_matches_litert(subscript(*case[:3], **case[3]), **compute)


@pytest.mark.parametrize("counts", [range(4), range(-1, 2)])
def test_a_window_that_sticks_out_is_cut_short(counts):
    data = subscript([0, "t+0"], [2, "t+4"], counts)
    assert any(layer.dynamic for layer in assert_matches_litert(data, compute="CpuRef").plan().placements)


def test_a_loop_may_grow_a_tensor(compute_with_fallback):
    data = loop(lambda body, x, row: body.op("CONCATENATION", [x, row], axis=0), floats(1, 4))
    session = armnn_cli.load(data, **compute_with_fallback)
    for count, x in counted(3, 0, 7):
        np.testing.assert_array_equal(session.run(count, x)[0], -np.repeat(x, count + 1, axis=0))


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHILE_ITERATIONS", 50)
    session = armnn_cli.load(loop(dense), "CpuRef")
    with pytest.raises(armnn_cli.ModelError, match=r"WHILE .* did not end within 50 iterations"):
        session.run(*counted(51)[0])
    assert session.run(*counted(50)[0])


def test_what_a_loop_body_cannot_run_is_refused_at_load_time():
    with pytest.raises(
        armnn_cli.UnsupportedError, match=r"FlexErf \(operator \d\) in subgraph 2 .*TFLITE_BUILTINS"
    ):
        armnn_cli.load(loop(lambda body, x, _: body.op("FlexErf", [x], tensor((1, 4)))), "CpuRef")


def test_a_trace_holds_each_iteration_and_no_event_overlaps():
    trace = armnn_cli.load(loop(dense), "CpuRef").trace(*counted(3)[0])
    events = [(event.graph, event.backend, event.layers[0].op) for event in trace.events]
    assert events.count((2, "CpuRef", "TANH")) == 3
    assert events[0] == (0, "Runtime", "WHILE")
    assert all(a.end_ns <= b.start_ns for a, b in pairwise(trace.events))


def test_a_branch_is_chosen_by_each_run(compute):
    runs = [[np.array([flag]), floats(1, 4)] for flag in (True, False, True)]
    assert_matches_litert(choice(lambda graph, x: graph.op("EXP", [x])), *runs, **compute)


def test_branches_may_differ_in_shape():
    session = armnn_cli.load(choice(lambda graph, x: graph.op("TILE", [x, [2, 1]])), "CpuRef")
    assert [session.run([flag], floats(1, 4))[0].shape for flag in (True, False)] == [(1, 4), (2, 4)]


def test_a_branch_that_passes_its_input_on_still_gives_a_new_array():
    x = floats(1, 4)
    (y,) = armnn_cli.load(choice(lambda graph, x: x), "CpuRef").run([False], x)
    assert y.tolist() == x.tolist() and not np.shares_memory(x, y)


def test_a_constant_condition_leaves_one_branch():
    data = choice(lambda graph, x: graph.op("EXP", [x]), constant([False]))
    assert [layer.op for layer in assert_matches_litert(data, compute="CpuRef").plan().placements] == ["EXP"]
