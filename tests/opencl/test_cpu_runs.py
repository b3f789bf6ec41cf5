"""How the CPU target runs: its workers, its memory and its clock."""

import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.targets.cpu.arena import place_by_size
from armnn_cli.backends.opencl.targets.cpu.processor import INSTRUCTION_SETS, Processor
from armnn_cli.network.memory import Block
from tests.model_builder import ModelBuilder
from tests.oracle import assert_same, litert

SHAPE = (1, 64, 64, 16)


@pytest.fixture(scope="module")
def model(cpu_device):
    """Each layer needs rows that other workers wrote."""
    builder, rng = ModelBuilder(), np.random.default_rng(0)
    result = builder.input(SHAPE)
    for _ in range(4):
        weights = rng.standard_normal((16, 5, 1, 16), np.float32) / 9
        result = builder.op("CONV_2D", [result, weights, np.zeros(16, np.float32)], padding="SAME")
    return builder.build(result)


@pytest.fixture(scope="module")
def cases(model):
    inputs = np.random.default_rng(1).standard_normal((4, *SHAPE), np.float32)
    return [(array, litert(model, array)) for array in inputs]


def check(session, cases, rounds=5):
    for array, expected in cases * rounds:
        assert_same(session.run(array), expected)


def test_threads_share_a_session(model, cases):
    session = armnn_cli.load(model, ["CpuAcc"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shift: check(session, cases[shift:] + cases[:shift]), range(4)))


def test_sessions_take_turns(model, cases):
    sessions = [armnn_cli.load(model, ["CpuAcc"], threads=threads) for threads in (None, None, 1)]
    for session in sessions * 5:
        check(session, cases, rounds=1)


@pytest.mark.parametrize("caller_works", [True, False])
def test_a_run_ends_with_fewer_cores_than_workers(model, cases, monkeypatch, caller_works):
    processor = Processor(37, INSTRUCTION_SETS["plain"], has_host_call=caller_works)
    monkeypatch.setattr(Processor, "of", lambda *_: processor)
    check(armnn_cli.load(model, ["CpuAcc"]), cases)


def test_outputs_belong_to_the_caller(model, cases):
    session = armnn_cli.load(model, ["CpuAcc"])
    outputs = [session.run(array) for array, _ in cases]
    for got, (_, expected) in zip(outputs, cases, strict=True):
        assert_same(got, expected)


def test_inputs_are_read_in_place_or_copied_by_where_they_end(model, cases):
    session = armnn_cli.load(model, ["CpuAcc"])
    pages = mmap.mmap(-1, cases[0][0].nbytes + mmap.PAGESIZE)
    for (values, expected), offset in zip(cases, (4, mmap.PAGESIZE, 100, mmap.PAGESIZE - 4), strict=True):
        array = np.ndarray(SHAPE, np.float32, pages, offset)
        array[...] = values
        assert_same(session.run(array), expected)


def test_events_follow_each_other_without_gaps(model, cases):
    events = armnn_cli.load(model, ["CpuAcc"]).trace(cases[0][0]).events
    assert [event.kind for event in events] == ["transfer", "launch", *["layer"] * 4, "transfer"]
    assert [event.start_ns for event in events[1:]] == pytest.approx([event.end_ns for event in events[:-1]])
    assert sum(event.end_ns - event.start_ns for event in events[2:-1]) > 0


def test_half_precision_is_left_to_the_gpu(model, cases):
    check(armnn_cli.load(model, ["CpuAcc"], fp16=True), cases, rounds=1)


def test_only_buffers_of_one_size_share_memory():
    offsets, size = place_by_size([Block(256, 0, 1), Block(128, 2, 3), Block(256, 4, 5)], 128)
    assert (offsets, size) == ([0, 256, 0], 384)


def test_many_sizes_share_memory_after_all():
    blocks = [Block((1 << 20) + 128 * step, step, step) for step in range(20)]
    assert place_by_size(blocks, 128)[1] == blocks[-1].size
