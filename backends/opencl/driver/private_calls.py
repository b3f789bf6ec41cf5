"""Every use of pyopencl's private names, each with what the public way would cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

_native: Any = cl._cl

# What PYOPENCL_NO_CACHE sets, had it been there when pyopencl was imported. Its caches hold pickles, and
# raise when they are damaged or cannot be written.
cl._PYOPENCL_NO_CACHE = True


def build_program(device: cl.Device, context: cl.Context, code: str | bytes, options: str) -> cl.Program:
    """From source or from a binary, with these options alone.

    `Program.build` adds options from the environment, which may change results, and turns the driver's log
    into a warning, which one thread cannot silence without silencing the others.
    """
    arguments = (code,) if isinstance(code, str) else ([device], [code])
    program = _native._Program(context, *arguments)
    try:
        program._build(options=options.encode(), devices=None)
    except cl.Error as error:
        error.add_note(program.get_build_info(device, cl.program_build_info.LOG))
        raise
    return cl.Program(program)


def enqueue_write(queue: cl.CommandQueue, buffer: cl.Buffer, array: np.ndarray, offset: int) -> cl.Event:
    """Without blocking. `enqueue_copy` spends as long on its arguments as a driver does on a small copy."""
    return _native._enqueue_write_buffer(queue, buffer, array, offset, None, False)


def bytes_setter(kernel: cl.Kernel) -> Callable[[int, bytes], None]:
    """`set_arg` for plain bytes. The public one tries every kind of argument in turn, which takes 12 us."""
    return kernel._set_arg_buf  # type: ignore[attr-defined]
