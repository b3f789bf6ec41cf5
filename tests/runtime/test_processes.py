import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import armnn_cli
from tests.optimizer.layers import floats
from tests.runtime.manual import example
from tests.runtime.models import accumulator, doubler, ints


def test_a_pickled_session_needs_no_file_and_keeps_its_settings(compute, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(doubler())
    session = armnn_cli.load(path, input_shapes=[(3, 4)], **compute)
    path.unlink()
    copy = pickle.loads(pickle.dumps(session))
    assert [backend.id for backend in copy.backends] == compute["compute"]
    np.testing.assert_array_equal(copy.run(floats(3, 4))[0], 2 * floats(3, 4))


def test_a_pickled_session_takes_a_copy_of_its_state():
    add = armnn_cli.load(accumulator(), "CpuRef")
    add.run(ints(1, 2))
    add_copy, peek_copy = pickle.loads(pickle.dumps((add, add.signature("peek"))))
    add_copy.run(ints(1, 2))
    assert peek_copy.run()[0].tolist() == [102, 204]
    assert add.run(ints(0, 0))[0].tolist() == [101, 202]


def test_the_dask_recipe_of_the_manual(tmp_path, monkeypatch):
    from dask.distributed import Client

    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(doubler())
    samples = floats(40, 4)
    np.save("samples.npy", samples)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        names = {"client": client}
        exec(example("python.md", "dask"), names)
    np.testing.assert_array_equal(names["scores"], 2 * samples)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs /proc")
@pytest.mark.parametrize("model", [doubler, accumulator])
def test_many_runs_leak_no_memory(compute, model):
    """The devices here are CPUs, so their memory is the process's too."""
    session = armnn_cli.load(model(), **compute)
    inputs = session.input_arrays()
    sizes = []
    for runs in (2_000, 10_000):
        for _ in range(runs):
            session.run(*inputs)
        sizes.append(resident_bytes())
    assert sizes[1] - sizes[0] < 256 << 10
