"""The memory that expressions load from, and the types of their values."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

Type = Literal["bool", "int", "long", "float", "double"]
INT_MIN, INT_MAX = -(2**31), 2**31 - 1
_MOST_SCANNED = 2**16


@dataclass(eq=False)
class Buffer:
    """Flat memory of an integer type, float16, float32 or float64. A constant has `data`."""

    size: int
    dtype: np.dtype
    data: np.ndarray | None = field(default=None, repr=False)
    base: Buffer | None = field(default=None, kw_only=True, repr=False)
    """For the result of an update in place: the buffer whose memory and contents it takes over."""

    @classmethod
    def constant(cls, data: np.ndarray) -> Buffer:
        return cls(data.size, data.dtype, data)

    @property
    def root(self) -> Buffer:
        """The buffer that owns this one's memory."""
        return self.base.root if self.base else self

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def type(self) -> Type:
        """What its elements widen to when loaded."""
        if self.dtype.kind == "f":
            return "double" if self.dtype.itemsize == 8 else "float"
        return "long" if self.dtype.itemsize == 8 else "int"

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest integer that a load can give, a guarded load's zero included."""
        if self.data is not None and self.size <= _MOST_SCANNED:
            return int(self.data.min(initial=0)), int(self.data.max(initial=0))
        count = 256**self.dtype.itemsize
        return (0, count - 1) if self.dtype.kind == "u" else (-count // 2, count // 2 - 1)
