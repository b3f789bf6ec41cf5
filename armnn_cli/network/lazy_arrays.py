"""Large constants that stay as the file stores them, and are expanded only when their values are used."""

import copy
import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from armnn_cli.network.tensor import Shape

FEWEST_LAZY_VALUES = 1 << 12
"""Smaller constants are expanded at once."""
_VALUES_PER_CHUNK = 1 << 20


class LazyArray(NDArrayOperatorsMixin, ABC):
    """Stands in for a read-only NumPy array.

    Its shape, its type and `reshape` cost nothing. Any other use computes the values, which last only for
    as long as the user keeps them. As for a view, `base` is the array that they come from.
    """

    def __init__(self, base: np.ndarray | None, shape: Shape, dtype: np.dtype) -> None:
        self.base, self.shape, self.dtype = base, shape, dtype
        self.size, self.itemsize = math.prod(shape), dtype.itemsize
        self.nbytes = self.size * self.itemsize
        self._expanded: weakref.ref[np.ndarray] | None = None

    @abstractmethod
    def _values(self, start: int, stop: int) -> np.ndarray:
        """A flat run of the values."""

    def as_data(self) -> np.ndarray:
        """For `Tensor.data`: itself, or its values if they are few."""
        return np.asarray(self) if self.size < FEWEST_LAZY_VALUES else cast(np.ndarray, self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def reshape(self, *shape: Any, **options: Any) -> Self | np.ndarray:
        if options.get("order", "C") != "C":
            return np.asarray(self).reshape(*shape, **options)
        reshaped = copy.copy(self)
        reshaped.shape = np.broadcast_to(0, self.size).reshape(*shape).shape
        return reshaped

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __getitem__(self, index: Any) -> Any:
        """A run of rows is computed without the others."""
        if not isinstance(index, slice) or index.step is not None:
            return np.asarray(self)[index]
        rows, row_size = range(len(self))[index], math.prod(self.shape[1:])
        values = self._values(rows.start * row_size, (rows.start + len(rows)) * row_size)
        return values.reshape(len(rows), *self.shape[1:])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        values = self._expanded() if self._expanded else None
        if values is None:
            # It has to own its memory: views keep only the owner alive.
            values = np.require(self._values(0, self.size), requirements="O")
            values.flags.writeable = False
            self._expanded = weakref.ref(values)
        return np.array(values.reshape(self.shape), dtype, copy=copy or None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = [np.asarray(each) if isinstance(each, LazyArray) else each for each in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        values = np.asarray(self)
        if name == "ctypes":  # An address has to stay valid.
            self._pinned = values
        return getattr(values, name)


class PackedArray(LazyArray):
    """Integers of 2 or 4 bits, which it gives as int8 or uint8."""

    def __init__(self, packed: np.ndarray, bits: int, shape: Shape, dtype: np.dtype) -> None:
        super().__init__(packed, shape, dtype)
        self.packed, self.bits = packed, bits
        """Flat uint8, in which the low bits of a byte come first. Signed values are in two's complement."""

    def _values(self, start: int, stop: int) -> np.ndarray:
        per_byte = 8 // self.bits
        # Each byte becomes a word with one of its fields in each byte, which is faster than strided stores.
        words = self.packed[start // per_byte : -(-stop // per_byte)].astype(f"<u{per_byte}")
        for shift in (4,) if self.bits == 4 else (12, 6):
            words |= words << shift
        fields = words.view(np.uint8)[start % per_byte :][: stop - start] & (2**self.bits - 1)
        if self.dtype.kind == "u":
            return fields
        values, sign = fields.view(np.int8), 1 << (self.bits - 1)
        values ^= sign
        values -= sign
        return values


class StackedArray(LazyArray):
    """The rows of several arrays, one after another."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        super().__init__(None, (sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
        self.parts = parts

    def _values(self, start: int, stop: int) -> np.ndarray:
        runs = []
        for part in self.parts:
            runs.append(part.reshape(-1)[max(start, 0) : max(stop, 0)])
            start, stop = start - part.size, stop - part.size
        return np.concatenate(runs)


def stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, but packed integers stay packed, and others are not copied until they are used."""
    whole: LazyArray = StackedArray(parts)
    packed = [part for part in cast(Sequence[object], parts) if isinstance(part, PackedArray)]
    if len(packed) == len(parts) and all(
        part.size * packed[0].bits == part.packed.size * 8 for part in packed
    ):
        fields = np.concatenate([part.packed for part in packed])
        whole = PackedArray(fields, packed[0].bits, whole.shape, whole.dtype)
    return whole.as_data()


def row_chunks(array: np.ndarray, multiple: int = 1) -> Iterator[slice]:
    """Runs of rows, in multiples of some number, that are few enough to expand or convert at once."""
    rows = max(_VALUES_PER_CHUNK // max(math.prod(array.shape[1:]), 1) // multiple, 1) * multiple
    return (slice(start, start + rows) for start in range(0, len(array), rows))
