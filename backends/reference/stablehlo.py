"""StableHLO's general forms of padding, pooling, gathering and scattering."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.registry import Kernel, kernel, plain_kernel
from armnn_cli.backends.reference.sliding import windows
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Shape
from armnn_cli.network.limits import check_tensor_size
from armnn_cli.network.shapes.stablehlo import window_slides

COMBINERS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
}


def _combiner(layer: Layer) -> np.ufunc:
    if layer.options["combiner"] not in COMBINERS:
        raise UnsupportedError(f"its body is not one of {', '.join(COMBINERS)}")
    return COMBINERS[layer.options["combiner"]]


def _spread_out(
    values: np.ndarray, shape: Shape, starts: Sequence[int], steps: Sequence[int], filler: np.ndarray
) -> np.ndarray:
    """Put value `i` of each axis at `start + i * step` in an array of `filler`, if that is inside it."""
    places = []
    for axis, (size, start, step) in enumerate(zip(shape, starts, steps, strict=True)):
        positions = start + np.arange(values.shape[axis]) * step
        is_inside = (positions >= 0) & (positions < size)
        values = values.compress(is_inside, axis)
        places.append(positions[is_inside])
    result = np.full(shape, filler.reshape(()))
    result[np.ix_(*places)] = values
    return result


@plain_kernel("STABLEHLO_PAD")
def pad(layer: Layer, values: np.ndarray, filler: np.ndarray) -> np.ndarray:
    none = (0,) * values.ndim
    steps = [gap + 1 for gap in layer.options["interior_padding"] or none]
    return _spread_out(values, layer.output.shape, layer.options["edge_padding_low"] or none, steps, filler)


@kernel("STABLEHLO_REDUCE_WINDOW")
def reduce_window(layer: Layer, options: BackendOptions) -> Kernel:
    combine = _combiner(layer)

    def run(values: np.ndarray, initial: np.ndarray) -> np.ndarray:
        slides = window_slides(layer)
        shape = tuple((axis.output - 1) * axis.stride + axis.span for axis in slides)
        check_tensor_size(f"{layer.describe()}: the padded input", shape, values.itemsize)
        steps = layer.options["base_dilations"] or (1,) * values.ndim
        padded = _spread_out(values, shape, [axis.before for axis in slides], steps, initial)
        inside = [replace(axis, input=size, before=0) for axis, size in zip(slides, shape, strict=True)]
        taps = windows(padded[None, ..., None], inside)[0, ..., 0]
        return combine.reduce(
            taps, tuple(range(values.ndim, taps.ndim)), values.dtype, initial=initial.item()
        )

    return run


def _starts(layer: Layer, indices: np.ndarray, mapping: str, window_axes: Shape) -> np.ndarray:
    """[axis of the operand, ...]: where each window starts, with a size of 1 at each of `window_axes`."""
    axis = layer.options["index_vector_dim"]
    vectors = np.moveaxis(indices, axis, 0) if axis < indices.ndim else indices[None]
    starts = np.zeros((len(layer.inputs[0].shape), *vectors.shape[1:]), np.int64)
    starts[list(layer.options[mapping])] = vectors
    return np.expand_dims(starts, tuple(axis + 1 for axis in window_axes))


def _coordinates(starts: np.ndarray, shape: Shape, window_axes: Shape, dropped: Shape) -> list[np.ndarray]:
    """For each position in `shape`, its window's start plus its offset within that window."""
    grid = np.indices(shape, sparse=True)
    offsets = (grid[axis] for axis in sorted(window_axes))
    return [
        np.broadcast_to(start if axis in dropped else start + next(offsets), shape)
        for axis, start in enumerate(starts)
    ]


@plain_kernel("STABLEHLO_GATHER")
def gather(layer: Layer, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """By the operator's definition, a slice that would stick out is moved inside."""
    window_axes = layer.options["offset_dims"]
    starts = _starts(layer, indices, "start_index_map", window_axes)
    inside = np.clip(starts.T, 0, np.subtract(values.shape, layer.options["slice_sizes"] or 0)).T
    return values[
        *_coordinates(inside, layer.output.shape, window_axes, layer.options["collapsed_slice_dims"])
    ]


@kernel("STABLEHLO_SCATTER")
def scatter(layer: Layer, options: BackendOptions) -> Kernel:
    """By the operator's definition, updates that fall outside are dropped."""
    write = np.put if layer.options["combiner"] == "REPLACE" else _combiner(layer).at
    window_axes = layer.options["update_window_dims"]

    def run(target: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        starts = _starts(layer, indices, "scatter_dims_to_operand_dims", window_axes)
        coordinates = _coordinates(starts, updates.shape, window_axes, layer.options["inserted_window_dims"])
        positions, is_inside = np.zeros(updates.shape, np.int64), np.ones(updates.shape, bool)
        for along_axis, size in zip(coordinates, target.shape, strict=True):
            positions = positions * size + along_axis
            is_inside &= (along_axis >= 0) & (along_axis < size)
        result = target.flatten()
        write(result, positions[is_inside], updates[is_inside])
        return result.reshape(target.shape)

    return run
