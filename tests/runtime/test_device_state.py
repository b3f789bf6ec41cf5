"""Variables and loops that stay on an OpenCL device, and the weights that all of a model's programs share."""

import copy
import pickle
import threading

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.execution import weight_files
from armnn_cli.backends.opencl.execution.weights import WeightStore
from armnn_cli.backends.opencl.targets.cpu import backend as cpu_backend
from armnn_cli.network import limits
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import Oracle, assert_matches_litert, assert_same
from tests.runtime.models import assign, read, stateful_builder
from tests.runtime.test_control_flow import counted, dense, loop

ROWS, WIDTH = 6, 4


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def add_cache_update(graph, rows):
    """Writes rows from a table into a cache, and gives the cache's total. An index may be out of range."""
    cache = graph.input((ROWS, WIDTH), name="cache")
    start, index = graph.input((2,), "int32", name="start"), graph.input((rows,), "int32", name="index")
    new = graph.op("GATHER", [floats(10, WIDTH), index])
    updated = graph.op("DYNAMIC_UPDATE_SLICE", [cache, new, start], tensor((ROWS, WIDTH), name="updated"))
    graph.output(graph.op("SUM", [updated, [0]], tensor(name="total")), updated)


@pytest.fixture
def cached(opencl):
    model = ModelBuilder()
    many = model.subgraph()
    for name, graph, rows in (("one", model, 1), ("many", many, 3)):
        add_cache_update(graph, rows)
        model.signature(name, graph)
    return armnn_cli.load(model.build(), signature="one", feedback={"updated": "cache"}, **opencl)


def write(session, row, *indices):
    return session.run(np.int32([row, 0]), np.int32(indices))[0]


def total(*indices):
    return pytest.approx(floats(10, WIDTH)[list(indices)].sum(axis=0), abs=1e-5)


def test_signatures_update_one_cache_on_the_device(cached):
    many = cached.signature("many")
    assert many.plan().workloads[0].workload.state is cached.plan().workloads[0].workload.state is not None
    assert write(many, 0, 1, 2, 3) == total(1, 2, 3)
    assert write(cached, 1, 7) == total(1, 7, 3)
    assert write(many, 3, 4, 5, 6) == total(1, 7, 3, 4, 5, 6)
    cached.reset()
    assert write(cached, 2, 9) == total(9)


def test_a_failed_run_leaves_the_cache_as_it_was(cached):
    write(cached, 0, 1)
    with pytest.raises(armnn_cli.InputError, match="out of range"):
        write(cached, 0, 10)
    assert write(cached, 1, 2) == total(1, 2)


def test_state_on_the_device_is_preserved_and_copied(cached):
    write(cached, 0, 1)
    with cached.preserved_state():
        write(cached, 0, 5)
    cached.profile(np.int32([0, 0]), np.int32([5]), runs=2)
    twins = [pickle.loads(pickle.dumps(cached)), copy.deepcopy(cached)]
    for number, session in enumerate([cached, *twins], 2):
        assert write(session, number, number) == total(1, number)


@pytest.mark.parametrize("is_preserving", [False, True])
def test_a_fork_while_another_thread_has_the_state_gives_the_child_all_of_it(cached, is_preserving):
    state, has_begun, may_end = cached._model.state, threading.Event(), threading.Event()

    def hold():
        with cached.preserved_state() if is_preserving else state.lock:
            write(cached, 1, 5)
            pickle.dumps(cached) if is_preserving else None  # Fetches values that must not last.
            has_begun.set()
            may_end.wait(None if is_preserving else 1.1)

    write(cached, 0, 1)
    thread = threading.Thread(target=hold)
    thread.start()
    has_begun.wait()
    state.before_fork()
    in_child = copy.copy(state)
    in_child.forget_devices()
    (cache,) = in_child.values.values()
    may_end.set()
    thread.join()
    assert cache.sum(axis=0) == (total(1) if is_preserving else total(1, 5))


def test_state_that_a_device_fault_may_have_torn_is_not_used(cached, monkeypatch):
    def fail(inputs):
        raise armnn_cli.DeviceError("the device fell over")

    with monkeypatch.context() as patch:
        patch.setattr(cached.plan().workloads[0].workload, "run", fail)
        with pytest.raises(armnn_cli.DeviceError):
            write(cached, 0, 1)
    with pytest.raises(armnn_cli.DeviceError, match="lost when the device fell over; reset"):
        write(cached, 0, 1)
    cached.reset()
    assert write(cached, 0, 1) == total(1)


def test_variables_may_swap_their_values(opencl):
    model = ModelBuilder()
    x, first, second = (model.input((WIDTH,), name=name) for name in ("x", "first", "second"))
    results = [model.op("NEG", [first]), model.op("ADD", [first, x], tensor((WIDTH,), name="sum"))]
    data = model.build(*results, model.op("RESHAPE", [second, [WIDTH]], tensor((WIDTH,), name="same")))
    session = armnn_cli.load(data, feedback={"sum": "second", "same": "first"}, **opencl)
    seen = [-session.run(np.full(WIDTH, step, np.float32))[0][0] for step in range(1, 7)]
    assert seen == [0, 0, 1, 2, 4, 6]


def test_a_loop_that_assigns_a_variable_is_one_workload(opencl):
    model = stateful_builder()
    condition, body = model.subgraph(), model.subgraph()
    condition.output(condition.op("GREATER", [condition.input((), "int32"), 0], tensor((), "bool")))
    assign(body, body.op("ADD", [read(body), body.input((), "int32")]))
    body.output(body.op("SUB", [body.inputs[0], 1]))
    children = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    model.op("WHILE", [model.input((), "int32")], **children)
    session = armnn_cli.load(model.build(read(model)), **opencl)
    assert [session.run(np.int32(count))[0][0] for count in (3, 0, 2)] == [106, 106, 109]
    (part,) = session.plan().workloads
    assert part.workload.state
    assert {row.backend for row in session.profile(np.int32(2), runs=2).layers} >= set(opencl["compute"])


