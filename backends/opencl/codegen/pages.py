"""Keeps a mapped model file out of the resident memory, once its weights have been read."""

import mmap

import numpy as np

from armnn_cli.network.lazy_arrays import PackedArray

_FEWEST_BYTES = 1 << 16


def release_pages(array: np.ndarray) -> None:
    """If the array views a file that is mapped read-only, drop its pages. Reading it brings them back."""
    owner: object = array.packed if isinstance(array, PackedArray) else array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if array.nbytes < _FEWEST_BYTES or not isinstance(owner, mmap.mmap) or not hasattr(mmap, "MADV_DONTNEED"):
        return
    if memoryview(owner).readonly:
        # All of them, since the system maps more around each page than was asked for.
        owner.madvise(mmap.MADV_DONTNEED)
