"""What the kernels may assume of a GPU."""

import sys
from dataclasses import dataclass

import pyopencl as cl

WARP = 32
LOCAL_BYTES_A_THREAD = 64
"""What teams of threads may use to combine their sums."""
_NVIDIA_LOCAL_BYTES = 96 * 1024  # More than the driver reports, and within what every card since Ampere has.


@dataclass(frozen=True)
class Machine:
    group_size: int
    """Threads in a work-group: a power of two."""
    groups: int
    """How many work-groups fill the device."""
    local_bytes: int
    nvidia: bool = False
    """Whether kernels may use inline PTX: tensor cores, host memory in place, and one launch for all."""

    @property
    def threads(self) -> int:
        return self.groups * self.group_size

    @classmethod
    def of(cls, device: cl.Device) -> "Machine":
        if _has_tensor_cores(device):
            return cls(512, device.max_compute_units, _NVIDIA_LOCAL_BYTES, nvidia=True)
        return cls.portable(device)

    @classmethod
    def portable(cls, device: cl.Device, group_size: int = 128) -> "Machine":
        """Plain OpenCL C 1.2, within the limits that the device reports."""
        by_memory = device.local_mem_size // LOCAL_BYTES_A_THREAD
        limit = min(group_size, device.max_work_group_size, device.max_work_item_sizes[0], by_memory)
        size = power_of_two_below(limit)
        groups = device.max_compute_units * max(1024 // size, 1)
        return cls(size, groups, size * LOCAL_BYTES_A_THREAD)


def _has_tensor_cores(device: cl.Device) -> bool:
    # Kernels follow host pointers, which takes the unified addressing that NVIDIA's Linux driver has.
    is_nvidia = "NVIDIA" in device.platform.name and "cl_nv_device_attribute_query" in device.extensions
    return sys.platform == "linux" and is_nvidia and device.compute_capability_major_nv >= 8


def power_of_two_below(number: int) -> int:
    """The largest power of two that is at most `number`, or 1."""
    return 1 << max(number.bit_length() - 1, 0)


def ceil_divide(number: int, divisor: int) -> int:
    return -(-number // divisor)
