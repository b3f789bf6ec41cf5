"""Keeps the calling program's signal handlers, which the LLVM in a driver replaces with its own."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Iterator

_SIGACTION_BYTES = 256
"""More than any system's `struct sigaction`, which starts with the handler."""
_HANDLER = slice(ctypes.sizeof(ctypes.c_void_p))


@contextlib.contextmanager
def handlers_kept() -> Iterator[None]:
    """Through the C library: Python's `signal` knows only its own handlers and the main thread."""
    before = _actions()
    try:
        yield
    finally:
        for number, (action, in_python) in _actions().items():
            old_action, old_in_python = before[number]
            # A handler that another thread has set through Python in the meantime is the program's own.
            if action[_HANDLER] != old_action[_HANDLER] and in_python is old_in_python:
                ctypes.CDLL(None).sigaction(number, old_action, None)


def _actions() -> dict[int, tuple[bytes, object]]:
    if os.name != "posix":
        return {}
    sigaction, action = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(_SIGACTION_BYTES)
    return {
        number: (action.raw, signal.getsignal(number))
        for number in range(1, 32)
        if sigaction(number, None, action) == 0
    }
