"""Operators that give values another type."""

import numpy as np

from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.network import Layer


@plain_kernel("CAST")
def cast(layer: Layer, values: np.ndarray) -> np.ndarray:
    target = layer.output.dtype
    if values.dtype.kind == "c" and target.kind != "c":
        values = values.real
    if target.kind in "iu" and values.dtype.kind not in "biu":
        return _saturated(values.astype(np.float64), target)
    return values.astype(target)


def _saturated(values: np.ndarray, target: np.dtype) -> np.ndarray:
    """Cut towards zero. As in LiteRT, what is out of range takes the nearest value, and NaN the greatest."""
    bounds = np.iinfo(target)
    return np.where(values < bounds.max, np.maximum(values, bounds.min).astype(target), bounds.max)


@plain_kernel("BITCAST")
def bitcast(layer: Layer, values: np.ndarray) -> np.ndarray:
    return values.ravel().view(layer.output.dtype).reshape(layer.output.shape)
