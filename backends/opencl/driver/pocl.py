"""Keeps PoCL, the CPU driver, from aborting the process or compiling twice.

PoCL runs kernels from files in its own cache, and aborts when one is damaged or cannot be written. So each
process gives it a new, empty folder, and what is worth keeping goes to our checksummed cache instead.
"""

import atexit
import contextlib
import functools
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cache, cpus
from armnn_cli.errors import DeviceError

PLATFORM_NAME = "Portable Computing Language"
FOLDER_PREFIX = "armnn-cli-pocl-"
NO_FOLDER = Path(os.sep)
"""PoCL starts along with any other driver, and needs a folder that exists even if it will build nothing."""
ROOM_TO_START = 1 << 20
ROOM_TO_COMPILE = 16 << 20
ABANDONED_AFTER_S = 10
_AVX2 = frozenset({"avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"})
_AVX512 = _AVX2 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}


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


def processor_renaming(driver_version: str) -> tuple[str, ...]:
    """A pattern of the wrong names that PoCL may give this processor, and a name to compile for instead.

    PoCL 3 takes the name from its LLVM, which calls a Zen 5 `generic` and then refuses to compile for that,
    and takes a Zen 4 for a Zen 3, without AVX-512. Later versions go by the instruction sets themselves.
    """
    flags = set(cpus.features().split())
    if not driver_version.startswith("3.") or not flags >= _AVX2:
        return ()
    return ("generic|znver3", "skylake-avx512") if flags >= _AVX512 else ("generic", "haswell")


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


def reuse_generic_code(program: cl.Program, binary: bytes, device: cl.Device) -> None:
    """Offer the code that a binary has for any work-group size as the code for the size to be launched.

    Otherwise PoCL compiles each kernel again at its first launch, in every process. The size is the
    kernel's `reqd_work_group_size`, or else one work-item.
    """
    folder, subfolder = work_folder(), re.search(rb"[A-P]{2}/[A-P]{32,}", binary[:256])
    if folder is None or subfolder is None:
        return
    for kernel in program.all_kernels():
        required = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device)
        size = "-".join(str(max(extent, 1)) for extent in required)
        versions = folder / subfolder[0].decode() / kernel.function_name
        for name in (f"{size}-goffs0", f"{size}-goffs0-smallgrid"):
            with contextlib.suppress(OSError):
                (versions / name).symlink_to("0-0-0")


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
