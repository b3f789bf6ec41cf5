"""Page-locked host arrays, which a GPU reads and writes without a staging copy."""

import math
import weakref
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import ALIGNMENT
from armnn_cli.network import Shape


class PinnedMemory:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self.addresses: dict[int, int] = {}
        """Where each living array from `array` starts, by its `id`: quicker to ask than the array."""

    def array(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        """Zeros, padded as the linker pads every buffer."""
        size = math.prod(shape) * dtype.itemsize
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        buffer = cl.Buffer(self._queue.context, flags, size + ALIGNMENT)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        map_buffer: Any = cl.enqueue_map_buffer  # Its type stubs describe another function.
        memory, _ = map_buffer(self._queue, buffer, access, 0, (size + ALIGNMENT,), np.uint8)
        memory[...] = 0
        array = memory[:size].view(dtype).reshape(shape)
        self.addresses[id(array)] = memory.ctypes.data
        weakref.finalize(array, self.addresses.pop, id(array))
        return array
