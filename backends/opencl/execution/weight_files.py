"""Packed weights in the cache: one file for each constant, named after its contents.

So all programs of a model share them, whatever their signature, shapes, batch or threads.
"""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

import numpy as np

from armnn_cli.backends.opencl.driver import cache

LARGE_MODEL_BYTES = 512 << 20
MOST_BYTES_OF_LARGE_MODELS = 32 << 30
_MOST_FILES = 1 << 15


def name_of(contents: np.ndarray) -> str:
    return f"{hashlib.sha256(contents.data).hexdigest()[:40]}-{_checksum(contents)}"


def _checksum(contents: np.ndarray) -> str:
    """Notices damage at the speed of memory. A hash would take most of a large model's warm start."""
    return f"{int(contents.view(np.uint64).sum()):x}"


class WeightFiles:
    """The files for a model of some size. Large models have a folder apart, and push out only each other."""

    def __init__(self, nbytes: int) -> None:
        self._folder: Path | None = None
        self._most_bytes, self._has_written = cache.MAX_BYTES, False
        with contextlib.suppress(OSError):
            is_large = nbytes > LARGE_MODEL_BYTES
            self._folder = cache.folder("large-weights" if is_large else "weights")
            if is_large:
                held = sum(entry.stat().st_size for entry in os.scandir(self._folder))
                room = (shutil.disk_usage(self._folder).free + held) // 2
                self._most_bytes = min(MOST_BYTES_OF_LARGE_MODELS, room)
        self._fits = nbytes <= self._most_bytes

    def read_into(self, name: str, memory: np.ndarray) -> bool:
        """False if the file is missing or damaged."""
        if self._folder is None:
            return False
        path = self._folder / name
        with contextlib.suppress(OSError):
            with path.open("rb") as file:
                count = file.readinto(memory.data)
            if count == memory.nbytes and name.endswith(f"-{_checksum(memory)}"):
                cache.mark_used(path)
                return True
            path.unlink()
        return False

    def write(self, name: str, contents: np.ndarray) -> None:
        if self._folder is None or not self._fits:
            return
        path = self._folder / name
        with contextlib.suppress(OSError):  # The cache reports a full or read-only folder by itself.
            if path.exists():
                cache.mark_used(path)
            else:
                self._has_written = True
                cache.write_atomically(path, contents.data)

    def trim(self) -> None:
        if self._folder and self._has_written:
            with contextlib.suppress(OSError):
                cache.trim(self._folder, self._most_bytes, _MOST_FILES)
