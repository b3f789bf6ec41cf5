"""Child processes that use a device for us, because a driver that fails may abort its process."""

import base64
import contextlib
import json
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from armnn_cli.backends.opencl.driver import cpus, pocl, shutdown
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.faults import telling_line
from armnn_cli.errors import DeviceError

SCRIPT = Path(__file__).with_name("child.py")
REPLY = "reply: "
"""Starts each answer, since the driver writes to the same stream."""
IDLE_S = 1
"""How long a child waits for more work. It holds 200 MB, but a new one takes most of a second to warm up."""

Task = Literal["binary", "kernel names", "trials"]


class ChildError(DeviceError):
    """The child ended without an answer."""

    def __init__(self, reason: str, log: str = "", was_killed: bool = False) -> None:
        super().__init__(f"OpenCL failed while building a kernel: {reason}")
        self.reason, self.log = reason, log
        self.was_killed = was_killed
        """For lack of time or of memory, which says nothing about the driver."""


class _Child:
    def __init__(self, device: DeviceInfo) -> None:
        import subprocess  # A warm start has no need of it.

        self._folder = pocl.folder_for_child() if device.is_pocl else None
        environment = os.environ | {
            "OPENBLAS_NUM_THREADS": "1",
            "PYOPENCL_NO_CACHE": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "POCL_CACHE_DIR": str(self._folder or pocl.work_folder() or pocl.NO_FOLDER),
        }
        renaming = pocl.processor_renaming(device.driver_version) if device.is_pocl else ()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", SCRIPT, *map(str, device.address), *renaming],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                process_group=0,  # Ctrl-C is for us, and must not look like the driver's failure.
            )
        except OSError as error:
            raise DeviceError(
                f"cannot start {sys.executable!r} to try the device: {error.strerror}"
            ) from error
        self._parent, self._timed_out = os.getpid(), False
        shutdown.last_actions.add(self.stop)

    @property
    def is_usable(self) -> bool:
        """The user may have cleared the cache, and PoCL's folder with it."""
        return self._process.poll() is None and (self._folder is None or self._folder.exists())

    def ask(self, request: str, timeout_s: float | None) -> bytes:
        process, log = self._process, []
        assert process.stdin and process.stdout
        with contextlib.ExitStack() as cleanup:
            if timeout_s:
                cleanup.callback(_start_timer(timeout_s, self._time_out).cancel)
            with contextlib.suppress(OSError):  # It has died, and its output says why.
                print(request, file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith(REPLY) and line.endswith("\n"):
                    return base64.b64decode(line.removeprefix(REPLY))
                log.append(line)
            status = process.wait()
        if self._timed_out:
            raise ChildError(f"no answer came in {timeout_s} s", was_killed=True)
        text = "".join(log).strip() or (signal.strsignal(-status) if status < 0 else "") or ""
        raise ChildError(telling_line(text), text, was_killed=status == -getattr(signal, "SIGKILL", 9))

    def stop(self) -> None:
        if self._parent == os.getpid():
            shutdown.last_actions.discard(self.stop)
            with contextlib.suppress(OSError), self._process:
                self._process.kill()
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)

    def _time_out(self) -> None:
        self._timed_out = True
        self._process.kill()


class Children:
    """Those of one device. Each thread that needs one has its own, up to one for each processor."""

    def __init__(self, device: DeviceInfo) -> None:
        self._device = device
        self._idle: dict[_Child, threading.Timer] = {}
        self._expected, self._was_expected = 0, False
        self._lock, self._places = threading.Lock(), threading.Semaphore(cpus.usable_cpus())

    def ask(
        self, task: Task, source: str, options: str, arguments: Sequence = (), timeout_s: float | None = None
    ) -> bytes:
        """Build a program and do one of child.py's tasks with it."""
        with self._places:
            child = self._take()
            try:
                answer = child.ask(json.dumps([task, source, options, arguments]), timeout_s)
            except BaseException:
                child.stop()
                raise
            self._keep(child)
            return answer

    @contextlib.contextmanager
    def kept_ready(self) -> Iterator[None]:
        """For a build that will come: a child starts while the source is generated, and does not leave."""
        with self._lock:
            self._expected += 1
        try:
            with contextlib.suppress(DeviceError):  # The build will meet it again.
                self._keep(self._take())
            yield
        finally:
            with self._lock:
                self._expected -= 1
                self._was_expected = True

    def _take(self) -> _Child:
        if self._device.is_pocl:
            pocl.require_room(pocl.ROOM_TO_COMPILE)
        with self._lock:
            self._was_expected = False
            while self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
                if child.is_usable:
                    return child
                child.stop()
        return _Child(self._device)

    def _keep(self, child: _Child) -> None:
        with self._lock:
            self._idle[child] = _start_timer(IDLE_S, lambda: self._dismiss(child))

    def _dismiss(self, child: _Child) -> None:
        with self._lock:
            if self._idle.get(child) is not threading.current_thread():
                return  # It has had more work since this timer was set.
            del self._idle[child]
            stays, self._was_expected = self._expected or self._was_expected, False
        if stays:
            self._keep(child)
        else:
            child.stop()


def _start_timer(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    with contextlib.suppress(RuntimeError):  # No thread can start once Python is ending.
        timer.start()
    return timer
