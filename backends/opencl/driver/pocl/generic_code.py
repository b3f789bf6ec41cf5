"""Keeps PoCL from compiling a loaded program again.

A binary holds each kernel's code for any work-group size, which PoCL unpacks into a folder named `0-0-0`.
At the first launch it looks for a folder named after the size at hand, and compiles one, in the user's
process, if there is none. A link under that name makes it use the code that it has.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pyopencl as cl

from armnn_cli.backends.opencl.driver.pocl.folders import work_folder


def link_generic_code(program: cl.Program, binary: bytes, device: cl.Device) -> None:
    """The size to be launched is the kernel's `reqd_work_group_size`, or else one work-item."""
    subfolder = re.search(rb"[A-P]{2}/[A-P]{32,}", binary[:256])
    unpacked = [root / subfolder[0].decode() for root in _cache_folders()] if subfolder else []
    for folder in filter(os.path.isdir, unpacked):
        for kernel in program.all_kernels():
            required = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device)
            size = "-".join(str(max(extent, 1)) for extent in required)
            for name in (f"{size}-goffs0", f"{size}-goffs0-smallgrid"):
                with contextlib.suppress(OSError):
                    (folder / kernel.function_name / name).symlink_to("0-0-0")


def _cache_folders() -> Iterator[Path]:
    """Ours, and those that PoCL may have chosen if the calling program started it first."""
    yield from map(Path, filter(None, [work_folder(), os.environ.get("POCL_CACHE_DIR")]))
    home = os.environ.get("HOME")
    user_cache = os.environ.get("XDG_CACHE_HOME") or (f"{home}/.cache" if home else "/tmp")
    yield from (Path(user_cache, "pocl", name) for name in ("kcache", "uncached"))
