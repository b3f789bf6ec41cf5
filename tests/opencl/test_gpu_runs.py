"""GpuAcc's streams, threads, profiles and tuning."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.targets.gpu.common import workload
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from tests.opencl import gpu_models
from tests.oracle import Oracle, assert_matches_litert, assert_same

MODEL = gpu_models.squeeze_and_excite("int8")
STREAM = 170
"""Past the first single runs, two whole batches and a part of one."""


def samples(model, count):
    oracle, rng = Oracle(model), np.random.default_rng(0)
    inputs = [oracle.random_inputs(rng) for _ in range(count)]
    return inputs, [oracle.run(*each) for each in inputs]


@pytest.fixture
def batches(monkeypatch):
    """Makes streams batch however slow they are, and lists the sizes of the batches."""
    sizes, results = [], workload._results
    monkeypatch.setattr(workload, "_SLOWER_THAN_STREAM", 0)
    monkeypatch.setattr(workload, "_results", lambda run, count: sizes.append(count) or results(run, count))
    return sizes


@pytest.mark.parametrize("model", [MODEL, gpu_models.attention()], ids=["int8", "float32"])
def test_a_stream_is_batched_even_if_it_refills_one_array(gpu_acc, batches, model):
    session, (inputs, expected) = armnn_cli.load(model, **gpu_acc), samples(model, STREAM)
    arrays = session.input_arrays()

    def refilled():
        for (values,) in inputs:
            arrays[0][...] = values
            yield arrays

    for outputs, wanted in zip(list(session.run_many(refilled())), expected, strict=True):
        assert_same(outputs, wanted)
    assert [size for size in batches if size] == [64, 64, 10]


def test_a_bad_item_in_a_batch_comes_after_the_results_before_it(gpu_acc, batches):
    session, (inputs, expected) = armnn_cli.load(MODEL, **gpu_acc), samples(MODEL, 100)
    results = session.run_many([*inputs, [np.zeros(3, np.int8)]])
    for wanted in expected:
        assert_same(next(results), wanted)
    with pytest.raises(armnn_cli.InputError):
        next(results)


def test_an_abandoned_stream_leaves_the_session_sound(gpu_acc, batches):
    session, (inputs, expected) = armnn_cli.load(MODEL, **gpu_acc), samples(MODEL, STREAM)
    for _ in zip(range(40), session.run_many(inputs), strict=False):
        pass
    for outputs, wanted in zip(session.run_many(inputs[::-1]), expected[::-1], strict=True):
        assert_same(outputs, wanted)


def test_threads_agree(gpu_acc):
    session, (inputs, expected) = armnn_cli.load(MODEL, **gpu_acc), samples(MODEL, 200)
    with ThreadPoolExecutor(4) as pool:
        for outputs, wanted in zip(pool.map(lambda each: session.run(*each), inputs), expected, strict=True):
            assert_same(outputs, wanted)


def test_a_profile_has_every_operator_and_the_device_has_ceilings(gpu_acc):
    session = armnn_cli.load(MODEL, **gpu_acc)
    events = session.trace(*session.input_arrays()).events
    assert {index for event in events for layer in event.layers for index in layer.operators} == set(range(5))
    assert all(one.end_ns <= other.start_ns for one, other in pairwise(events))
    ceilings = session.backends[0].ceilings()
    assert min(*ceilings.gflops.values(), ceilings.gbytes_per_s, ceilings.step_us) > 0


def test_tuning_is_kept_and_then_used(gpu_acc, tmp_path):
    path = tmp_path / "tuning.json"
    assert_matches_litert(MODEL, tuning_level=1, tuning_path=path, **gpu_acc)
    saved = path.read_text()
    assert len(json.loads(saved)["devices"]) == 1
    assert_matches_litert(MODEL, tuning_path=path, **gpu_acc)
    assert path.read_text() == saved


def test_a_kept_group_size_is_the_one_that_runs(cpu_device, tmp_path):
    path = tmp_path / "tuning.json"
    options = {"compute": ["GpuAcc"], "device": cpu_device, "tuning_path": path}
    armnn_cli.load(MODEL, tuning_level=1, **options)
    path.write_text(path.read_text().replace(": 64", ": 8").replace(": 128", ": 8"))
    session = assert_matches_litert(MODEL, **options)
    assert session.plan().workloads[0].workload._singles.take().executable.image.settings["group_size"] == 8


def test_a_tuning_file_of_version_1_opens_and_keeps_its_entries(tmp_path):
    path = tmp_path / "tuning.json"
    path.write_bytes(Path(__file__).with_name("tuning_version_1.json").read_bytes())
    TuningFile(path, "another GPU", may_be_new=False).update({"network 0": {"group_size": 64}})
    settings = TuningFile(path, "NVIDIA H100 80GB HBM3", may_be_new=False).settings
    assert settings["plain 1x196x64x6 bytes 1 loads 1"]["depth_warps"] == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read the tuning file"),
        (b"\xff\x00 notes", "not a tuning file"),
        (b'{"format": "armnn-run tuning", "version": 2, "devices": {}}', "from a later release"),
    ],
)
def test_a_bad_tuning_file_is_named_and_left_alone(gpu_acc, tmp_path, content, cause):
    path = tmp_path / "tuning.json"
    if content:
        path.write_bytes(content)
    with pytest.raises(armnn_cli.InputError, match=cause):
        armnn_cli.load(MODEL, tuning_path=path, tuning_level=int(content is not None), **gpu_acc)
    assert content is None or path.read_bytes() == content
