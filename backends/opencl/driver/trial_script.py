"""Builds and runs one kernel on the device at `sys.argv`'s two positions. Run as a child process."""

import sys

import numpy as np
import pyopencl as cl

SOURCE = "kernel void count(global int *numbers) { numbers[get_global_id(0)] = get_global_id(0) + 1; }"


def main(platform: int, position: int) -> None:
    context = cl.Context([cl.get_platforms()[platform].get_devices()[position]])
    queue = cl.CommandQueue(context)
    numbers = np.zeros(2, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, numbers.nbytes)
    cl.Kernel(cl.Program(context, SOURCE).build(), "count")(queue, numbers.shape, (1,), buffer)
    cl.enqueue_copy(queue, numbers, buffer)
    if numbers.tolist() != [1, 2]:
        sys.exit("a kernel gave a wrong result")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
