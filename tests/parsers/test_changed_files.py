"""A session answers from the model that it loaded, or raises, whatever happens to its file."""

import os
import pickle
import sys
import threading
import time
from unittest import mock

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.reference.workload import KernelCall
from armnn_cli.parsers import parse, source
from tests.model_builder import ModelBuilder

WIDTH = 64


def summing(weight):
    model = ModelBuilder()
    x = model.input((1, WIDTH), signature=(-1, WIDTH))
    weights = np.full((WIDTH, WIDTH), weight, np.float32)
    return model.build(model.op("FULLY_CONNECTED", [x, weights, None]))


def answer(session, rows=1):
    (total,) = np.unique(session.run(np.ones((rows, WIDTH), np.float32))[0])
    return total / WIDTH


def overwrite(path):
    path.write_bytes(summing(2))


def truncate(path):
    path.write_bytes(b"")


def overwrite_with_the_old_date(path):
    status = path.stat()
    overwrite(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.tflite").write_bytes(summing(1))
    time.sleep(0.02)  # A file's dates move in ticks of some milliseconds.
    return tmp_path / "model.tflite"


@pytest.fixture
def mapped(monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES_READ_WHOLE", 0)


@pytest.mark.parametrize("change", [overwrite, truncate])
def test_a_small_model_no_longer_needs_its_file(change, path, compute):
    session = armnn_cli.load(path, **compute)
    change(path)
    assert answer(session) == answer(session, rows=2) == 1


@pytest.mark.parametrize("change", [overwrite, truncate, overwrite_with_the_old_date])
def test_a_mapped_model_raises_when_it_needs_weights_that_have_changed(change, path, mapped, compute):
    session = armnn_cli.load(path, **compute)
    change(path)
    uses = [lambda: answer(session, rows=2), lambda: pickle.dumps(session)]
    if compute["compute"] == ["CpuRef"]:
        uses.append(lambda: answer(session))
    else:
        assert answer(session) == 1
    for use in uses:
        with pytest.raises(armnn_cli.ModelError, match="has changed since it was loaded"):
            use()


def test_a_mapped_model_survives_what_leaves_its_contents_alone(path, mapped):
    session, old = armnn_cli.load(path, "CpuRef"), path.with_suffix(".old")
    changes = [lambda: path.chmod(0o400), lambda: path.rename(old), lambda: overwrite(path), old.unlink]
    for rows, change in enumerate(changes, 1):
        time.sleep(0.01)
        change()
        assert answer(session, rows) == 1


def test_a_constant_output_is_kept(tmp_path, mapped):
    model, values = ModelBuilder(), np.arange(999, dtype=np.float32)
    (path := tmp_path / "model.tflite").write_bytes(model.build(model.op("RESHAPE", [values, [-1]])))
    session = armnn_cli.load(path, "CpuRef")
    truncate(path)
    np.testing.assert_array_equal(session.run()[0], values)


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_file_that_is_open_for_writing_is_read_whole(path, mapped):
    with path.open("r+b") as file:
        session = armnn_cli.load(path, "CpuRef")
        file.truncate(0)
    assert answer(session) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_writer_waits_while_weights_are_read(path, mapped):
    network, writer = parse(path), threading.Thread(target=truncate, args=[path])
    with network.file.reading():
        writer.start()
        writer.join(0.2)
        assert network.graphs[0].layers[0].inputs[1].data.sum() == WIDTH**2
    writer.join()
    assert path.stat().st_size == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_without_a_lease_a_run_survives_a_file_that_is_cut_short(path, mapped, monkeypatch):
    monkeypatch.setattr("fcntl.fcntl", mock.Mock(side_effect=PermissionError))
    session, run_step = armnn_cli.load(path, "CpuRef"), KernelCall.run
    monkeypatch.setattr(KernelCall, "run", lambda *arguments: truncate(path) or run_step(*arguments))
    with pytest.raises(armnn_cli.ModelError, match="has changed"):
        answer(session)


@pytest.mark.parametrize("most_bytes", [0, 1 << 20])
def test_the_identity_follows_the_contents(most_bytes, path, monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES_READ_WHOLE", most_bytes)
    first, again = parse(path).file.identity, parse(path).file.identity
    overwrite_with_the_old_date(path)
    assert first == again != parse(path).file.identity
