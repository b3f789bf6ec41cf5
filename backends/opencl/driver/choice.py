"""Which devices a backend should try, and in what order."""

import re

import pyopencl as cl

from armnn_cli.backends.opencl.driver import advice, pocl
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo, Kind, find_device, list_devices
from armnn_cli.errors import NoDeviceError

_IMITATION = re.compile(r"llvmpipe|softpipe|swiftshader|basic render|oclgrind|emulat|simulat", re.IGNORECASE)
"""The names of emulators and of GPUs in software, which are slower than CpuRef."""
_SECOND_CHOICE_PLATFORMS = (pocl.PLATFORM_NAME, "Clover", "OpenCLOn12", "clvk")
"""They reach a GPU by way of another API, or are no longer kept up."""


def candidates(kind: Kind, index: int | None) -> list[DeviceInfo]:
    """The device with that number, or else the real ones of that kind, best first."""
    if index is not None:
        chosen = find_device(index)
        if kind == "cpu" and chosen.kind != "cpu":
            raise NoDeviceError(f"device {index} ({chosen.name}) is not a CPU")
        return [chosen]
    found = [each for each in list_devices() if each.kind == kind and not _IMITATION.search(each.name)]
    if found:
        return sorted(found, key=_gpu_rank if kind == "gpu" else lambda each: not each.is_pocl)
    if kind == "gpu":
        raise NoDeviceError("no OpenCL driver offers a GPU")
    pocl.require_room(pocl.ROOM_TO_START)  # Without it, PoCL offers no device.
    real = " that is not emulated" if any(each.kind == "cpu" for each in list_devices()) else ""
    raise NoDeviceError(f"no OpenCL driver offers a CPU{real}; {advice.install_pocl()}")


def _gpu_rank(info: DeviceInfo) -> tuple[int, ...]:
    """GPUs before other accelerators, discrete before integrated, and then by memory.

    Compute units are no guide, since each maker counts something else.
    """
    device = info.cl_device
    return (
        not device.type & cl.device_type.GPU,
        device.host_unified_memory,
        info.platform in _SECOND_CHOICE_PLATFORMS,
        -(device.global_mem_size >> 30),
    )
