"""Sparse constants, made dense.

The file walks the axes (a blocked axis counts as two: which block, and where in it) in `traversal_order`.
Each of these levels lists either every index, or only those in use, as in a CSR matrix.
"""

import math

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.network import Shape, Tensor
from armnn_cli.parsers import schema
from armnn_cli.parsers.constants import read_values
from armnn_cli.parsers.tables import Table

_VALUES_PER_BYTE = 4
_INDEX_FORMATS = {"Int32Vector": "i", "Uint16Vector": "H", "Uint8Vector": "B"}


def densify(data: memoryview, tensor: Tensor, sparsity: Table) -> np.ndarray:
    order = sparsity.numbers("traversal_order")
    levels = sparsity.tables("dim_metadata", schema.layout("DimensionMetadata"))
    block_map = sparsity.numbers("block_map")
    if sorted(order) != list(range(len(tensor.shape) + len(block_map))) or len(levels) != len(order):
        raise ModelError("its sparse form does not list each dimension once")
    block_sizes = [
        levels[order.index(axis)].scalar("dense_size") for axis in range(len(tensor.shape), len(order))
    ]
    sizes, strides = _blocked_axes(tensor.shape, block_map, block_sizes)

    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if schema.enumeration("DimensionType").get(level.scalar("format")) == "DENSE":
            _check_dense_level(level, positions.size, sizes[axis])
            positions = np.add.outer(positions, np.arange(sizes[axis]) * strides[axis]).ravel()
        else:
            counts, indices = _compressed_level(level, positions.size, sizes[axis])
            positions = np.repeat(positions, counts) + indices * strides[axis]

    values = read_values(data, tensor, positions.shape)
    dense = np.zeros(tensor.size, tensor.dtype)
    dense[positions] = values
    return dense.reshape(tensor.shape)


def _blocked_axes(shape: Shape, block_map: Shape, block_sizes: list[int]) -> tuple[list[int], list[int]]:
    """The size of each axis that the file walks, and its stride in the dense tensor."""
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis, block in zip(block_map, block_sizes, strict=True):
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise ModelError(f"its sparse blocks of {block} along axis {axis} do not fit {list(shape)}")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block
    return sizes, strides


def _check_dense_level(level: Table, parents: int, size: int) -> None:
    # Each entry has a value or a segment in the file, which bounds the work.
    if level.scalar("dense_size") != size or max(parents, 1) * size > _VALUES_PER_BYTE * len(level.file.data):
        raise ModelError("its sparse form does not fit its shape")


def _compressed_level(level: Table, parents: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """How many indices each entry of the level above has, and those indices."""
    segments, indices = _index_vector(level, "array_segments"), _index_vector(level, "array_indices")
    counts = np.diff(segments)
    if segments.size != parents + 1 or segments[0] != 0 or segments[-1] != indices.size or (counts < 0).any():
        raise ModelError("its sparse segments do not fit its indices")
    if ((indices < 0) | (indices >= size)).any():
        raise ModelError(f"it has a sparse index outside 0..{size - 1}")
    return counts, indices


def _index_vector(level: Table, field: str) -> np.ndarray:
    kind = schema.enumeration("SparseIndexVector").get(level.scalar(f"{field}_type"), "")
    vector = level.table(field, schema.layout(kind)) if kind in _INDEX_FORMATS else None
    if vector is None:
        raise ModelError(f"its sparse form lacks {field}")
    return vector.array("values", _INDEX_FORMATS[kind]).astype(np.int64)
