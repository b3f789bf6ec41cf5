"""A quick, seeded part of the fuzzing."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn_cli
from tests.fuzz.seeds import KINDS


@pytest.mark.parametrize(
    ("target", "count", "compute"),
    [
        ("models", 400, "CpuRef"),
        ("models", 25, "CpuAcc"),
        ("command", 150, "CpuRef"),
        ("inputs", 500, "CpuRef"),
    ],
)
def test_each_case_ends_in_a_result_or_one_line(target, count, compute, request):
    if compute == "CpuAcc":
        request.getfixturevalue("cpu_device")
    command = [sys.executable, "-m", "tests.fuzz", target, f"--count={count}", f"--compute={compute}"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    assert not result.stdout.startswith("0 ran"), "no case got past the checks"


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_runs_before_it_is_mutated(kind):
    model, inputs = kind(np.random.default_rng(0))
    session = armnn_cli.load(model, ["CpuRef"])
    assert len(session.run(*inputs)) == len(session.outputs) > 0
