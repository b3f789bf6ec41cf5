"""Keeps PoCL from aborting the process over its files.

PoCL runs kernels from files in its own cache, and aborts when one is damaged or cannot be written. So each
process gives it a new, empty folder, and what is worth keeping goes to our checksummed cache instead.
"""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from armnn_cli.backends.opencl.driver import cache, cpus
from armnn_cli.errors import DeviceError

FOLDER_PREFIX = "armnn-cli-pocl-"
NO_FOLDER = Path(os.sep)
"""PoCL starts along with any other driver, and needs a folder that exists even if it will build nothing."""
ROOM_TO_START = 1 << 20
ROOM_TO_COMPILE = 16 << 20
ABANDONED_AFTER_S = 10


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """The settings that PoCL reads as it starts. They are taken back, so child processes never see them."""
    threads = str(cpus.usable_cpus())
    settings = {
        "POCL_CACHE_DIR": str(work_folder() or NO_FOLDER),
        "POCL_MAX_PTHREAD_COUNT": threads,
        "POCL_CPU_MAX_CU_COUNT": threads,  # The name since PoCL 4.
        # To sort drivers the loader starts them all at once, which would hide whose threads are whose.
        "OCL_ICD_PLATFORM_SORT": "none",
    }
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


@functools.cache
def work_folder() -> Path | None:
    """This process's folder for PoCL, in the first place that has room and lets programs run."""
    for place in (functools.partial(cache.folder, "running"), tempfile.gettempdir, lambda: "/dev/shm"):
        with contextlib.suppress(OSError):
            return _claim_folder(Path(place()))
    return None


def require_room(nbytes: int) -> None:
    folder = work_folder()
    if folder is None:
        raise DeviceError("PoCL needs a cache or temporary folder that is writable and has room")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # The user may have cleared the cache.
        _try_to_fill(folder, nbytes)
    except OSError as error:
        raise DeviceError(f"PoCL cannot write to {folder}: {error.strerror}") from error


def folder_for_child() -> Path:
    require_room(ROOM_TO_COMPILE)
    return Path(tempfile.mkdtemp(dir=work_folder()))


def _claim_folder(parent: Path) -> Path:
    if hasattr(os, "ST_NOEXEC") and os.statvfs(parent).f_flag & os.ST_NOEXEC:
        raise PermissionError(f"{parent} does not let programs run")
    if shutil.disk_usage(parent).free < 2 * ROOM_TO_COMPILE:
        raise OSError(f"{parent} is nearly full")
    _try_to_fill(parent, ROOM_TO_START)
    folder = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=parent))
    atexit.register(_remove_own, folder, os.getpid())
    if os.name == "posix":
        _lock(os.open(folder, os.O_RDONLY))  # Held until the process ends, however it ends.
        _remove_abandoned(parent)
    return folder


def _remove_own(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Clear up after killed processes. A new folder may be about to be locked, so it is left alone."""
    for folder in parent.glob(f"{FOLDER_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                cleanup.callback(os.close, descriptor)
                if _lock(descriptor):
                    shutil.rmtree(folder)


def _lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _try_to_fill(folder: Path, nbytes: int) -> None:
    """Unlike asking for the free space, this also meets quotas and limits on a file's size."""
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, nbytes)
        else:
            file.truncate(nbytes)
