"""Tokens a second in --benchmark."""

import subprocess
import sys

import pytest

from tests.cli.helpers import records, succeed
from tests.profiling import models
from tests.tasks.language_models import Export


def saved(folder, **choices):
    return models.saved(folder, Export(**choices).sections()[0][1])


@pytest.mark.parametrize(("extra_input", "chunk"), [("", 16), ("unknown", 4)])
def test_a_language_model_has_a_rate_for_each_phase(tmp_path, extra_input, chunk):
    (record,) = records(saved(tmp_path, extra_input=extra_input), "--benchmark", "-I", 3)
    phases = record["phases"]
    assert [(each["signature"], each["tokens"]) for each in phases] == [
        (f"prefill_{chunk}", chunk),
        ("decode", 1),
    ]
    assert record["tokens_per_s"] == {
        "prefill": pytest.approx(chunk * 1e3 / phases[0]["time_ms"]),
        "decode": pytest.approx(1e3 / phases[1]["time_ms"]),
    }


def test_the_text_has_them_too(tmp_path):
    lines = succeed(saved(tmp_path), "--benchmark", "-I", 3).stdout.splitlines()
    assert [line.split()[0] for line in lines if "tokens/s" in line] == ["Prefill", "Decode"]


def test_other_models_have_none(tmp_path):
    (record,) = records(models.saved(tmp_path, models.convolutional()), "--benchmark", "-I", 3)
    assert "tokens_per_s" not in record


def test_it_needs_no_text_extra(tmp_path):
    script = "import sys; sys.modules['tokenizers'] = None; from armnn_cli.cli import main; main()"
    command = [sys.executable, "-c", script, saved(tmp_path), "--benchmark", "-I", "1", "-c", "CpuRef"]
    assert "tokens/s" in subprocess.run(command, capture_output=True, text=True).stdout
