"""Quantized matrices of weights, whose scales belong to rows or to blocks of a row."""

from dataclasses import dataclass

import numpy as np

from armnn_cli.network.lazy_arrays import LazyArray, row_chunks
from armnn_cli.network.quantization.affine import dequantize
from armnn_cli.network.tensor import Tensor


class DequantizedArray(LazyArray):
    """The float32 values that a quantized constant stands for. Kernels may read `source` instead."""

    def __init__(self, source: Tensor) -> None:
        super().__init__(source.data, source.shape, np.dtype(np.float32))
        self.source = source

    def _values(self, start: int, stop: int) -> np.ndarray:
        return dequantize(np.asarray(self.source.data), self.source).ravel()[start:stop]


def quantized_form(tensor: Tensor) -> Tensor | None:
    """The integer constant that a float constant was dequantized from, if it is still held that way."""
    data: object = tensor.data
    return data.source if isinstance(data, DequantizedArray) and data.source.shape == tensor.shape else None


@dataclass(frozen=True, eq=False)
class BlockScales:
    """real = scale * (stored - zero point), for each of the equal blocks into which every row is cut."""

    scales: np.ndarray
    """[rows, blocks], in float16 or float32. A scale may be negative."""
    zero_points: np.ndarray | None = None
    """In the same shape, unless all are zero."""

    @classmethod
    def of(cls, matrix: Tensor) -> "BlockScales | None":
        """A scale for each row, or one for all, makes one block a row. None if scales go by column."""
        quantization = matrix.quantization
        if quantization is None or len(matrix.shape) != 2:
            return None
        if quantization.axis and not quantization.per_tensor and not quantization.block_size:
            return None

        def by_row(values: np.ndarray) -> np.ndarray:
            columns = values if quantization.block_size else values.reshape(-1, 1)
            return np.broadcast_to(columns, (matrix.shape[0], columns.shape[1]))

        zero_points = None if quantization.is_symmetric else by_row(quantization.zero_points)
        return cls(by_row(quantization.scales), zero_points)

    @property
    def blocks(self) -> int:
        """In a row."""
        return self.scales.shape[1]

    def dequantize(self, stored: np.ndarray) -> np.ndarray:
        values = np.asarray(stored, np.float32).reshape(*self.scales.shape, -1)
        if self.zero_points is not None:
            values = values - self.zero_points[..., None].astype(np.float32)
        return (values * self.scales[..., None]).reshape(stored.shape)


def row_sums(stored: np.ndarray, scales: BlockScales | None = None) -> np.ndarray:
    """The sum of each row: of its integers, each times its scale if there are scales."""
    blocks = scales.blocks if scales else 1
    parts = []
    for rows in row_chunks(stored):
        values = stored[rows]
        sums = np.einsum("rbk->rb", values.reshape(len(values), blocks, -1), dtype=np.int32)
        parts.append((sums * scales.scales[rows].astype(np.float64) if scales else sums).sum(axis=1))
    return np.concatenate(parts)
