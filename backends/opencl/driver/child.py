"""The child process: `child.py PLATFORM VERSION POSITION [OLD NEW]` opens a device and does tasks on it.

Each line of standard input is a task. A failure ends the process, with the driver's log on its output.
"""

import base64
import contextlib
import json
import mmap
import sys
import time
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.driver import pocl
from armnn_cli.backends.opencl.driver.children import REPLY
from armnn_cli.backends.opencl.driver.faults import whole_message
from armnn_cli.backends.opencl.driver.private_calls import build_program
from armnn_cli.backends.opencl.driver.rehearsal import GroupTooLarge, rehearse
from armnn_cli.backends.opencl.driver.trials import Launch

MOST_SECONDS_A_TASK = 1200


def binary(program: cl.Program, rehearsed_group: int = 0) -> bytes:
    kernels = program.all_kernels()  # Some drivers finish compiling only here.
    if kernels and rehearsed_group:
        with contextlib.suppress(GroupTooLarge):  # The parent meets that itself, and can tell it apart.
            rehearse(program, cl.CommandQueue(kernels[0].context), rehearsed_group)
    return program.binaries[0]


def kernel_names(program: cl.Program) -> bytes:
    return program.kernel_names.encode()


def trial_results(program: cl.Program, *trials: tuple[Launch, int, str, int]) -> bytes:
    """What each trial leaves in `out`, one after another."""
    kernel = cl.Kernel(program, "run_trial")
    return b"".join(_run_trial(kernel, number, *trial) for number, trial in enumerate(trials))


def _run_trial(
    kernel: cl.Kernel, number: int, launch: Launch, threads: int, given_hex: str, wanted: int
) -> bytes:
    queue, given = cl.CommandQueue(kernel.context), bytes.fromhex(given_hex)
    size, flags = max(len(given), wanted) + mmap.PAGESIZE, cl.mem_flags
    inputs, outputs = (np.frombuffer(mmap.mmap(-1, size), np.uint8) for _ in range(2))
    if launch == "pinned":
        pinned = cl.Buffer(queue.context, flags.READ_WRITE | flags.ALLOC_HOST_PTR, size)
        map_buffer: Any = cl.enqueue_map_buffer  # Its type stubs describe another function.
        outputs, _ = map_buffer(queue, pinned, cl.map_flags.READ | cl.map_flags.WRITE, 0, (size,), np.uint8)
        outputs[...] = 0
        given = np.uint64(outputs.ctypes.data).tobytes() + given
    if launch in ("copied", "pinned"):
        inputs[: len(given)] = list(given)
        buffers = [
            cl.Buffer(queue.context, flags.COPY_HOST_PTR, hostbuf=each.copy()) for each in (inputs, outputs)
        ]
    else:
        buffers = [cl.Buffer(queue.context, flags.USE_HOST_PTR, hostbuf=each) for each in (inputs, outputs)]
        inputs[: len(given)] = list(given)
    kernel(queue, (threads,), (threads,), np.int32(number), *buffers).wait()
    if launch == "copied":
        cl.enqueue_copy(queue, outputs, buffers[1])
    if launch == "host call" and (function := pocl.loaded_function(int(outputs[:8].view(np.uint64)[0]))):
        function(outputs.ctypes.data)
    return outputs[:wanted].tobytes()


def _limit_processor_time() -> None:
    """A compiler that is caught in a loop must end, even if the parent has gone."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_CPU)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + MOST_SECONDS_A_TASK, hard))


def serve(name: str, version: str, position: str, *renaming: str) -> None:
    platforms = {(platform.name, platform.version): platform for platform in cl.get_platforms()}
    device = platforms[name, version].get_devices()[int(position)]
    if renaming:
        pocl.rename_processor(device, *renaming)
    context = cl.Context([device])
    tasks: dict[str, Any] = {"binary": binary, "kernel names": kernel_names, "trials": trial_results}
    for line in sys.stdin:
        _limit_processor_time()
        task, source, options, arguments = json.loads(line)
        answer = tasks[task](build_program(device, context, source, options), *arguments)
        print(f"\n{REPLY}{base64.b64encode(answer).decode()}", flush=True)


if __name__ == "__main__":
    try:
        serve(*sys.argv[1:])
    except cl.Error as error:
        sys.exit(whole_message(error))
