"""Operators that read or write at positions which come from data."""

import math
from dataclasses import replace

import numpy as np

from armnn_cli.backends.reference.layout import box
from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.errors import InputError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.indexing import gather_axes
from armnn_cli.network.quantization import dequantize
from armnn_cli.network.tensor import largest_float


def checked_indices(layer: Layer, indices: np.ndarray, size: int) -> np.ndarray:
    """NumPy would count a negative index from the end, where LiteRT gives an error."""
    outside = (indices < 0) | (indices >= size)
    if outside.any():
        raise InputError(f"{layer.describe()}: index {indices[outside][0]} is out of range for {size} values")
    return indices.astype(np.intp, copy=False)


def _flat_positions(layer: Layer, coordinates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Coordinates, along the last axis, as positions in that shape when it is flattened."""
    positions = np.zeros(coordinates.shape[:-1], np.intp)
    for axis, size in enumerate(shape):
        positions = positions * size + checked_indices(layer, coordinates[..., axis], size)
    return positions


def _as_rows(values: np.ndarray, axes: int) -> np.ndarray:
    """With that many leading axes merged into one."""
    return values.reshape(math.prod(values.shape[:axes]), *values.shape[axes:])


@plain_kernel("GATHER")
def gather(layer: Layer, table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    axis, shared = gather_axes(layer)
    checked_indices(layer, indices, table.shape[axis])
    if not shared:
        return table.take(indices, axis)
    tables = np.moveaxis(_as_rows(table, shared), axis - shared + 1, 1)
    positions = indices.reshape(len(tables), math.prod(indices.shape[shared:]))
    taken = tables[np.arange(len(tables))[:, None], positions]
    return np.moveaxis(taken, 1, axis - shared + 1).reshape(layer.output.shape)


@plain_kernel("GATHER_ND")
def gather_nd(layer: Layer, table: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    depth = coordinates.shape[-1]
    return _as_rows(table, depth)[_flat_positions(layer, coordinates, table.shape[:depth])]


@plain_kernel("SCATTER_ND")
def scatter_nd(layer: Layer, coordinates: np.ndarray, updates: np.ndarray, _: np.ndarray) -> np.ndarray:
    zero = layer.output.zero_point
    result = np.full(layer.output.shape, zero, updates.dtype)
    depth = coordinates.shape[-1]
    steps = updates - zero if zero else updates
    np.add.at(_as_rows(result, depth), _flat_positions(layer, coordinates, result.shape[:depth]), steps)
    return result


@plain_kernel("SPARSE_TO_DENSE")
def sparse_to_dense(
    layer: Layer, coordinates: np.ndarray, _: np.ndarray, values: np.ndarray, default: np.ndarray
) -> np.ndarray:
    result = np.full(layer.output.shape, default.reshape(()))
    rows = coordinates if coordinates.ndim == 2 else coordinates.reshape(-1, 1)
    result.put(_flat_positions(layer, rows, result.shape), values)
    return result


@plain_kernel("EMBEDDING_LOOKUP")
def embedding_lookup(layer: Layer, indices: np.ndarray, table: np.ndarray) -> np.ndarray:
    rows = table[checked_indices(layer, indices, len(table))]
    if table.dtype == layer.output.dtype or table.dtype.kind not in "iu":
        return rows
    # Old converters stored signed weights under the type uint8.
    signed = rows.view(np.int8) if rows.dtype == np.uint8 and layer.inputs[1].zero_point == 0 else rows
    return dequantize(signed, _with_rows(layer.inputs[1], indices))


def _with_rows(table: Tensor, indices: np.ndarray) -> Tensor:
    """The table with the quantization of those rows alone, so that no others are dequantized."""
    quantization = table.quantization
    if quantization is None or quantization.per_tensor or (quantization.axis and not quantization.block_size):
        return table
    scales = quantization.scales[indices]
    return replace(
        table, quantization=replace(quantization, scales=scales, zero_points=np.zeros_like(scales))
    )


@plain_kernel("HASHTABLE_LOOKUP")
def hashtable_lookup(
    layer: Layer, wanted: np.ndarray, keys: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """The keys are in ascending order."""
    hits = np.isin(wanted, keys)
    result = np.zeros(layer.output.shape, rows.dtype)
    result[hits] = rows.take(np.searchsorted(keys, wanted[hits]), 0, mode="clip")
    return [result, hits]


@plain_kernel("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(
    layer: Layer, target: np.ndarray, update: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """An update that would stick out is moved inside, as the operator is defined, unless it `must_fit`."""
    rooms = np.subtract(target.shape, update.shape).tolist()
    corner = [min(max(at, 0), room) for at, room in zip(start.ravel().tolist(), rooms, strict=True)]
    if layer.options.get("must_fit") and corner != start.ravel().tolist():
        raise InputError(f"{layer.describe()}: an index in {layer.inputs[2].name!r} is out of range")
    result = target.copy()
    result[box(corner, update.shape)] = update
    return result


@plain_kernel("REVERSE_SEQUENCE")
def reverse_sequence(layer: Layer, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    axes = layer.options["batch_dim"], layer.options["seq_dim"]
    sequences = np.moveaxis(values, axes, (0, 1))
    steps = np.arange(sequences.shape[1])
    ends = checked_indices(layer, lengths, len(steps) + 1)[:, None]
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(sequences[np.arange(len(sequences))[:, None], sources], (0, 1), axes)


@plain_kernel("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")))
def reduce_segments(layer: Layer, values: np.ndarray, segments: np.ndarray, *_: np.ndarray) -> np.ndarray:
    """Values with a negative segment are dropped."""
    is_integer = values.dtype.kind in "iu"
    highest = np.iinfo(values.dtype).max if is_integer else largest_float(values.dtype)
    lowest = np.iinfo(values.dtype).min if is_integer else -highest
    combine, identity = {
        "SUM": (np.add, 0),
        "PROD": (np.multiply, 1),
        "MAX": (np.maximum, lowest),
        "MIN": (np.minimum, highest),
    }[layer.op.rpartition("_")[2]]
    result = np.full(layer.output.shape, identity, values.dtype)
    kept = segments >= 0
    combine.at(result, checked_indices(layer, segments[kept], len(result)), values[kept])
    return result
