"""An opened device, and the building of programs for it."""

import contextlib
import functools
import hashlib
import logging
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cache, pocl
from armnn_cli.backends.opencl.driver.bundle import Bundle
from armnn_cli.backends.opencl.driver.children import Compiler, Wanted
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
        options, program = f"-w {build_options}", None
        key = self._key(options, source)
        with _building():
            binary = (self._bundle and self._bundle.read(key)) or cache.read(key)
            if binary:
                with contextlib.suppress(DeviceError):
                    program = self._load(binary, options)
            if not binary or program is None:
                program, binary = self._compile(source, options)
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
                if self._info.is_pocl:
                    names = self._in_child(source, "-w", "kernel names")
                else:
                    names = self._in_process(source, "-w").kernel_names.encode()
            cache.write(key, names)
        return names.decode()

    def _key(self, *parts: str) -> str:
        return hashlib.sha256("\0".join((self.identity, *parts)).encode()).hexdigest()

    def _load(self, binary: bytes, options: str) -> cl.Program:
        _trial(self._info).require_pass()
        if self._info.is_pocl:
            pocl.require_room(2 * len(binary))
        with device_errors("loading a kernel"):
            program = cl.Program(self.context, [self.cl_device], [binary]).build(options)
            if self._info.is_pocl:
                pocl.reuse_generic_code(program, binary, self.cl_device)
        return program

    def _compile(self, source: str, options: str) -> tuple[cl.Program, bytes]:
        progress.info("compiling for %s", self.name)
        if self._info.is_pocl:
            binary = self._in_child(source, options, "binary")
            return self._load(binary, options), binary
        program = self._in_process(source, options)
        return program, program.binaries[0]

    def _in_child(self, source: str, options: str, wanted: Wanted) -> bytes:
        try:
            return _compiler(self._info).build(source, options, wanted)
        except DeviceError:
            _trial(self._info).require_pass()  # If the machine is at fault, this says what to do.
            raise

    def _in_process(self, source: str, options: str) -> cl.Program:
        """A GPU's driver reports its failures, and would be slow to open a second time in a child."""
        _trial(self._info).require_pass()
        with device_errors("building a kernel"):
            return cl.Program(self.context, source).build(options)


def open_device(kind: Kind, options: BackendOptions) -> Device:
    """The device that `options.device` names, or else the first of that kind that works."""
    *earlier, last = _candidates(kind, options.device)
    with _lock:
        for info in earlier:
            with contextlib.suppress(DeviceError):
                _trial(info).require_pass()
                return Device(info, options)
        # With no other to turn to, its trial can run while the model's code is generated.
        trial = _trial(last)
        trial.begin()
        if trial.lacks_linker:
            trial.require_pass()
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


@functools.cache
def _context(info: DeviceInfo) -> cl.Context:
    with device_errors(f"opening {info.name}"):
        return cl.Context([info.cl_device])


@functools.cache
def _trial(info: DeviceInfo) -> Trial:
    return Trial(info)


@functools.cache
def _compiler(info: DeviceInfo) -> Compiler:
    return Compiler(info)
