"""What the kernels may assume of a GPU."""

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
    inline_ptx: bool = False
    """Whether steps may use NVIDIA's instructions, and run inside the persistent kernel of one_launch.cl."""
    tensor_cores: bool = False
    host_pointers: bool = False
    """Whether kernels read their inputs from pinned host memory, and write their outputs to it."""

    @property
    def threads(self) -> int:
        return self.groups * self.group_size

    @classmethod
    def ampere(cls, multiprocessors: int) -> "Machine":
        """An NVIDIA card of compute capability 8 or later."""
        return cls(
            512, multiprocessors, _NVIDIA_LOCAL_BYTES, inline_ptx=True, tensor_cores=True, host_pointers=True
        )

    @classmethod
    def portable(cls, device: cl.Device, group_size: int) -> "Machine":
        """Plain OpenCL C 1.2, within the limits that the device reports."""
        by_memory = device.local_mem_size // LOCAL_BYTES_A_THREAD
        limit = min(group_size, device.max_work_group_size, device.max_work_item_sizes[0], by_memory)
        size = power_of_two_below(limit)
        groups = device.max_compute_units * max(1024 // size, 1)
        return cls(size, groups, size * LOCAL_BYTES_A_THREAD)


def power_of_two_below(number: int) -> int:
    """The largest power of two that is at most `number`, or 1."""
    return 1 << max(number.bit_length() - 1, 0)


def ceil_divide(number: int, divisor: int) -> int:
    return -(-number // divisor)
