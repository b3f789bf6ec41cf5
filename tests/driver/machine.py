"""A machine of one's own for a test: new processes with their own cache, folders and faults."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from tests.runtime.models import doubler

RUN_MODEL = """
import logging, os, sys
import armnn_cli
logging.basicConfig(format="%(message)s")
logging.getLogger("armnn_cli.progress").setLevel("INFO")
logging.getLogger("armnn_cli.progress").propagate = False
logging.getLogger("armnn_cli.progress").addHandler(logging.StreamHandler(sys.stdout))
{before}
try:
    session = armnn_cli.load("model.tflite", **{options!r})
    assert session.run([[1, 2, 3, 4]])[0].tolist() == [[2, 4, 6, 8]]
except armnn_cli.ArmnnError as error:
    sys.exit(str(error))
{after}
print(session.plan().workloads[0].backend)
"""


@dataclass
class Outcome:
    backend: str | None
    """Where the model ran and gave the right answer; None after an expected failure."""
    compiled: bool
    notes: list[str]


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache" / "armnn-cli"
        self.environment = os.environ | {
            "XDG_CACHE_HOME": str(self.cache.parent),
            "TMPDIR": str(folder / "tmp"),
        }
        (folder / "tmp").mkdir(exist_ok=True)
        (folder / "model.tflite").write_bytes(doubler())

    def start(self, before="", after="", **options):
        """Run the model in a new process, with `before` and `after` as code around it."""
        script = RUN_MODEL.format(
            before=textwrap.dedent(before), after=textwrap.dedent(after), options=options
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", script], cwd=self.folder, env=self.environment, **pipes
        )

    def run(self, *code, **options):
        return outcome_of(self.start(*code, **options))

    def install_linker(self, script):
        """Put a shell script first on the path as `ld`."""
        linker = self.folder / "bin" / "ld"
        linker.parent.mkdir()
        linker.write_text(f"#!/bin/sh\n{script}\n")
        linker.chmod(0o755)
        self.environment["PATH"] = f"{linker.parent}{os.pathsep}{self.environment['PATH']}"

    def files(self):
        return sorted(path for path in self.cache.parent.rglob("*") if path.is_file())


def outcome_of(process):
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode in (0, 1) and "Traceback" not in errors, errors
    backend = output.split()[-1] if process.returncode == 0 else None
    return Outcome(backend, "compiling" in output, errors.splitlines())
