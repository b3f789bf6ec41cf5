"""The first use of a device is made in a child process, because a broken driver aborts its process."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from armnn_cli.backends.opencl.driver import cache, pocl
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.faults import INSTALL_LINKER, INSTALL_POCL, telling_line
from armnn_cli.errors import DeviceError

if TYPE_CHECKING:
    from subprocess import Popen

SCRIPT = Path(__file__).with_name("trial_script.py")
TIMEOUT_S = 60


class Trial:
    """A pass is remembered on disk, and so is a failure that will last until the machine changes."""

    def __init__(self, device: DeviceInfo) -> None:
        self._device = device
        linker = shutil.which("ld") if device.is_pocl else None
        self.lacks_linker = device.is_pocl and linker is None
        self._key = f"trial\n{device.identity}\n{linker}\n{linker and os.stat(linker).st_mtime_ns}"
        remembered = cache.read(self._key)
        self._fault = None if remembered is None else remembered.decode()
        """Empty once the trial is passed, and None until it is made."""

    def raise_known_fault(self) -> None:
        if self._fault:
            raise DeviceError(self._fault)

    def require_pass(self) -> None:
        with self.meanwhile():
            pass

    @contextmanager
    def meanwhile(self) -> Iterator[None]:
        """Make the trial while the block runs, and raise `DeviceError` after it unless it was passed."""
        self.raise_known_fault()
        if self._fault is not None:
            yield
            return
        with self._start() as child:
            try:
                yield
            except DeviceError:
                self._judge(child)  # If the device is at fault, the trial says why.
                raise
            else:
                self._judge(child)
            finally:
                child.kill()

    def _start(self) -> "Popen[str]":
        import subprocess

        environment = os.environ | {"PYOPENCL_NO_CACHE": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        if self._device.is_pocl:
            pocl.require_room(pocl.ROOM_TO_COMPILE)
            environment["POCL_CACHE_DIR"] = f"{pocl.work_folder()}/trial"
        command = [sys.executable, "-P", str(SCRIPT), *map(str, self._device.position)]
        try:
            return subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        except OSError as error:
            raise DeviceError(f"cannot start {sys.executable!r} to try the device: {error}") from error

    def _judge(self, child: "Popen[str]") -> None:
        import subprocess

        try:
            output, _ = child.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._fault = f"{self._device.name} did not finish a trial kernel in {TIMEOUT_S} s"
        else:
            lasting = "" if child.returncode == 0 else self._lasting_fault(output)
            if lasting is None:
                self._fault = f"{self._device.name} failed a trial kernel: {telling_line(output)}"
            else:
                self._fault = lasting
                cache.write(self._key, lasting.encode())
        self.raise_known_fault()

    def _lasting_fault(self, output: str) -> str | None:
        if "unknown target CPU" in output:
            return f"PoCL {self._device.driver_version} is older than this processor; {INSTALL_POCL}"
        if self.lacks_linker:
            return f"PoCL cannot link kernels; {INSTALL_LINKER}"
        return None
