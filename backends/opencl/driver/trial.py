"""The first kernel on a device is launched in a child process, to see whether the driver works."""

import os
import shutil
from typing import TYPE_CHECKING

from armnn_cli.backends.opencl.driver import cache, children, pocl
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.faults import INSTALL_LINKER, INSTALL_POCL, telling_line
from armnn_cli.errors import DeviceError

if TYPE_CHECKING:
    from subprocess import Popen

TIMEOUT_S = 60


class Trial:
    """A pass is remembered on disk, and so is a failure that lasts until the software changes."""

    def __init__(self, device: DeviceInfo) -> None:
        self._device = device
        linker = shutil.which("ld") if device.is_pocl else None
        self.lacks_linker = device.is_pocl and linker is None
        changed = [os.stat(path).st_mtime_ns for path in (linker, children.SCRIPT) if path]
        self._key = f"trial\n{device.identity}\n{linker}\n{changed}"
        remembered = cache.read(self._key)
        self._fault = None if remembered is None else remembered.decode()
        """Empty once the trial is passed, and None until it has ended."""
        self._child: Popen[str] | None = None

    @property
    def has_ended(self) -> bool:
        return self._fault is not None

    def begin(self) -> None:
        """Make the trial in the background, unless its result is known. Raises if that is a fault."""
        if self._fault:
            raise DeviceError(self._fault)
        if self._fault is None and self._child is None:
            folder = pocl.folder_for_child() if self._device.is_pocl else pocl.work_folder()
            self._child = children.start("trial", self._device, folder)

    def require_pass(self) -> None:
        self.begin()
        if self._fault is None and self._child is not None:
            self._fault = self._judge(self._child)
        if self._fault:
            raise DeviceError(self._fault)

    def _judge(self, child: "Popen[str]") -> str:
        import subprocess

        try:
            output, _ = child.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            children.stop(child)
            return f"{self._device.name} did not finish a trial kernel in {TIMEOUT_S} s"
        if child.returncode == 0:
            fault = ""
        elif "unknown target CPU" in output:
            fault = f"PoCL {self._device.driver_version} is older than this processor; {INSTALL_POCL}"
        elif self.lacks_linker:
            fault = f"PoCL cannot link kernels; {INSTALL_LINKER}"
        else:
            return f"{self._device.name} failed a trial kernel: {telling_line(output)}"
        cache.write(self._key, fault.encode())
        return fault
