"""The machine's OpenCL devices."""

import contextlib
import os
import threading
from dataclasses import dataclass, field
from typing import Literal

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cpus, pocl
from armnn_cli.errors import DeviceError, InputError

Kind = Literal["cpu", "gpu"]


@dataclass(frozen=True, eq=False)
class DeviceInfo:
    index: int
    name: str
    kind: Kind
    """Accelerators count as GPUs."""
    platform: str
    driver_version: str
    identity: str = field(repr=False)
    """All that a compiled program depends on."""
    position: tuple[int, int] = field(repr=False)
    """Among the platforms, and among that platform's devices."""
    cl_device: cl.Device = field(repr=False)

    @property
    def is_pocl(self) -> bool:
        return self.platform == pocl.PLATFORM_NAME


_lock = threading.Lock()
_found_by_process: dict[int, list[DeviceInfo]] = {}


def list_devices() -> list[DeviceInfo]:
    """Every device once, numbered as `--device` takes them."""
    if _found_by_process and os.getpid() not in _found_by_process:
        # The drivers' threads are gone, and any call would wait for them for ever.
        raise DeviceError("OpenCL does not survive fork(); start processes with 'spawn' or 'forkserver'")
    with _lock:
        if not _found_by_process:
            with pocl.starting():
                _found_by_process[os.getpid()] = _discover()
        return list(_found_by_process[os.getpid()])


def find_device(index: int) -> DeviceInfo:
    devices = list_devices()
    if not 0 <= index < len(devices):
        known = ", ".join(f"{device.index} ({device.name})" for device in devices) or "none"
        raise InputError(f"there is no OpenCL device {index}; this machine has {known}")
    return devices[index]


def _discover() -> list[DeviceInfo]:
    found: dict[tuple[str, int], DeviceInfo] = {}
    for platform_position, platform in enumerate(_platforms()):
        with contextlib.suppress(cl.Error):
            for position, device in enumerate(_start(platform)):
                info = _describe(len(found), device, (platform_position, position))
                # A driver that is registered twice lists its devices twice; twin cards differ in position.
                found.setdefault((info.identity, position), info)
    return list(found.values())


def _platforms() -> list[cl.Platform]:
    try:
        return list(cl.get_platforms())
    except cl.Error:  # How the loader says that there is no driver.
        return []


def _start(platform: cl.Platform) -> list[cl.Device]:
    before = cpus.thread_ids()
    devices = list(platform.get_devices())
    if platform.name == pocl.PLATFORM_NAME:
        python_threads = {thread.native_id for thread in threading.enumerate()}
        cpus.spread(sorted(cpus.thread_ids() - before - python_threads))
    return devices


def _describe(index: int, device: cl.Device, position: tuple[int, int]) -> DeviceInfo:
    platform, name = device.platform, device.name.strip()
    kind: Kind = "cpu" if device.type & cl.device_type.CPU else "gpu"
    parts = [platform.name, platform.version, name, device.version, device.driver_version]
    if kind == "cpu":
        parts.append(cpus.features())
    identity = "\n".join(parts)
    return DeviceInfo(index, name, kind, platform.name, device.driver_version, identity, position, device)
