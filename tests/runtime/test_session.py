import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice, pairwise

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.reference.workload import ReferenceWorkload
from armnn_cli.runtime import describe, plan_cache
from tests.model_builder import ModelBuilder, constant
from tests.optimizer.layers import convolution, floats
from tests.oracle import assert_matches_litert
from tests.runtime.models import doubler

X = floats(1, 4)


@pytest.fixture
def session():
    return armnn_cli.load(doubler(signature=(-1, 4)), "CpuRef")


@pytest.mark.parametrize(
    "value",
    [X, X.tolist(), X.astype(">f4"), np.repeat(X, 2, axis=1)[:, ::2], np.broadcast_to(X, (1, 4))],
    ids=["array", "list", "big-endian", "strided", "read-only"],
)
def test_any_form_of_the_right_values_is_taken(compute, value):
    session = armnn_cli.load(doubler(), **compute)
    session.run(X)
    np.testing.assert_array_equal(session.run(value)[0], 2 * X)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ((), r"takes 1 input\(s\) \('x' float32\[\?,4\]\), not 0"),
        ((X, X), "not 2"),
        ((X.astype(np.float64),), r"'x' takes float32\[\?,4\], not float64\[1,4\]"),
        ((X[0],), r"not float32\[4\]"),
        ((floats(1, 5),), r"not float32\[1,5\]"),
        (([[1, 2], [3]],), "'x' takes"),
        (("text",), "'x' takes"),
        ((None,), "'x' takes"),
    ],
)
def test_a_wrong_input_says_what_was_expected_and_what_came(session, values, message):
    session.run(X)
    with pytest.raises(armnn_cli.InputError, match=message):
        session.run(*values)


@pytest.mark.parametrize("value", [[0.5], [300]])
def test_python_numbers_are_never_truncated_or_wrapped(value):
    model = ModelBuilder()
    session = armnn_cli.load(model.build(model.input((1,), "int8", scale=1.0)), "CpuRef")
    assert session.run([-3])[0].tolist() == [-3]
    with pytest.raises(armnn_cli.InputError, match=r"takes int8\[1\]"):
        session.run(value)


def test_outputs_share_memory_with_nothing(compute):
    model = ModelBuilder()
    x = model.input((1, 4))
    negated = model.op("NEG", [x])
    data = model.build(x, constant(X), negated, negated, model.op("RESHAPE", [negated, [1, 4]]))
    session = armnn_cli.load(data, **compute)
    given = X.copy()
    first, second = session.run(given), session.run(given)
    for position, array in enumerate([given, *first]):
        array[...] = position
    assert [array[0, 0] for array in (given, *first)] == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(second, [X, X, -X, -X, -X])
    np.testing.assert_array_equal(session.run(X), second)


def test_input_arrays_are_new_each_time_and_can_be_run(compute):
    session = armnn_cli.load(doubler(), **compute)
    (first,), (second,) = session.input_arrays(), session.input_arrays()
    first[...] = X
    assert not second.any()
    np.testing.assert_array_equal(session.run(first)[0], 2 * X)


