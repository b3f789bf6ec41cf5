"""Many samples in one command: order, state, faults, pipes, signals and terminals."""

import os
import signal
import subprocess
import sys
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from armnn_cli.runtime import Session
from tests.cli import models
from tests.cli.helpers import fail, npy, records, run, start, succeed, values
from tests.cli.models import write

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
PATIENCE_S = 60


@pytest.fixture
def started():
    """As `start`; a child that hangs is killed, which fails the test instead of hanging it."""
    children = []

    def start_watched(*args, **streams):
        child = start(*args, **streams)
        watchdog = threading.Timer(PATIENCE_S, child.kill)
        watchdog.start()
        children.append((child, watchdog))
        return child

    yield start_watched
    for child, watchdog in children:
        watchdog.cancel()
        child.kill()
        child.wait()


def send(child, content):
    child.stdin.write(content)
    child.stdin.flush()


def test_files_in_order_and_a_folder_sorted():
    for name, value in {"b.txt": 2, "a.txt": 1, ".hidden": 9, "c.txt": 3}.items():
        write(f"in/{name}", str(value))
    found = records(models.echo((1,)), write("z.txt", "0"), "in")
    names = ["z.txt", *(os.path.join("in", f"{name}.txt") for name in "abc")]
    assert [(each["input"], each["outputs"]["y"]) for each in found] == [
        (n, [i]) for i, n in enumerate(names)
    ]


def test_an_empty_folder_and_a_missing_file():
    os.mkdir("empty")
    assert "holds no input files" in fail(models.echo(), "empty")
    assert fail("model.tflite", "gone.npy") == "Error: cannot read gone.npy: No such file or directory"


def test_files_from_a_file_or_standard_input():
    model, listing = models.echo((1,)), f"{write('b b.txt', '2')}\r\n\r\n{write('a.txt', '1')}\r\n"
    assert values(model, "--files-from", write("list", listing)) == [[2], [1]]
    assert values(model, "--files-from", "-", stdin=listing) == [[2], [1]]


def test_keep_going_runs_the_rest_and_exits_1():
    inputs = [write("a.txt", "1"), write("b.txt", "1 one"), write("c.txt", "99"), write("d.txt", "4")]
    stopped, went_on = (run(models.lookup(), *inputs, *flags) for flags in ([], ["--keep-going"]))
    assert (stopped.exit_code, stopped.stdout) == (1, "y: 10.0\n")
    assert (went_on.exit_code, went_on.stdout) == (1, "y: 10.0\ny: 40.0\n")
    reported = [line.split(": ")[1] for line in went_on.stderr.splitlines()]
    assert reported == ["b.txt", "c.txt", "2 inputs of 4 failed"]


@pytest.mark.parametrize("workers", [1, 3])
def test_a_fault_within_a_stream_is_pinned_on_its_sample(workers):
    result = run(models.lookup(), "-", "-P", workers, "--keep-going", stdin="0 1 99 3 4 0 1 2 3 4")
    assert result.stdout.split()[1::2] == [f"{10.0 * x}" for x in (0, 1, 3, 4, 0, 1, 2, 3, 4)]
    assert "sample 2" in result.stderr


@pytest.mark.parametrize("flags", [[], ["-I", 1]], ids=["streamed", "timed"])
def test_a_thread_pool_runs_inferences_at_once_and_keeps_their_order(flags, monkeypatch):
    workers, original = set(), Session.run

    def run_slowly(session, x):
        workers.add(threading.get_ident())
        time.sleep(0.01 * (x.item() % 3))
        return original(session, x)

    monkeypatch.setattr(Session, "run", run_slowly)
    numbers = " ".join(map(str, range(12)))
    assert values(models.echo((1,)), "-", "-P", 4, *flags, stdin=numbers) == [[x] for x in range(12)]
    assert len(workers) > 1


def test_state_lasts_within_a_file_and_across_iterations():
    model, files = models.accumulator(), [write("a.txt", "1 2"), write("b.txt", "10")]
    assert values(model, *files) == [[1], [3], [10]]
    assert values(model, *files, "-P", 4) == [[1], [3], [10]]
    assert values(model, *files, "--keep-state") == [[1], [3], [13]]
    assert values(model, "b.txt", "b.txt", "-I", 2) == [[10], [20], [10], [20]]
    assert values(model, "-d", "b.txt", "-I", 3) == [[10], [20], [30]]
    assert values(model, "-d", "b.txt,b.txt") == [[10], [10]]


