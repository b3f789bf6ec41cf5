"""What the kernels may assume of a GPU."""

from dataclasses import dataclass, replace

import pyopencl as cl

WARP = 32
LOCAL_BYTES_A_THREAD = 64
"""What teams of threads may use to combine their sums."""
_NVIDIA_LOCAL_BYTES = 96 * 1024  # More than the driver reports, and within what every card since Ampere has.
_HOPPER_LOCAL_BYTES = 196 * 1024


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
    capability: int = 0
    """NVIDIA's compute capability, times ten."""
    warp_groups: bool = False
    """Whether groups of four warps can multiply from local memory, with `wgmma`."""
    extra_local_bytes: int = 0
    """For the steps that gain from more. What one takes, the L1 cache of all the others loses."""

    @property
    def most_local_bytes(self) -> int:
        return self.local_bytes + self.extra_local_bytes

    @property
    def threads(self) -> int:
        return self.groups * self.group_size

    @classmethod
    def ampere(cls, multiprocessors: int, capability: int = 80) -> "Machine":
        """An NVIDIA card of compute capability 8 or later."""
        common = cls(512, multiprocessors, _NVIDIA_LOCAL_BYTES, inline_ptx=True, tensor_cores=True)
        return replace(common, host_pointers=True, capability=capability)

    @classmethod
    def hopper(cls, multiprocessors: int) -> "Machine":
        extra = _HOPPER_LOCAL_BYTES - _NVIDIA_LOCAL_BYTES
        return replace(cls.ampere(multiprocessors, 90), warp_groups=True, extra_local_bytes=extra)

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


def rounded_up(number: int, multiple: int) -> int:
    return ceil_divide(number, multiple) * multiple
