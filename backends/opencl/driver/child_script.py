"""What a child process does with a device: `child_script.py TASK PLATFORM VERSION POSITION`.

It is run as a file and imports nothing of the package, so that it starts quickly.
"""

import base64
import json
import sys

import numpy as np
import pyopencl as cl

TRIAL_SOURCE = "kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0) + 1; }"
REPLY = "reply: "
"""Starts each answer, since the driver writes to the same stream."""


def trial(context: cl.Context) -> None:
    queue = cl.CommandQueue(context)
    numbers = np.zeros(2, np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, numbers.nbytes)
    cl.Kernel(cl.Program(context, TRIAL_SOURCE).build(), "count")(queue, numbers.shape, (1,), buffer)
    cl.enqueue_copy(queue, numbers, buffer)
    if numbers.tolist() != [1, 2]:
        sys.exit("a kernel gave a wrong result")


def serve(context: cl.Context) -> None:
    """Answer each line of standard input. A failure ends the process, with its log on the output."""
    for line in sys.stdin:
        source, options, wanted = json.loads(line)
        program = cl.Program(context, source).build(options)
        answer = program.binaries[0] if wanted == "binary" else program.kernel_names.encode()
        print(f"\n{REPLY}{base64.b64encode(answer).decode()}", flush=True)


if __name__ == "__main__":
    task, name, version, position = sys.argv[1:]
    platforms = {(platform.name, platform.version): platform for platform in cl.get_platforms()}
    device = platforms[name, version].get_devices()[int(position)]
    try:
        {"trial": trial, "serve": serve}[task](cl.Context([device]))
    except cl.Error as error:
        sys.exit(str(error))
