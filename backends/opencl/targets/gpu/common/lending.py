"""Large outputs go to the caller in the pinned memory that the GPU wrote them to.

Copying them would take several times as long as their way over the bus. A block is used again once the caller
has let go of every array in it, and a caller who keeps many gets copies.
"""

import ctypes
import mmap
import os
import sys
import weakref

import numpy as np

from armnn_cli.backends.opencl.targets.gpu.common.pinned import PinnedMemory
from armnn_cli.backends.opencl.targets.gpu.machine import rounded_up

FEWEST_LENT_BYTES = 64 << 10
_MOST_BLOCKS = 3
_MAP_FIXED = 0x10

_loans: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
"""By its address, the array that a block is lent as. Every view of it keeps it alive."""
_saved: list[tuple[np.ndarray, np.ndarray]] = []


class OutputBlocks:
    def __init__(self, pinned: PinnedMemory, size: int) -> None:
        self._pinned, self._size = pinned, rounded_up(size, mmap.PAGESIZE)
        self._blocks: dict[int, memoryview] = {}

    def lend(self) -> tuple[np.ndarray, int] | None:
        """Free bytes and their address."""
        for address, memory in self._blocks.items():
            if address not in _loans:
                owner = _loans[address] = np.frombuffer(memory, np.uint8)
                return owner, address
        if len(self._blocks) == _MOST_BLOCKS:
            return None
        # Whole pages, which a child process can replace.
        room = self._pinned.array((self._size + mmap.PAGESIZE,), np.dtype(np.uint8))
        pages = room[-room.ctypes.data % mmap.PAGESIZE :][: self._size]
        self._blocks[pages.ctypes.data] = pages.data
        return self.lend()


def _save_loans() -> None:
    _saved[:] = [(owner, owner.copy()) for owner in list(_loans.values())]


def _restore_loans() -> None:
    """A forked process shares pinned memory with its parent, or lacks it. It gets ordinary memory instead."""
    access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
    for owner, values in _saved:
        place = ctypes.c_void_p(owner.ctypes.data), ctypes.c_size_t(owner.nbytes)
        ctypes.CDLL(None).mmap(*place, access, kind, -1, ctypes.c_long(0))
        owner[...] = values
    _saved.clear()


if sys.platform == "linux":
    os.register_at_fork(before=_save_loans, after_in_parent=_saved.clear, after_in_child=_restore_loans)
