"""Each option of the backends changes what they do."""

import json
from pathlib import Path

import numpy as np
import pytest

from armnn_cli.runtime import Session
from tests.cli import models
from tests.cli.helpers import fail, succeed, values
from tests.model_builder import ModelBuilder


def convolutions(size, channels):
    model, generator = ModelBuilder(), np.random.default_rng(0)
    y = model.input((1, size, size, channels))
    for _ in range(2):
        weights = generator.normal(0, 0.1, (channels, 3, 3, channels)).astype(np.float32)
        y = model.op("CONV_2D", [y, weights, np.zeros(channels, np.float32)], padding="SAME")
    return models.save(model.build(y))


@pytest.fixture
def on_gpu(cpu_device):
    return "-c", "GpuAcc", "--device", cpu_device


@pytest.fixture
def on_cpu(cpu_device):
    return "-c", "CpuAcc", "--device", cpu_device


def change_made_by(flag, *command):
    """In relative L2."""
    plain, changed = (np.array(values(*command, "--random", *flags)) for flags in ([], [flag]))
    return np.linalg.norm(changed - plain) / np.linalg.norm(plain)


def test_fp16(on_gpu):
    assert 1e-5 < change_made_by("--fp16-turbo-mode", convolutions(4, 8), *on_gpu) < 1e-2


def test_fast_math(on_cpu):
    assert 0 < change_made_by("--enable-fast-math", convolutions(48, 64), *on_cpu) < 1e-3


def test_number_of_threads(on_cpu, monkeypatch):
    threads, run = [], Session.run

    def run_and_count(session, x):
        threads.append(session.backends[0].device.threads)
        return run(session, x)

    monkeypatch.setattr(Session, "run", run_and_count)
    command = convolutions(4, 8), *on_cpu, "--random"
    assert values(*command, "--number-of-threads", 1) == values(*command)
    assert threads[0] == 1


def test_tuning_is_kept_and_read(on_gpu):
    command = convolutions(4, 8), *on_gpu, "--random", "--tuning-path", "tuning.json"
    assert "cannot read the tuning file" in fail(*command)
    tuned = values(*command, "--tuning-level", 1)
    assert all(json.loads(Path("tuning.json").read_text())["devices"].values())
    assert values(*command) == tuned


def test_a_cached_network_is_written_and_read(on_cpu):
    command = convolutions(4, 8), *on_cpu, "--cached-network-filepath", "programs"
    assert "ignoring the cached network" in succeed(*command).stderr
    succeed(*command, "--save-cached-network")
    assert "ignoring" not in succeed(*command).stderr


@pytest.mark.parametrize(
    "flags", ["--save-cached-network --cached-network-filepath", "--tuning-level 1 --tuning-path"]
)
def test_the_backends_files_never_replace_the_model(flags):
    assert "will not write over" in fail(models.echo(), *flags.split(), "model.tflite")


def test_an_option_that_no_backend_heeds_gets_a_note():
    assert "--fp16-turbo-mode has no effect on" in succeed(models.echo(), "--fp16-turbo-mode").stderr
