"""A large file that is mapped into memory, and the guard against its being rewritten meanwhile.

A mapping shows whatever the file holds now, and reading past the end of a truncated one kills the process.
So weights are read only inside `reading`, and whatever must outlast that is copied.
"""

import mmap
import os
import signal
import sys
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.network.lazy_arrays import LazyArray

Lease = Literal["held", "has a writer", "unavailable"]


class MappedFile(mmap.mmap):
    def __new__(cls, path: Path, descriptor: int) -> Self:
        return super().__new__(cls, descriptor, 0, access=mmap.ACCESS_READ)

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path.absolute(), os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(descriptor)
        _wait_out_clock_tick(status)
        self._contents = (len(self), status.st_mtime_ns)
        self._last_seen = (status.st_ctime_ns, self._attributes(status))
        self._is_rewritten = False
        with writers_held_off(descriptor) as lease:
            # Windows does not let a mapped file be cut short.
            self.may_shrink_while_read = lease == "unavailable" and sys.platform != "win32"
        self.identity = str((status.st_dev, status.st_ino, *self._contents, status.st_ctime_ns))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Raises `ModelError` if the file was rewritten before or during the block."""
        with writers_held_off(self._descriptor) as lease:
            self._check()
            if lease == "has a writer":
                raise ModelError(f"{str(self._path)!r} is being written to; load it again afterwards")
            try:
                yield
            finally:
                self._check()

    def _check(self) -> None:
        status = os.fstat(self._descriptor)
        self._is_rewritten |= (status.st_size, status.st_mtime_ns) != self._contents
        changed_ns, attributes = self._last_seen
        if status.st_ctime_ns != changed_ns:
            # A copy can restore the time of modification, but not that of the last change. The latter also
            # moves when the file is renamed, deleted or given another mode, which does no harm.
            now = self._attributes(status)
            self._is_rewritten |= now == attributes
            self._last_seen = (status.st_ctime_ns, now)
        if self._is_rewritten:
            raise ModelError(f"{str(self._path)!r} has changed since it was loaded; load it again")

    def _attributes(self, status: os.stat_result) -> tuple[int, ...]:
        is_at_its_path = False
        with suppress(OSError):
            is_at_its_path = os.path.samestat(status, self._path.stat())
        return status.st_nlink, status.st_mode, status.st_uid, status.st_gid, is_at_its_path


def _wait_out_clock_tick(status: os.stat_result) -> None:
    """A second write within one tick of the file system's clock would leave the file's times as they are."""
    tick = 0.02 if status.st_mtime_ns % 10**9 or status.st_ctime_ns % 10**9 else 2.0
    age = time.time() - max(status.st_mtime, status.st_ctime)
    if abs(age) < tick:
        time.sleep(tick - age)


@contextmanager
def writers_held_off(descriptor: int) -> Iterator[Lease]:
    """Makes whoever opens the file for writing wait until the block ends.

    This takes a lease, which only Linux has and only the file's owner may take. Others go on without.
    """
    lease: Lease = "unavailable"
    with ExitStack() as undo:
        if sys.platform == "linux":
            import fcntl

            try:
                # Opened anew, so that each thread has a lease of its own.
                own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
                undo.callback(os.close, own)
                # The holder is told of a writer by a signal: first a harmless one, and then none at all.
                fcntl.fcntl(own, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(own, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                undo.callback(_end_lease, own)
                fcntl.fcntl(own, fcntl.F_SETOWN, 0)
                lease = "held"
            except OSError as error:
                lease = "has a writer" if isinstance(error, BlockingIOError) else lease
        yield lease


def _end_lease(descriptor: int) -> None:
    """Closing would not end it if a forked child has the descriptor too."""
    import fcntl

    with suppress(OSError):  # The system takes a lease away from a holder that keeps a writer too long.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def file_behind(view: object) -> MappedFile | None:
    """The mapped file that an array or a memoryview shows, if any."""
    while isinstance(view, np.ndarray | LazyArray | memoryview):
        view = view.obj if isinstance(view, memoryview) else view.base
    return view if isinstance(view, MappedFile) else None


@contextmanager
def reading(views: Iterable[object]) -> Iterator[None]:
    """`MappedFile.reading` for the file behind a model's arrays, if any of them has one."""
    with ExitStack() as guard:
        if file := next(filter(None, map(file_behind, views)), None):
            guard.enter_context(file.reading())
        yield


def unmapped(array: np.ndarray) -> np.ndarray:
    """The array, or a copy of it if it shows a file."""
    with reading([array]):
        return np.array(array) if file_behind(array) else np.asarray(array)
