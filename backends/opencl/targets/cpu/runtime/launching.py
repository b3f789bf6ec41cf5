"""Starts runs in one working memory. The kernel's side of this is roles.cl."""

import ctypes
import functools
from typing import cast

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import aligned_bytes
from armnn_cli.backends.opencl.driver import InUseByKernels, as_device_error, device_errors, pocl
from armnn_cli.backends.opencl.targets.cpu.runtime.board import COUNTER
from armnn_cli.errors import DeviceError

_WORK, _HELP, _ANNOUNCE, _BEGIN = map(np.int32, range(4))
_ROLE_ARGUMENT = 2


def in_place(context: cl.Context, memory: np.ndarray) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)


@functools.cache
def _latest_board() -> np.ndarray:
    return aligned_bytes(COUNTER.dtype.itemsize)


class Launcher:
    """Calling `run` does one run. The calling thread works on it too, where the driver's code allows that."""

    def __init__(self, program: cl.Program, board: np.ndarray, workers: int, memories: object) -> None:
        """`memories` are those that the board points to, which must outlive the helpers."""
        context = cast(cl.Context, program.get_info(cl.program_info.CONTEXT))
        self._address = ctypes.c_void_p(board.ctypes.data)
        self._workers, self._kernel = workers, cl.Kernel(program, "run")
        buffers = [in_place(context, array.view(np.uint8)) for array in (board, _latest_board())]
        # New helpers must be able to start while earlier ones are still there.
        any_order = (
            context.devices[0].queue_properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        )
        self._queue = cl.CommandQueue(context, properties=cast(cl.command_queue_properties, any_order))
        self._in_use = InUseByKernels(self._queue, (buffers, memories))

        self._kernel.set_args(*buffers, _ANNOUNCE)
        self._launch(1).wait()
        if board["own_address"].item() != board.ctypes.data:
            raise DeviceError("the driver's kernels do not work in the host's memory")
        self._lead = pocl.loaded_function(board["entry"].item()) if any_order else None
        self._kernel.set_arg(_ROLE_ARGUMENT, _HELP)

    def run(self) -> None:
        try:
            if self._lead is None:
                for role, groups in ((_BEGIN, 1), (_WORK, self._workers)):
                    self._kernel.set_arg(_ROLE_ARGUMENT, role)
                    self._launch(groups).wait()
            elif self._lead(self._address):
                try:
                    self._launch(self._workers)
                    self._queue.flush()
                finally:  # The run has begun, and must not be left to change the state behind our back.
                    self._lead(self._address)
        except cl.Error as error:
            raise as_device_error(error) from error

    def timed_run(self) -> int:
        """For a device without a clock, where the host's thread takes no part: the nanoseconds, by events."""
        with device_errors():
            for role, groups in ((_BEGIN, 1), (_WORK, self._workers)):
                self._kernel.set_arg(_ROLE_ARGUMENT, role)
                event = cl.enqueue_nd_range_kernel(self._timing_queue, self._kernel, (groups,), (1,))
            event.wait()
            return event.profile.end - event.profile.start

    @functools.cached_property
    def _timing_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def _launch(self, groups: int) -> cl.Event:
        return cl.enqueue_nd_range_kernel(self._queue, self._kernel, (groups,), (1,))
