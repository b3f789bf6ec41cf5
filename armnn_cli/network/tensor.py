"""Tensors and their quantization."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Shape = tuple[int, ...]
Rounding = Literal["litert", "micro"]
"""Whose integer results to reproduce: LiteRT's reference kernels or TensorFlow Lite Micro's."""


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero_point), for a whole tensor or for each slice along `axis`.

    With a `block_size`, `scales` is [rows, blocks]: one for each run of that many values in a row. They are
    then float16 if the file has them so.
    """

    scales: np.ndarray
    zero_points: np.ndarray
    axis: int = 0
    block_size: int = 0

    @property
    def per_tensor(self) -> bool:
        return self.scales.size == 1

    @property
    def is_symmetric(self) -> bool:
        return not without_repeats(self.zero_points).any()


def without_repeats(array: np.ndarray) -> np.ndarray:
    """One value in place of many, if the array only broadcasts it."""
    return array if any(array.strides) else array.flat[:1]


@dataclass(eq=False)
class Tensor:
    """A value in a graph, compared by identity. A constant has `data`."""

    name: str
    dtype: np.dtype
    shape: Shape = ()
    quantization: Quantization | None = None
    data: np.ndarray | None = field(default=None, repr=False)
    """For large int4, int2 and dequantized weights a `LazyArray`, which works as an array does."""
    signature: Shape | None = None
    """The declared shape, with -1 for each size that the caller may choose."""
    dynamic: bool = False
    """The shape depends on data, so `shape` means nothing until the graph runs."""
    packed_bits: int = 0
    """The width in the file of values that `data` gives as `dtype`: 4 for int4 weights."""
    sparse: bool = False
    """The file leaves out its zeros. `data` has them, but LiteRT rounds differently with such weights."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def scale(self) -> float:
        """The first scale, or 1 without quantization."""
        return float(self.quantization.scales.flat[0]) if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return int(self.quantization.zero_points.flat[0]) if self.quantization else 0

    def describe(self) -> str:
        """Type and shape, as in `int8[1,224,224,3]`."""
        sizes = "?" if self.dynamic else ",".join(map(str, self.shape))
        return f"{self.dtype.name}[{sizes}]"


def largest_float(dtype: np.dtype) -> float:
    """The largest finite value of a float type."""
    if issubclass(dtype.type, np.floating):
        return float(np.finfo(dtype).max)
    import ml_dtypes  # It takes most of a second to import.

    return float(ml_dtypes.finfo(dtype).max)


ABSENT = Tensor("absent", np.dtype(np.float32), (0,), data=np.empty(0, np.float32))
"""Holds the place of an optional input that the model leaves out."""
