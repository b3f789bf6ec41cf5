"""The machine's OpenCL devices."""

import contextlib
import os
import threading
from dataclasses import dataclass, field, replace
from typing import Literal

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cpus, pocl
from armnn_cli.backends.opencl.driver.signals import handlers_kept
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
    address: tuple[str, str, int] = field(repr=False)
    """How another process finds it: its platform's name and version, and its position there."""
    cl_device: cl.Device = field(repr=False)

    @property
    def is_pocl(self) -> bool:
        return self.platform == pocl.PLATFORM_NAME


_lock = threading.Lock()
_found_by_process: dict[int, list[DeviceInfo]] = {}


def list_devices() -> list[DeviceInfo]:
    """Every device once, GPUs first, numbered as `--device` takes them."""
    if _found_by_process and os.getpid() not in _found_by_process:
        # The drivers' threads are gone, and any call would wait for them for ever.
        raise DeviceError("OpenCL does not survive fork(); start processes with 'spawn' or 'forkserver'")
    with _lock:
        if not _found_by_process:
            with pocl.starting(), handlers_kept():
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
    for platform in _platforms():
        with contextlib.suppress(cl.Error):
            for position, device in enumerate(_start(platform)):
                info = _describe(device, position)
                # A driver that is registered twice lists its devices twice; twin cards differ in position.
                found.setdefault((info.identity, position), info)
    ordered = sorted(found.values(), key=lambda info: (info.kind != "gpu", info.address))
    return [replace(info, index=index) for index, info in enumerate(ordered)]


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


def _describe(device: cl.Device, position: int) -> DeviceInfo:
    platform, name = device.platform, device.name.strip()
    kind: Kind = "cpu" if device.type & cl.device_type.CPU else "gpu"
    parts = [platform.name, platform.version, name, device.version, device.driver_version]
    if kind == "cpu":
        parts.append(cpus.features())
    identity, address = "\n".join(parts), (platform.name, platform.version, position)
    return DeviceInfo(0, name, kind, platform.name, device.driver_version, identity, address, device)
