"""Starts runs in one working memory. The kernel's side of this is roles.cl."""

import ctypes
import functools
from typing import cast

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.linker import aligned_bytes
from armnn_cli.backends.opencl.driver import InUseByKernels, as_device_error, pocl
from armnn_cli.backends.opencl.targets.cpu.runtime.source import COUNTER_BYTES

_WORK, _HELP, _ANNOUNCE = map(np.int32, range(3))
_RUNS, _ENTRY = 0, COUNTER_BYTES // 8


def in_place(context: cl.Context, memory: np.ndarray) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)


@functools.cache
def _latest_board() -> np.ndarray:
    return aligned_bytes(COUNTER_BYTES)


class Launcher:
    """Calling `run` does one run. The calling thread works on it too, where the driver's code allows that."""

    def __init__(self, program: cl.Program, memory: np.ndarray, weights: np.ndarray, workers: int) -> None:
        context = cast(cl.Context, program.get_info(cl.program_info.CONTEXT))
        arrays = (memory, weights, _latest_board())
        self._address = ctypes.c_void_p(memory.ctypes.data)
        self._board = memory[: 2 * COUNTER_BYTES].view(np.uint64).data
        self._workers, self._kernel = workers, cl.Kernel(program, "run")
        buffers = [in_place(context, array) for array in arrays]
        # New helpers must be able to start while earlier ones are still there.
        any_order = (
            context.devices[0].queue_properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        )
        self._queue = cl.CommandQueue(context, properties=cast(cl.command_queue_properties, any_order))
        self._buffers = InUseByKernels(self._queue, buffers)

        self._kernel.set_args(*buffers, _ANNOUNCE)
        self._launch(1).wait()
        self._lead = pocl.loaded_function(self._board[_ENTRY]) if any_order else None
        self.shares_addresses = self._lead is not None
        self._kernel.set_args(*buffers, _HELP if self._lead else _WORK)

    def run(self) -> None:
        try:
            if self._lead is None:
                self._board[_RUNS] += 1
                self._launch(self._workers).wait()
            elif self._lead(self._address):
                self._launch(self._workers)
                self._queue.flush()
                self._lead(self._address)
        except cl.Error as error:
            raise as_device_error(error) from error

    def _launch(self, groups: int) -> cl.Event:
        return cl.enqueue_nd_range_kernel(self._queue, self._kernel, (groups,), (1,))
