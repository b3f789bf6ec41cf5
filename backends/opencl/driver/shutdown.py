"""Lets a program end while its daemon threads, or the driver's own, are in the middle of a run."""

import atexit
import ctypes
import gc
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import FrameType

import pyopencl as cl

_PATIENCE_S = 5
_BACKEND = __name__.partition("driver")[0]


class InUseByKernels:
    """Holds memory until the queue's kernels have ended. They may outlast the run that launched them."""

    def __init__(self, queue: cl.CommandQueue, memory: object) -> None:
        self._queue, self._memory, self._process = queue, memory, os.getpid()
        _in_use.add(self)

    def wait(self) -> None:
        if self._process == os.getpid():  # A forked child has no driver threads to wait for.
            self._queue.finish()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.wait()


_in_use: weakref.WeakSet[InUseByKernels] = weakref.WeakSet()
last_actions: set[Callable[[], None]] = set()
"""What to do once no exit handler can want the backend. It may free threads that are blocked."""


class _AfterExitHandlers:
    """Python releases this once all exit handlers, which may still want their threads, have run.

    It goes on to kill each daemon thread as it returns from native code, which aborts the process if that
    code is pyopencl's, and to free the memory that kernels work in. So such threads are made to leave first.
    """

    def __del__(self) -> None:
        threading.excepthook = lambda _: None  # A thread that is cut short may fail again as it cleans up.
        # Python 3.11 lists the threads under a lock, and can deadlock if it collects garbage meanwhile.
        gc.disable()
        deadline, told = time.monotonic() + _PATIENCE_S, set[int]()
        while ((inside := _threads_in_backend()) or last_actions) and time.monotonic() < deadline:
            for thread in inside - told:
                # It may be stopped anywhere, even in a destructor or holding a lock, and would report that.
                sys.unraisablehook = lambda _: None
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
            told = inside
            while last_actions:
                last_actions.pop()()
            time.sleep(0.001)
        for memory in list(_in_use):
            memory.wait()


def _threads_in_backend() -> set[int]:
    def is_inside(frame: FrameType | None) -> bool:
        while frame and not str(frame.f_globals.get("__name__")).startswith(_BACKEND):
            frame = frame.f_back
        return frame is not None

    frames = sys._current_frames()
    return {thread for thread, frame in frames.items() if is_inside(frame)} - {threading.get_ident()}


atexit.register(id, _AfterExitHandlers())
