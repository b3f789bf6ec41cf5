"""Running the command: in this process where that is the real thing, and in a child for pipes and signals."""

import io
import json
import subprocess
import sys

import numpy as np
from click.testing import CliRunner

from armnn_cli.cli import main

COMMAND = [sys.executable, "-m", "armnn_cli"]


def _arguments(args):
    """On CpuRef, unless the test is about a backend."""
    args = [str(arg) for arg in args]
    chooses = not args or {"-c", "--compute", "--list-devices"} & set(args)
    return args if chooses else [*args, "-c", "CpuRef"]


def run(*args, stdin=None):
    return CliRunner().invoke(main, _arguments(args), input=stdin, catch_exceptions=False)


def succeed(*args, stdin=None):
    result = run(*args, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return result


def fail(*args, stdin=None, status=1):
    """The one line of error, which must be the last on standard error."""
    result = run(*args, stdin=stdin)
    lines = result.stderr.splitlines()
    assert result.exit_code == status, result.stderr
    assert [line for line in lines if line.startswith("Error: ")] == lines[-1:]
    assert "internal fault" not in lines[-1]
    return lines[-1]


def records(*args, stdin=None):
    return [json.loads(line) for line in succeed(*args, "--json", stdin=stdin).stdout.splitlines()]


def values(*args, stdin=None):
    """For each inference, the values of its first output as a flat list."""
    outputs = [next(iter(record["outputs"].values())) for record in records(*args, stdin=stdin)]
    return [np.ravel(output).tolist() for output in outputs]


def start(*args, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *_arguments(args)], **pipes | streams)


def npy(*arrays):
    content = io.BytesIO()
    for array in arrays:
        np.save(content, array)
    return content.getvalue()
