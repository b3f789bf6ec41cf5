"""What a child process does with a device: `child_script.py TASK PLATFORM VERSION POSITION [OLD NEW]`.

It is run as a file and imports nothing of the package, so that it starts quickly.
"""

import base64
import contextlib
import ctypes
import itertools
import json
import os
import re
import sys

import numpy as np
import pyopencl as cl

TRIAL_SOURCE = "kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0) + 1; }"
REPLY = "reply: "
"""Starts each answer, since the driver writes to the same stream."""
DEVICE_RECORD_WORDS = 512
MOST_NAME_BYTES = 64


def rename_processor(device: cl.Device, old: str, new: bytes) -> None:
    """Have PoCL 3 compile for `new` if the name that it gives this processor matches `old`.

    It has no setting for this. Its record of a device points to the target triple and, next, to the name.
    """
    # Through this file, a word that is no address gives an error instead of a crash.
    with contextlib.suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:

        def text_at(address: int) -> bytes:
            with contextlib.suppress(OSError, OverflowError):
                return os.pread(memory.fileno(), MOST_NAME_BYTES, address).partition(b"\0")[0]
            return b""

        record = (ctypes.c_uint64 * DEVICE_RECORD_WORDS).from_address(device.int_ptr)
        words = memoryview(os.pread(memory.fileno(), ctypes.sizeof(record), device.int_ptr)).cast("Q")
        for position, (triple, name) in enumerate(itertools.pairwise(map(text_at, words)), 1):
            if triple.startswith(b"x86_64-") and re.fullmatch(old.encode(), name):
                copy = ctypes.CDLL(None).strdup  # PoCL keeps the pointer for good.
                copy.restype = ctypes.c_uint64
                record[position] = copy(new)
                return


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
    task, name, version, position, *renaming = sys.argv[1:]
    platforms = {(platform.name, platform.version): platform for platform in cl.get_platforms()}
    device = platforms[name, version].get_devices()[int(position)]
    if renaming:
        rename_processor(device, renaming[0], renaming[1].encode())
    try:
        {"trial": trial, "serve": serve}[task](cl.Context([device]))
    except cl.Error as error:
        sys.exit(str(error))
