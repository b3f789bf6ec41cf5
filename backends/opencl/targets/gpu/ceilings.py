"""Measures what a GPU can do at best, for the profile's roofline."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.targets.gpu.common.executable import Gpu
from armnn_cli.backends.opencl.targets.gpu.machine import WARP
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch_source import prelude
from armnn_cli.backends.protocol import Ceilings

_CHAINS = 8
_FLOAT16_PRODUCTS_PER_FLOAT32 = 6
"""Three TF32 products, each at half the rate. They start from zero, so a timed loop would hoist them."""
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
_BARRIERS = """
KERNEL barriers(global Progress* progress, int turns) {
  local int2 notice;
  const int2 roll = join(progress, 0, &notice);
  for (int turn = 1; roll.y && turn <= turns; turn++) {
    finish_tiles(progress, 1, 0);
    await_tiles(progress, turn * roll.y);
  }
  leave(progress, &progress->unused);
}
"""


def _updates(nvidia: bool) -> dict[str, tuple[str, str, float]]:
    """By operand type: the type of the sums, how one is updated, and that update's operations a thread."""
    if nvidia:
        return {
            name: (
                sums,
                f"chunk_{name}(sums[chain], x, x, x)",
                2 * 16 * 8 * (64 // np.dtype(name).itemsize) / WARP,
            )
            for name, sums in (("float16", "float"), ("int8", "int"))
        }
    return {
        name: (sums, f"sums[chain] * as_{sums}4(x) + as_{sums}4(x.wzyx)", 8)
        for name, sums in (("float32", "float"), ("float16", "float"), ("int8", "int"))
    }


def measure_ceilings(gpu: Gpu) -> Ceilings:
    machine, updates = gpu.machine, _updates(gpu.machine.nvidia)
    kernels = [
        _ARITHMETIC.format(name=f"sum_{name}", type=type, chains=_CHAINS, update=update)
        for name, (type, update, _) in updates.items()
    ]
    program = gpu.build("".join([prelude(), _BARRIERS] if machine.nvidia else []) + "".join(kernels) + _COPY)
    # On a big GPU, several times its last cache.
    copied = min(machine.threads * 256, gpu.device.cl_device.max_mem_alloc_size // 64 // 1024 * 1024)
    memory = gpu.buffer(32 * copied)
    cl.enqueue_fill_buffer(gpu.queue, memory, np.zeros(1, np.uint32), 0, memory.size)

    def seconds(name: str, threads: int, turns: int = 1, launches: int = 1) -> float:
        kernel = cl.Kernel(program, name)
        kernel.set_args(memory, np.int32(turns))
        began = time.perf_counter()
        for _ in range(launches):
            cl.enqueue_nd_range_kernel(gpu.queue, kernel, (threads,), (machine.group_size,))
        gpu.queue.finish()
        return time.perf_counter() - began

    if machine.nvidia:
        step = _each(lambda count: seconds("barriers", machine.threads, turns=count))
    else:
        step = _each(lambda count: seconds("copy", machine.group_size, launches=count))
    gflops = {
        name: operations
        * _CHAINS
        * machine.threads
        / 1e9
        / _each(partial(seconds, f"sum_{name}", machine.threads))
        for name, (_, _, operations) in updates.items()
    }
    if machine.nvidia:
        gflops = {"float32": gflops["float16"] / _FLOAT16_PRODUCTS_PER_FLOAT32} | gflops
    copy = _each(lambda count: seconds("copy", copied, launches=count))
    return Ceilings(gflops, gbytes_per_s=memory.size / copy / 1e9, step_us=step * 1e6)


def _each(seconds: Callable[[int], float]) -> float:
    """The time of one repeat, from enough of them that the launch does not count."""
    count = 1
    seconds(count)
    while seconds(count) < _LONG_ENOUGH_S:
        count *= 4
    return min(seconds(count) for _ in range(3)) / count
