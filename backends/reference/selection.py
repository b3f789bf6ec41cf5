"""Operators that choose values, or say where values are."""

import numpy as np

from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.network import Layer


@plain_kernel("SELECT_V2")
def select_broadcast(
    layer: Layer, condition: np.ndarray, chosen: np.ndarray, other: np.ndarray
) -> np.ndarray:
    return np.where(condition, chosen, other)


@plain_kernel("SELECT")
def select(layer: Layer, condition: np.ndarray, chosen: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A condition with fewer axes lines up with the leading ones."""
    aligned = np.expand_dims(condition, tuple(range(condition.ndim, chosen.ndim)))
    return np.where(aligned, chosen, other).reshape(layer.output.shape)


@plain_kernel("WHERE")
def where(layer: Layer, condition: np.ndarray) -> np.ndarray:
    return np.argwhere(condition)


@plain_kernel("UNIQUE")
def unique(layer: Layer, values: np.ndarray) -> list[np.ndarray]:
    """The distinct values in the order in which they first appear, and each value's position among them."""
    distinct, first_seen, positions = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first_seen)
    return [distinct[order], np.argsort(order)[positions]]


@plain_kernel("TOPK_V2")
def top_k(layer: Layer, values: np.ndarray, _: np.ndarray) -> list[np.ndarray]:
    """Of equal values the first wins."""
    # Inverting the bits reverses the order of integers without the overflow of negation.
    descending = ~values if values.dtype.kind in "biu" else -values
    positions = np.argsort(descending, kind="stable")[..., : layer.output.shape[-1]]
    return [np.take_along_axis(values, positions, -1), positions]


@plain_kernel("BUCKETIZE")
def bucketize(layer: Layer, values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.asarray(layer.options["boundaries"], np.float32), values, "right")
