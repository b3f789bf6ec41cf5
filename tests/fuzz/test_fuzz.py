"""A quick, seeded part of the fuzzing."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("target", "count", "compute"),
    [("models", 500, "CpuRef"), ("models", 25, "CpuAcc"), ("inputs", 500, "CpuRef")],
)
def test_each_case_ends_in_a_result_or_one_line(target, count, compute, request):
    if compute == "CpuAcc":
        request.getfixturevalue("cpu_device")
    command = [sys.executable, "-m", "tests.fuzz", target, f"--count={count}", f"--compute={compute}"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    assert not result.stdout.startswith("0 ran"), "no case got past the checks"
