"""Child processes that use a device for us, because a driver that fails may abort its process."""

import atexit
import base64
import contextlib
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from armnn_cli.backends.opencl.driver import child_script, pocl
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.faults import telling_line
from armnn_cli.errors import DeviceError

if TYPE_CHECKING:
    from subprocess import Popen

SCRIPT = Path(child_script.__file__)
Wanted = Literal["binary", "kernel names"]


def start(task: str, device: DeviceInfo, pocl_folder: Path | None) -> "Popen[str]":
    import subprocess  # A warm start has no need of it.

    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        "PYOPENCL_NO_CACHE": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "POCL_CACHE_DIR": str(pocl_folder or pocl.NO_FOLDER),
    }
    renaming = pocl.processor_renaming(device.driver_version) if device.is_pocl else ()
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", SCRIPT, task, *map(str, device.address), *renaming],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=0,  # Ctrl-C is for us, and must not look like the driver's failure.
        )
    except OSError as error:
        raise DeviceError(f"cannot start {sys.executable!r} to try the device: {error.strerror}") from error
    atexit.register(stop, child)
    return child


def stop(child: "Popen[str]") -> None:
    with contextlib.suppress(BrokenPipeError), child:
        child.kill()


class Compiler:
    """Compiles for PoCL, whose LLVM aborts on code that it cannot translate or link.

    One child serves all builds, since the first in a process takes half a second more than the others.
    """

    def __init__(self, device: DeviceInfo) -> None:
        self._device = device
        self._child: Popen[str] | None = None
        self._folder: Path | None = None

    def build(self, source: str, options: str, wanted: Wanted) -> bytes:
        pocl.require_room(pocl.ROOM_TO_COMPILE)
        child = self._running_child()
        try:
            return _ask(child, json.dumps([source, options, wanted]))
        except BaseException:
            stop(child)
            raise

    def _running_child(self) -> "Popen[str]":
        if self._child and self._folder and self._child.poll() is None and self._folder.exists():
            return self._child
        if self._child:
            stop(self._child)
        self._folder = pocl.folder_for_child()
        self._child = start("serve", self._device, self._folder)
        return self._child


def _ask(child: "Popen[str]", request: str) -> bytes:
    assert child.stdin and child.stdout
    with contextlib.suppress(BrokenPipeError):
        print(request, file=child.stdin, flush=True)
    log = []
    for line in child.stdout:
        if line.startswith(child_script.REPLY) and line.endswith("\n"):
            return base64.b64decode(line.removeprefix(child_script.REPLY))
        log.append(line)
    raise DeviceError(f"OpenCL failed while building a kernel: {telling_line(''.join(log))}")
