"""The length of a tick of the kernels' clock."""

import functools
import time

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import aligned_bytes
from armnn_cli.backends.opencl.driver import Device, device_errors
from armnn_cli.backends.opencl.targets.cpu.runtime.launching import in_place
from armnn_cli.backends.opencl.targets.cpu.runtime.source import library

_KERNEL = """
ONCE void read_clock(global ulong* out) { *out = ticks(); }
kernel void now(global ulong* out) { read_clock(out); }
"""
_INTERVAL_S = 0.02
_TRIES = 10


@functools.cache
def tick_ns(device: Device) -> float:
    """Measured against the host's clock."""
    program = device.build(library("runtime/host") + _KERNEL)
    with device_errors("timing the clock"):
        kernel, queue = cl.Kernel(program, "now"), cl.CommandQueue(device.context)
        result = aligned_bytes(8).view(np.int64)
        buffer = in_place(device.context, result)

        def sample() -> tuple[int, float, int]:
            before = time.perf_counter_ns()
            kernel(queue, (1,), (1,), buffer).wait()
            after = time.perf_counter_ns()
            return after - before, (before + after) / 2, int(result[0])

        _, first_ns, first = min(sample() for _ in range(_TRIES))
        time.sleep(_INTERVAL_S)
        _, last_ns, last = min(sample() for _ in range(_TRIES))
    return (last_ns - first_ns) / (last - first)
