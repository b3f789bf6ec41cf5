"""An opened device, and the building of programs for it."""

import contextlib
import hashlib
import logging
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cache, pocl
from armnn_cli.backends.opencl.driver.builders import builder_for
from armnn_cli.backends.opencl.driver.bundle import Bundle
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo, Kind, find_device, list_devices
from armnn_cli.backends.opencl.driver.faults import INSTALL_POCL
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError, NoDeviceError

# What PYOPENCL_NO_CACHE sets, had it been there when pyopencl was imported. Its caches hold pickles, and
# raise when they are damaged or cannot be written.
cl._PYOPENCL_NO_CACHE = True

NO_WARNINGS = "-w"

progress = logging.getLogger("armnn_cli.progress")
_lock = threading.RLock()


class Device:
    """One backend's view of a device. All views of a device share its context."""

    def __init__(self, info: DeviceInfo, options: BackendOptions) -> None:
        self.name, self.kind, self.identity = info.name, info.kind, info.identity
        self._builder = builder_for(info)
        self.cl_device, self.context = info.cl_device, self._builder.context
        units = info.cl_device.max_compute_units
        self.threads = min(options.threads or units, units)
        """How many work-groups a CPU should run at once."""
        self._bundle = None
        if options.cached_network is not None:
            self._bundle = Bundle(Path(options.cached_network), info.identity, options.save_cached_network)

    def build(self, source: str, build_options: str = "") -> cl.Program:
        """A program that is ready to launch, compiled only if no cache has it."""
        options, program = f"{NO_WARNINGS} {build_options}", None
        key = self._key(options, source)
        with _building():
            binary = (self._bundle and self._bundle.read(key)) or cache.read(key)
            if binary:
                with contextlib.suppress(DeviceError):
                    program = self._builder.load(binary, options)
            if not binary or program is None:
                progress.info("compiling for %s", self.name)
                program, binary = self._builder.compile(source, options)
                cache.write(key, binary)
            if self._bundle:
                self._bundle.add(key, binary)
        return program

    def kernel_names(self, source: str) -> str:
        """The kernels that a source declares here. Behind `#if`, they tell what the compiler supports."""
        key = self._key("kernel names", source)
        names = cache.read(key)
        if names is None:
            with _building():
                names = self._builder.kernel_names(source, NO_WARNINGS)
            cache.write(key, names)
        return names.decode()

    def _key(self, *parts: str) -> str:
        return hashlib.sha256("\0".join((self.identity, *parts)).encode()).hexdigest()


def open_device(kind: Kind, options: BackendOptions) -> Device:
    """The device that `options.device` names, or else the first of that kind that works."""
    *earlier, last = _candidates(kind, options.device)
    with _lock:
        for info in earlier:
            with contextlib.suppress(DeviceError):
                builder_for(info).trial.require_pass()
                return Device(info, options)
        builder_for(last).get_ready()
        return Device(last, options)


def _candidates(kind: Kind, index: int | None) -> list[DeviceInfo]:
    if index is not None:
        chosen = find_device(index)
        if kind == "cpu" and chosen.kind != "cpu":
            raise NoDeviceError(f"device {index} ({chosen.name}) is not a CPU")
        return [chosen]
    candidates = [device for device in list_devices() if device.kind == kind]
    if not candidates:
        if kind == "cpu":
            pocl.require_room(pocl.ROOM_TO_START)  # Without it, PoCL offers no device.
        advice = f"; {INSTALL_POCL}" if kind == "cpu" else ""
        raise NoDeviceError(f"no OpenCL driver offers a {kind.upper()}{advice}")
    return candidates


@contextlib.contextmanager
def _building() -> Iterator[None]:
    with _lock, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        yield
