"""Keeps a mapped model file out of the resident memory, once its weights have been read."""

import mmap

import numpy as np

from armnn_cli.network.lazy_arrays import PackedArray
from armnn_cli.network.mapped_file import file_behind

_FEWEST_BYTES = 1 << 16


def release_pages(array: np.ndarray) -> None:
    """If the array views a mapped file, drop its pages. Reading it brings them back."""
    file = file_behind(array.packed if isinstance(array, PackedArray) else array)
    if file is not None and array.nbytes >= _FEWEST_BYTES and hasattr(mmap, "MADV_DONTNEED"):
        # All of them, since the system maps more around each page than was asked for.
        file.madvise(mmap.MADV_DONTNEED)
