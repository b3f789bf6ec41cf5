"""A launch with nothing to do. Some drivers refuse a kernel, or crash on it, only at its first launch."""

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.driver.faults import as_device_error
from armnn_cli.errors import DeviceError

REHEARSAL = -1
"""A kernel that can be rehearsed takes an `int` and then buffers, and returns at once when given this."""
_NO_ROOM_FOR_GROUP = {
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
}


class GroupTooLarge(DeviceError):
    """A kernel that needs many registers may have a lower limit than its device."""

    def __init__(self, message: str, limit: int) -> None:
        super().__init__(message)
        self.limit = limit


def rehearse(program: cl.Program, queue: cl.CommandQueue, group_size: int) -> None:
    """Launch one work-group of each kernel."""
    buffer, group = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 128), (group_size,)
    kernels = program.all_kernels()
    limits = [
        each.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, queue.device) for each in kernels
    ]
    if (limit := min(limits, default=group_size)) < group_size:
        raise GroupTooLarge(f"a kernel takes at most {limit} threads in a work-group", limit)
    try:
        for kernel in kernels:
            kernel.set_arg(0, np.int32(REHEARSAL))
            for position in range(1, kernel.num_args):
                kernel.set_arg(position, buffer)
            cl.enqueue_nd_range_kernel(queue, kernel, group, group).wait()
    except cl.Error as error:
        if error.code in _NO_ROOM_FOR_GROUP:
            raise GroupTooLarge(str(as_device_error(error)), group_size // 2) from error
        raise
