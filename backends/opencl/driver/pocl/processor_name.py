"""Makes PoCL 3 compile for a processor that is newer than its LLVM.

That LLVM calls a Zen 5 `generic` and then refuses to compile for it, and takes a Zen 4 for a Zen 3, without
AVX-512. PoCL 3 has no setting for the name, so the child process overwrites it in PoCL's own memory.
Later versions go by the instruction sets themselves.
"""

import contextlib
import ctypes
import itertools
import os
import re

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cpus

_AVX2 = frozenset({"avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"})
_AVX512 = _AVX2 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_DEVICE_RECORD_WORDS = 512
_MOST_NAME_BYTES = 64


def processor_renaming(driver_version: str) -> tuple[str, ...]:
    """A pattern of the wrong names that PoCL may give this processor, and a name to compile for instead."""
    flags = set(cpus.features().split())
    if not driver_version.startswith("3.") or not flags >= _AVX2:
        return ()
    return ("generic|znver3", "skylake-avx512") if flags >= _AVX512 else ("generic", "haswell")


def rename_processor(device: cl.Device, old: str, new: str) -> None:
    """PoCL's record of a device points to the target triple and, in the next word, to the name."""
    # Through this file, a word that is no address gives an error instead of a crash.
    with contextlib.suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:

        def text_at(address: int) -> bytes:
            with contextlib.suppress(OSError, OverflowError):
                return os.pread(memory.fileno(), _MOST_NAME_BYTES, address).partition(b"\0")[0]
            return b""

        record = (ctypes.c_uint64 * _DEVICE_RECORD_WORDS).from_address(device.int_ptr)
        words = memoryview(os.pread(memory.fileno(), ctypes.sizeof(record), device.int_ptr)).cast("Q")
        for position, (triple, name) in enumerate(itertools.pairwise(map(text_at, words)), 1):
            if triple.startswith(b"x86_64-") and re.fullmatch(old.encode(), name):
                copy = ctypes.CDLL(None).strdup  # PoCL keeps the pointer for good.
                copy.restype = ctypes.c_uint64
                record[position] = copy(new.encode())
                return
