"""Operators that make a tensor from a few numbers or from a shape."""

import numpy as np

from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.errors import InputError
from armnn_cli.network import Layer
from armnn_cli.network.indexing import option_axis


@plain_kernel("SHAPE")
def shape_of(layer: Layer, values: np.ndarray) -> np.ndarray:
    return np.array(values.shape)


@plain_kernel("RANK")
def rank_of(layer: Layer, values: np.ndarray) -> np.ndarray:
    return np.array(values.ndim)


@plain_kernel("BROADCAST_ARGS")
def broadcast_args(layer: Layer, *shapes: np.ndarray) -> np.ndarray:
    (rank,) = layer.output.shape
    left, right = (np.pad(shape, (rank - shape.size, 0), constant_values=1) for shape in shapes)
    if ((left != right) & (left != 1) & (right != 1)).any():
        raise InputError(f"{layer.describe()}: {left.tolist()} does not broadcast against {right.tolist()}")
    return np.where(left == 1, right, left)


@plain_kernel("FILL")
def fill(layer: Layer, _: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.full(layer.output.shape, value.reshape(()))


@plain_kernel("ZEROS_LIKE")
def zeros_like(layer: Layer, values: np.ndarray) -> np.ndarray:
    return np.zeros_like(values)


@plain_kernel("RANGE")
def number_range(layer: Layer, start: np.ndarray, _: np.ndarray, step: np.ndarray) -> np.ndarray:
    """LiteRT adds the step again and again, so a float range gathers its rounding errors."""
    terms = np.full(layer.output.shape, step.reshape(()))
    terms[:1] = start.reshape(())
    return np.cumsum(terms, dtype=terms.dtype)


@plain_kernel("ONE_HOT")
def one_hot(layer: Layer, indices: np.ndarray, _: np.ndarray, on: np.ndarray, off: np.ndarray) -> np.ndarray:
    axis = option_axis(layer, added=1)
    is_hot = indices[..., None] == np.arange(layer.output.shape[axis])
    return np.where(np.moveaxis(is_hot, -1, axis), on.reshape(()), off.reshape(()))


@plain_kernel("MATRIX_DIAG")
def matrix_diag(layer: Layer, diagonal: np.ndarray) -> np.ndarray:
    return _write_diagonal(np.zeros(layer.output.shape, diagonal.dtype), diagonal)


@plain_kernel("MATRIX_SET_DIAG")
def matrix_set_diag(layer: Layer, matrices: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    return _write_diagonal(matrices.copy(), diagonal)


def _write_diagonal(matrices: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    positions = np.arange(diagonal.shape[-1])
    matrices[..., positions, positions] = diagonal
    return matrices
