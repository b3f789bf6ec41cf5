"""Measures what a GPU can do at best, for the profile's roofline."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.targets.gpu.target import GpuTarget

_CHAINS = 8
_LONG_ENOUGH_S = 0.002
_ARITHMETIC = """
KERNEL {name}(global uint4* memory, int turns) {{
  const uint4 x = memory[0];
  {type}4 sums[{chains}];
  for (int chain = 0; chain < {chains}; chain++) sums[chain] = as_{type}4(memory[chain + 1]);
  for (int turn = 0; turn < turns; turn++) {{
    #pragma unroll
    for (int chain = 0; chain < {chains}; chain++) sums[chain] = {update};
  }}
  for (int chain = 1; chain < {chains}; chain++) sums[0] += sums[chain];
  memory[16 + get_global_id(0)] = as_uint4(sums[0]);
}}
"""
_COPY = """
KERNEL copy(global uint4* memory, int turns) {
  const size_t half_way = get_global_size(0);
  memory[half_way + get_global_id(0)] = memory[get_global_id(0)];
}
"""


class Gauge:
    def __init__(self, gpu: GpuTarget, updates: dict[str, tuple[str, str, float]], source: str = "") -> None:
        """`updates` has, by operand type: the sums' type, how one is updated, and that one's operations."""
        self._gpu, self._updates = gpu, updates
        kernels = [
            _ARITHMETIC.format(name=f"sum_{name}", type=type, chains=_CHAINS, update=update)
            for name, (type, update, _) in updates.items()
        ]
        self._program = gpu.build(source + "".join(kernels) + _COPY)
        # On a big GPU, several times its last cache.
        self._copied = min(
            gpu.machine.threads * 256, gpu.device.cl_device.max_mem_alloc_size // 64 // 1024 * 1024
        )
        self._memory = gpu.buffer(32 * self._copied)
        cl.enqueue_fill_buffer(gpu.queue, self._memory, np.zeros(1, np.uint32), 0, self._memory.size)

    def seconds(self, name: str, threads: int, turns: int = 1, launches: int = 1) -> float:
        gpu, kernel = self._gpu, cl.Kernel(self._program, name)
        kernel.set_args(self._memory, np.int32(turns))
        began = time.perf_counter()
        for _ in range(launches):
            cl.enqueue_nd_range_kernel(gpu.queue, kernel, (threads,), (gpu.machine.group_size,))
        gpu.queue.finish()
        return time.perf_counter() - began

    def gflops(self) -> dict[str, float]:
        threads = self._gpu.machine.threads
        return {
            name: operations
            * _CHAINS
            * threads
            / 1e9
            / time_of_one(partial(self.seconds, f"sum_{name}", threads))
            for name, (_, _, operations) in self._updates.items()
        }

    def gbytes_per_s(self) -> float:
        copy = time_of_one(lambda count: self.seconds("copy", self._copied, launches=count))
        return self._memory.size / copy / 1e9


def time_of_one(seconds: Callable[[int], float]) -> float:
    """The time of one repeat, from enough of them that the launch does not count."""
    count = 1
    seconds(count)
    while seconds(count) < _LONG_ENOUGH_S:
        count *= 4
    return min(seconds(count) for _ in range(3)) / count