def with_row(body, rows, time, later, row):
    def bounds(first, rest):
        return body.op("CONCATENATION", [body.op("RESHAPE", [first, [1]]), [rest, rest]], axis=0)

    before = body.op("SLICE", [rows, [0, 0, 0], bounds(time, -1)])
    after = body.op("SLICE", [rows, bounds(later, 0), [-1, -1, -1]])
    return body.op("CONCATENATION", [before, body.op("EXPAND_DIMS", [row, 0]), after], axis=0)


def recurrent_loop(steps=ROWS, width=WIDTH):
    """As Keras writes a recurrent layer that returns its sequence."""
    model = ModelBuilder()
    condition, body = model.subgraph(), model.subgraph()
    for graph in (condition, body):
        graph.input((), "int32"), graph.input((1, width)), graph.input((ROWS, 1, width))
    condition.output(condition.op("LESS", [condition.inputs[0], steps], tensor((), "bool")))
    time, hidden, rows = body.inputs
    later, hidden = body.op("ADD", [time, 1]), dense(body, hidden, floats(width, width) / width**0.5)
    body.output(later, hidden, with_row(body, rows, time, later, hidden))
    results = [tensor((), "int32"), tensor(), tensor()]
    operands = [0, model.input((1, width)), np.zeros((ROWS, 1, width), np.float32)]
    model.op("WHILE", operands, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return model.build(results[2])


@pytest.mark.parametrize("width", [WIDTH, 768])
def test_a_loop_that_fills_rows_is_one_workload(opencl, width):
    runs = [[floats(1, width) * scale] for scale in range(1, 20)]
    session = assert_matches_litert(recurrent_loop(width=width), *runs, **opencl)
    assert len(session.plan().workloads) == 1
    rows = session.profile(*runs[0], runs=2).layers
    (product,) = (row for row in rows if row.family == "FULLY_CONNECTED")
    assert (product.calls, product.macs, product.main.graph) == (ROWS, ROWS * width * width, 2)


def test_a_loop_that_writes_past_its_rows_fails(compute):
    session = armnn_cli.load(recurrent_loop(steps=ROWS + 1), **compute)
    with pytest.raises(armnn_cli.ArmnnError, match="out of range"):
        session.run(floats(1, WIDTH))


def test_an_endless_loop_on_the_device_is_stopped(opencl, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHILE_ITERATIONS", 50)
    data = loop(dense, floats(4, 4) / 3)  # Weights of its own, so that no cached program has another limit.
    session = armnn_cli.load(data, **opencl)
    with pytest.raises(armnn_cli.ModelError, match=r"WHILE .* did not end within 50 iterations"):
        session.run(*counted(51)[0])
    inputs = counted(50)[0]
    assert_same(session.run(*inputs), Oracle(data).run(*inputs))


@pytest.fixture
def layered(monkeypatch, tmp_path):
    """A model with three large weights, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = ModelBuilder()
    x = model.input((8, 128), signature=(-1, 128))
    for scale in (8, 9, 10):
        x = model.op("FULLY_CONNECTED", [x, floats(128, 128) / scale, None])
    return model.build(x)


def large_files(folder):
    return sorted(
        path for path in folder.glob("armnn-cli/*weights/*") if path.stat().st_size >= 4 * 128 * 128
    )


def test_batches_and_threads_share_their_weights(layered, tmp_path, cpu_device):
    session = assert_matches_litert(layered, [floats(8, 128)], [floats(9, 128)], compute=["CpuAcc"])
    assert_matches_litert(layered, compute=["CpuAcc"], threads=1)
    assert len(large_files(tmp_path)) == 3
    segments = set(session.backends[0].weights._homes.values())
    assert sum(segment.memory.nbytes for segment in segments) < 4 * (4 * 128 * 128)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: b"\1" + data[1:]])
def test_damaged_weights_in_the_cache_are_made_again(layered, tmp_path, cpu_device, damage):
    armnn_cli.load(layered, "CpuAcc")
    path = large_files(tmp_path)[0]
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert_matches_litert(layered, compute=["CpuAcc"])
    assert path.read_bytes() == whole


def test_weights_are_split_where_buffers_are_small(layered, cpu_device, monkeypatch):
    monkeypatch.setattr(cpu_backend, "WeightStore", lambda upload, _: WeightStore(upload, 100_000))
    session = assert_matches_litert(layered, compute=["CpuAcc"])
    assert len(set(session.backends[0].weights._homes.values())) >= 3


def test_a_large_model_pushes_no_small_one_out_of_the_cache(layered, tmp_path, cpu_device, monkeypatch):
    armnn_cli.load(layered, "CpuAcc")
    small = large_files(tmp_path)
    monkeypatch.setattr(weight_files, "LARGE_MODEL_BYTES", 300_000)
    monkeypatch.setattr(weight_files, "MOST_BYTES_OF_LARGE_MODELS", 600_000)
    for scale in (1, 2):
        model = ModelBuilder()
        data = model.build(
            model.op("FULLY_CONNECTED", [model.input((8, 256)), floats(512, 256) / scale, None])
        )
        armnn_cli.load(data, "CpuAcc")
    assert len(large_files(tmp_path)) == 4
    assert set(small) < set(large_files(tmp_path))