@pytest.mark.parametrize(
    ("flags", "sample"),
    [
        (["-"], b"1 2\n"),
        (["-", "-P", 2], npy(np.float32([1, 2]))),
        (["-", "--input-format", "raw"], np.float32([1, 2]).tobytes()),
        (["-", "--input-format", "json"], b"[1, 2]\n"),
        (["--files-from", "-"], b"x.txt\n"),
    ],
    ids=["text", "npy", "raw", "json", "paths"],
)
def test_a_live_pipe_gets_each_answer_before_it_sends_more(started, flags, sample):
    write("x.txt", "1 2")
    child = started(models.echo((2,)), *flags)
    for _ in range(3):
        send(child, sample)
        assert child.stdout.readline() == b"y: 1.0 2.0\n"
    assert child.communicate() == (b"", b"")
    assert child.returncode == 0


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_a_live_pipe_is_answered_by_the_opencl_backends(started, backend, cpu_device):
    child = started(models.echo((2,)), "-", "-c", backend, "--device", cpu_device)
    for count in (1, 40, 1):
        send(child, b"1 2\n" * count)
        assert list(islice(child.stdout, count)) == [b"y: 1.0 2.0\n"] * count


@needs_posix
def test_head_ends_an_endless_stream_quietly(started):
    with open("/dev/zero", "rb") as zeros:
        child = started(models.echo((1,)), "-", "--input-format", "raw", stdin=zeros)
    assert child.stdout.readline() == b"y: 0.0\n"
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == (b"", 0)


@needs_posix
def test_writing_to_dev_stdout_keeps_the_file_behind_it(started):
    with open(write("log", "earlier\n"), "ab") as log:
        assert started(models.echo((1,)), "-N", "-w", "/dev/stdout", stdout=log).wait() == 0
    assert Path("log").read_text() == "earlier\ny, Float32 : 0.0\n"


def test_head_does_not_cost_the_files(started):
    child = started(models.echo((1,)), "-", "-w", "y.csv")
    child.stdout.close()
    send(child, b"1 2 3\n")
    child.stdin.close()
    assert (child.stderr.read(), child.wait()) == (b"", 0)
    assert Path("y.csv").read_text() == "1.0\n2.0\n3.0\n"


@needs_posix
@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 1), (signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_a_signal_ends_quietly_and_leaves_no_partial_file(started, number, workers):
    child = started(models.echo((1,)), "-", "-w", "y.csv", "-P", workers)
    send(child, b"1 2\n")
    assert list(islice(child.stdout, 2)) == [b"y: 1.0\n", b"y: 2.0\n"]
    child.send_signal(number)
    assert (child.stderr.read(), child.wait()) == (b"", 128 + number)
    assert os.listdir() == ["model.tflite"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("size", [4096, 16384], ids=["read in turn", "read ahead"])
def test_memory_stays_flat_on_an_endless_stream(started, size):
    formats = ["--input-format", "raw", "--output-format", "raw"]
    with open("/dev/zero", "rb") as zeros:
        child = started(models.echo((size,), "int8"), "-", *formats, stdin=zeros)

    def peak_after(samples):
        for _ in range(samples):
            child.stdout.read(size)
        status = Path(f"/proc/{child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])

    early = peak_after(2_000)
    assert peak_after(10_000) - early < 10_000  # In kB. Keeping the samples would take 40,000 or more.


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    return seen


@needs_posix
def test_progress_on_a_terminal(started):
    terminal, other_end = os.openpty()
    child = started(models.echo((1,)), write("a.txt", "1"), "-", stderr=other_end)
    os.close(other_end)
    assert b"[############............] 1/2" in read_until(terminal, b"left")
    assert child.communicate(b"2\n")[0] == b"y: 1.0\ny: 2.0\n"


@needs_posix
def test_a_terminal_gets_a_summary_and_no_binary_data(started):
    model, (terminal, other_end) = models.echo((100,), "int32"), os.openpty()
    numbers = write("x.txt", " ".join(map(str, range(100))))
    started(model, numbers, stdout=other_end, stderr=subprocess.DEVNULL)
    refused = started(model, numbers, "--output-format", "npy", stdout=other_end)
    os.close(other_end)
    summary = b"y: 0 1 2 3 4 ... 95 96 97 98 99 (int32[100], min 0, max 99 at 99)"
    assert read_until(terminal, b"\n").strip() == summary
    assert b"on a terminal" in refused.stderr.read()
    assert len(succeed(model, numbers).stdout.split()) == 101
