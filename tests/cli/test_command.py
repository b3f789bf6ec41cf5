"""Help, usage, ExecuteNetwork's command lines, and the flags that choose what runs where."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from armnn_cli import __version__
from armnn_cli.cli import main
from armnn_cli.cli.options import SECTIONS
from armnn_cli.runtime import Session
from tests.cli import models
from tests.cli.helpers import fail, records, run, succeed, values
from tests.cli.models import write
from tests.model_builder import ModelBuilder, constant, tensor

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("args", [[], ["-h"], ["--help"]])
def test_help_leads_with_examples_and_common_options(args):
    text = succeed(*args).stdout
    assert text.index("Examples:") < text.index("--top K") < text.index("--tuning-level")


def test_help_imports_neither_numpy_nor_opencl():
    command = [sys.executable, "-X", "importtime", "-m", "armnn_cli", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports
    assert not re.search("numpy|opencl|PIL", imports)


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    options = [option for section in SECTIONS.values() for option in section]
    assert [o.opts for o in options if not any(re.search(rf"`{flag}[` ]", manual) for flag in o.opts)] == []


def test_version():
    assert succeed("--version").stdout == f"armnn-run {__version__}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--prof", "plain,--profile"),
        ("m -c CpuAcc,CpuR", "plain,CpuAcc,CpuRef"),
        ("m --resize c", "plain,crop"),
        ("m -d in", "file,in"),
        ("mod", "file,mod"),
    ],
)
def test_shell_completion(line, expected):
    words = f"armnn-run {line}"
    shell = {"_ARMNN_RUN_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert CliRunner().invoke(main, [], env=shell).stdout.splitlines()[0] == expected


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--json", "no model was given"),
        ("m --topp 3", "--top"),
        ("m --top 0", "--top"),
        ("m -r -1", "-r"),
        ("m -s 1,x", "not a list of shapes"),
        ("m x -d y", "-d cannot be used with INPUT"),
        ("m x --random", "--random cannot be used with input files"),
        ("m --seed 1", "--seed needs --random"),
        ("m - -", "read only once"),
        ("m --json --output-format npy", "cannot be used with --json"),
        ("m --output-network-details", "needs -e"),
        ("m --max-regression 5", "needs --baseline"),
        ("m --save-cached-network", "needs --cached-network-filepath"),
    ],
)
def test_wrong_usage_exits_2(args, cause):
    assert cause in fail(*args.split(), status=2)


def test_a_bad_model_exits_1():
    assert "No such file" in fail("missing.tflite")
    assert "not a TFLite model" in fail(write("empty.tflite", ""))
    assert "ONNX" in fail("-m", write("model.onnx", "x"))
    assert ".armnn" in fail("-m", write("model.armnn", "x"))


def test_an_unexpected_fault_is_one_line_too(monkeypatch):
    monkeypatch.setattr(Session, "run", lambda *_: 1 / 0)
    result = run(models.echo(), "--random")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "ZeroDivisionError" in result.stderr


@pytest.fixture
def two_sets():
    for name, text in {"a0": "5 6", "b0": "1 2", "a1": "50 60", "b1": "10 20"}.items():
        write(name, text)
    return "-m", models.sum_and_difference()


def test_iterations_go_round_the_sets(two_sets):
    result = succeed(*two_sets, "-c", "CpuRef", "-c", "CpuRef", "-d", "a0,b0,a1,b1", "-I", 3, "-o", "sum")
    assert result.stdout == "sum: 6.0 8.0\nsum: 60.0 80.0\nsum: 6.0 8.0\n"
    assert len(re.findall(r"^Info: Inference time: \d+\.\d\d ms$", result.stderr, re.MULTILINE)) == 3
    assert values(*two_sets, "-d", "a0,b0", "-d", "a1,b1") == [[6, 8], [60, 80]]
    assert "1 set of -d unused" in succeed(*two_sets, "-d", "a0,b0,a1,b1", "-I", 1).stderr


def test_output_files_go_round_too_and_are_written_with_N(two_sets):
    result = succeed(
        *two_sets, "-d", "a0,b0,a1,b1", "-I", 3, "-w", "s0.npy,d0.npy,s1.npy,d1.npy", "-N", "-P", 2
    )
    assert result.stdout == ""
    assert "Overall Inference time" in result.stderr
    assert [np.load(f"{name}.npy")[0, 0] for name in ("s0", "d0", "s1", "d1")] == [6, 4, 60, 40]
    assert "keeps only the last" in succeed(*two_sets, "-d", "a0,b0,a1,b1", "-w", "s0.npy,d0.npy").stderr
    assert np.load("s0.npy")[0, 0] == 60


def test_input_names_order_the_files(two_sets):
    assert values(*two_sets, "-d", "a0,b0", "-i", "b,a", "-o", "difference") == [[-4, -4]]
    assert "leaves out 'b'" in fail(*two_sets, "-d", "a0,b0", "-i", "a")
    assert "there is no input 'c'" in fail(*two_sets, "-i", "a,c")


def test_wrong_counts_are_errors(two_sets):
    assert "-d has 3 files" in fail(*two_sets, "-d", "a0,b0,a1")
    assert "expected 2 values for 'b' float32[1,2], got 4" in fail(
        *two_sets, "-d", f"a0,{write('b', '1 2 3 4')}"
    )


def test_shapes_follow_the_input_names():
    model = models.sum_and_difference(signature=(-1, 2))
    [record] = records(
        model, "-i", "b,a", "-s", "2,2:1,2", "-d", f"{write('b', '1 2 3 4')},{write('a', '0 0')}"
    )
    assert record["outputs"]["difference"] == [[-1, -2], [-3, -4]]
    assert values(model, "-s", "3,2:3,2") == [[0] * 6]


def test_the_threshold_decides_the_exit_status():
    model = models.echo()
    assert "Threshold time - Inference time" in succeed(model, "-r", 60_000).stderr
    assert "2 inferences took longer" in fail(model, "-r", 1e-6, "-I", 2, "-w", "y.npy", status=3)
    assert Path("y.npy").exists()


@pytest.mark.parametrize(
    "flags",
    [
        *("-f tflite-binary", "-y float", "-z float", "-n", "--bf16-turbo-mode", "-R", "-T delegate"),
        *(
            "--import-inputs-if-aligned",
            "--infer-output-shape",
            "--allow-expanded-dims",
            "--parse-unsupported",
        ),
    ],
)
def test_flags_without_work_are_accepted_with_a_note(flags):
    result = succeed("-m", models.echo((1,)), *flags.split())
    assert result.stdout == "y: 0.0\n"
    assert result.stderr.startswith(f"Note: {flags.split()[0]}")


@pytest.mark.parametrize(
    "flags",
    [
        *("-a", "--timeline-profiling", "-g", "--file-format binary", "-j out", "-k in", "-u 150"),
        *("--MLGOTuningFilePath f", "--serialize-to-armnn", "-b plugins", "-T tflite"),
    ],
)
def test_missing_features_are_refused_by_name(flags):
    message = fail("-m", models.echo(), *flags.split(), status=2)
    assert flags.split()[0] in message
    assert "is not supported" in message


def test_signature_and_subgraph():
    model = ModelBuilder()
    model.output(model.op("ABS", [model.input((1,))]))
    second = model.subgraph()
    second.output(second.op("NEG", [second.input((1,))]))
    model.signature("negate", second)
    name = models.save(model.build())
    found = [values(name, "-", *flags, stdin="2") for flags in ([], ["--signature", "negate"], ["-x", 1])]
    assert found == [[[2]], [[-2]], [[-2]]]
    assert "'negate'" in fail(name, "--signature", "other")


def test_rounding():
    """5 * 0.25 is 1.25: rounded once it is 1, and by way of 2.5 and 3 it is 2."""
    model = ModelBuilder()
    x = model.input((1, 1), "int8", scale=1.0)
    weights = constant(np.ones((1, 1), np.int8), scale=1.0)
    y = model.op("FULLY_CONNECTED", [x, weights, None], tensor((1, 1), "int8", scale=4.0))
    name = models.save(model.build(y))
    assert [values(name, "-", *flags, stdin="5") for flags in ([], ["--rounding", "micro"])] == [[[1]], [[2]]]


def test_an_unknown_backend():
    assert "NpuAcc" in fail(models.echo(), "-c", "NpuAcc")


def test_list_devices_gives_what_device_takes(cpu_device):
    devices = [json.loads(line) for line in succeed("--list-devices", "--json").stdout.splitlines()]
    assert f"{cpu_device}: {devices[cpu_device]['name']}" in succeed("--list-devices").stdout
    model = models.echo((1,))
    assert values(model, "-", "-c", "GpuAcc", "--device", cpu_device, stdin="3") == [[3]]
    assert str(len(devices)) in fail(model, "-c", "GpuAcc", "--device", len(devices))
