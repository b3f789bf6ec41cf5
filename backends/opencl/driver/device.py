"""An opened device, and the building of programs for it."""

import contextlib
import functools
import hashlib
import logging
import threading
import warnings
from pathlib import Path

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cache, pocl
from armnn_cli.backends.opencl.driver.bundle import Bundle
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo, Kind, find_device, list_devices
from armnn_cli.backends.opencl.driver.faults import INSTALL_POCL, device_errors
from armnn_cli.backends.opencl.driver.trial import Trial
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError, NoDeviceError

# What PYOPENCL_NO_CACHE sets, had it been there when pyopencl was imported. Its caches hold pickles, and
# raise when they are damaged or cannot be written.
cl._PYOPENCL_NO_CACHE = True

progress = logging.getLogger("armnn_cli.progress")
_lock = threading.RLock()


class Device:
    """One backend's view of a device. All views of a device share its context."""

    def __init__(self, info: DeviceInfo, options: BackendOptions) -> None:
        self.name, self.kind, self.cl_device, self.identity = (
            info.name,
            info.kind,
            info.cl_device,
            info.identity,
        )
        self.context = _context(info)
        units = info.cl_device.max_compute_units
        self.threads = min(options.threads or units, units)
        """How many work-groups a CPU should run at once."""
        self._info = info
        self._bundle = None
        if options.cached_network is not None:
            self._bundle = Bundle(Path(options.cached_network), info.identity, options.save_cached_network)

    def build(self, source: str, build_options: str = "") -> cl.Program:
        """A program that is ready to launch, compiled only if no cache has it."""
        key = hashlib.sha256("\0".join((self.identity, build_options, source)).encode()).hexdigest()
        with _lock, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            binary = (self._bundle and self._bundle.read(key)) or cache.read(key)
            program = self._load(binary, build_options) if binary else None
            if binary is None or program is None:
                program, binary = self._compile(source, build_options)
                cache.write(key, binary)
            if self._bundle:
                self._bundle.add(key, binary)
            if self._info.is_pocl:
                pocl.reuse_generic_code(program, binary, self.cl_device)
        return program

    def _load(self, binary: bytes, build_options: str) -> cl.Program | None:
        _trial(self._info).require_pass()
        if self._info.is_pocl:
            pocl.require_room(2 * len(binary))
        with contextlib.suppress(cl.Error):
            return cl.Program(self.context, [self.cl_device], [binary]).build(build_options)
        return None

    def _compile(self, source: str, build_options: str) -> tuple[cl.Program, bytes]:
        progress.info("compiling for %s", self.name)
        if self._info.is_pocl:
            pocl.require_room(pocl.ROOM_TO_COMPILE)
        # Drivers report faults in parsing. It is in linking and launching that they abort.
        with _trial(self._info).meanwhile(), device_errors("building a kernel"):
            program = cl.Program(self.context, source).build(f"-w {build_options}")
        with device_errors("linking a kernel"):
            return program, program.binaries[0]


def open_device(kind: Kind, options: BackendOptions) -> Device:
    """The device that `options.device` names, or else the first of that kind that works."""
    *earlier, last = _candidates(kind, options.device)
    with _lock:
        for info in earlier:
            with contextlib.suppress(DeviceError):
                _trial(info).require_pass()
                return Device(info, options)
        # With no other to turn to, the trial can wait for the first build and run beside it.
        trial = _trial(last)
        if trial.lacks_linker:
            trial.require_pass()
        trial.raise_known_fault()
        return Device(last, options)


def _candidates(kind: Kind, index: int | None) -> list[DeviceInfo]:
    if index is not None:
        chosen = find_device(index)
        if kind == "cpu" and chosen.kind != "cpu":
            raise NoDeviceError(f"device {index} ({chosen.name}) is not a CPU")
        return [chosen]
    candidates = [device for device in list_devices() if device.kind == kind]
    if not candidates:
        advice = f"; {INSTALL_POCL}" if kind == "cpu" else ""
        raise NoDeviceError(f"no OpenCL driver offers a {kind.upper()}{advice}")
    return candidates


@functools.cache
def _context(info: DeviceInfo) -> cl.Context:
    with device_errors(f"opening {info.name}"):
        return cl.Context([info.cl_device])


@functools.cache
def _trial(info: DeviceInfo) -> Trial:
    return Trial(info)