def test_each_shape_has_a_plan_and_the_least_recent_are_dropped(session, monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_PLANS", 3)
    often, once = session.plan([(1, 4)]), weakref.ref(session.plan([(2, 4)]))
    for batch in range(3, 8):
        for x in (floats(batch, 4), X):
            np.testing.assert_array_equal(session.run(x)[0], 2 * x)
    assert session.plan() is often
    assert once() is None


def test_input_shapes_are_given_by_position_or_by_name():
    for shapes in ([(5, 4)], {"x": [5, 4]}):
        session = armnn_cli.load(doubler(), "CpuRef", input_shapes=shapes)
        assert [tensor.shape for tensor in session.inputs + session.outputs] == [(5, 4), (5, 4)]
    for shapes in ([(4,)], {"z": [5, 4]}, [(1, 4), (1, 4)], [(-1, 4)]):
        with pytest.raises(armnn_cli.InputError):
            armnn_cli.load(doubler(), "CpuRef", input_shapes=shapes)


def test_a_model_loads_though_its_placeholder_shape_cannot_run():
    model = ModelBuilder()
    x = model.input((1, 1, 1, 2), signature=(1, -1, -1, 2))
    data = model.build(model.op("SPACE_TO_DEPTH", [convolution(model, x, 2, padding="SAME")], block_size=2))
    assert [layer.op for layer in describe(data, "CpuRef").graph.layers] == ["CONV_2D", "SPACE_TO_DEPTH"]
    session = assert_matches_litert(data, [floats(1, 4, 6, 2)], [floats(1, 8, 2, 2)], compute="CpuRef")
    with pytest.raises(armnn_cli.InputError, match=r"cannot take inputs of shape \[1, 3, 4, 2\]: SPACE_TO"):
        session.run(floats(1, 3, 4, 2))


def test_inputs_that_settle_a_shape_need_no_fallback(compute):
    model = ModelBuilder()
    start, limit, value = (model.input((), "int32") for _ in range(3))
    steps = model.op("RANGE", [start, model.op("ADD", [limit, 1]), 1])
    data = model.build(model.op("MUL", [steps, value]))
    runs = [[np.array(number, np.int32) for number in run] for run in ((0, 3, 2), (1, 5, 2), (0, 3, 7))]
    session = assert_matches_litert(data, *runs, **compute)
    assert session.plan_for(*runs[0]) is session.plan_for(*runs[2])
    with pytest.raises(armnn_cli.InputError, match="RANGE"):
        session.run(5, 0, 1)


def test_threads_share_a_session(compute):
    session = armnn_cli.load(doubler((1, 256), signature=(-1, 256)), **compute)
    inputs = [np.full((1 + number % 2, 256), number, np.float32) for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(session.run, inputs), strict=True):
            np.testing.assert_array_equal(y, 2 * x)


@pytest.mark.parametrize("workers", [1, 3])
class TestRunMany:
    def test_results_keep_their_order_across_shapes(self, compute, workers):
        session = armnn_cli.load(doubler(signature=(-1, 4)), **compute)
        inputs = [np.full((1 + number // 7 % 2, 4), number, np.float32) for number in range(50)]
        results = list(session.run_many(((x,) for x in inputs), workers))
        assert [y.tolist() for (y,) in results] == [(2 * x).tolist() for x in inputs]

    def test_results_before_a_bad_item_are_delivered(self, compute, workers):
        results = armnn_cli.load(doubler(), **compute).run_many([X] * 5 + [X[0], X], workers)
        assert len(list(islice(results, 5))) == 5
        with pytest.raises(armnn_cli.InputError):
            next(results)

    def test_an_endless_stream_is_read_only_a_little_ahead(self, compute, workers):
        numbers = count()
        results = armnn_cli.load(doubler(), **compute).run_many((X + n for n in numbers), workers)
        assert len(list(islice(results, 20))) == 20
        assert next(numbers) < 1000

    def test_a_stream_may_fill_the_same_array_again(self, compute, workers):
        def refilled(array):
            for number in range(40):
                array[...] = number
                yield (array,)

        results = armnn_cli.load(doubler(), **compute).run_many(refilled(X.copy()), workers)
        assert [y[0, 0] for (y,) in results] == list(range(0, 80, 2))


def test_a_trace_and_the_intermediates_cover_every_layer(compute):
    model = ModelBuilder()
    session = armnn_cli.load(
        model.build(model.op("ABS", [model.op("NEG", [model.input((1, 4))])])), **compute
    )
    trace = session.trace(X)
    np.testing.assert_array_equal(trace.outputs[0], abs(X))
    assert {layer for event in trace.events for layer in event.layers} == set(session.plan().graph.layers)
    assert {event.backend for event in trace.events} == set(compute["compute"])
    assert all(a.start_ns <= b.start_ns for a, b in pairwise(trace.events))
    values = {layer.op: arrays[0].tolist() for layer, arrays in session.intermediates(X).items()}
    assert values == {"NEG": (-X).tolist(), "ABS": abs(X).tolist()}


def test_running_out_of_memory_is_an_expected_failure(session, monkeypatch):
    monkeypatch.setattr(ReferenceWorkload, "run", lambda *_: np.empty(1 << 60, np.uint8))
    with pytest.raises(armnn_cli.DeviceError, match="ran out of memory"):
        session.run(X)
    with pytest.raises(armnn_cli.DeviceError, match="ran out of memory"):
        list(session.run_many([X]))


def test_a_session_frees_its_plans_without_the_garbage_collector():
    gc.disable()
    try:
        session = armnn_cli.load(doubler(), "CpuRef")
        session.run(X)
        plan = weakref.ref(session.plan())
        del session
        assert plan() is None
    finally:
        gc.enable()
