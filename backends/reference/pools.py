"""Average, maximum and L2 pools, in two and three dimensions."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import (
    FLOATS,
    QUANTIZED,
    fused_activation,
    is_quantized,
    require_type,
    widened,
)
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.backends.reference.sliding import windows
from armnn_cli.network import Layer
from armnn_cli.network.geometry import Slide, slides_2d, slides_3d
from armnn_cli.network.quantization import activation_bounds
from armnn_cli.network.quantization.fixed_point import divide_half_away


def _maximum(values: np.ndarray, slides: Sequence[Slide]) -> np.ndarray:
    least = -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min
    return windows(values, slides, least).max(_tap_axes(slides))


def _average(values: np.ndarray, slides: Sequence[Slide]) -> np.ndarray:
    """Of the values inside the input: padding does not count."""
    counts = reduce(np.multiply.outer, map(_taps_inside, slides))[..., np.newaxis]
    if values.dtype.kind == "f":
        return windows(values, slides).sum(_tap_axes(slides)) / counts.astype(values.dtype)
    return divide_half_away(windows(values, slides).sum(_tap_axes(slides), np.int64), counts)


def _root_mean_square(values: np.ndarray, slides: Sequence[Slide]) -> np.ndarray:
    return np.sqrt(_average(np.square(values), slides))


def _tap_axes(slides: Sequence[Slide]) -> tuple[int, ...]:
    return tuple(range(-1 - len(slides), -1))


def _taps_inside(axis: Slide) -> np.ndarray:
    starts = np.arange(axis.output) * axis.stride - axis.before
    return np.minimum(starts + axis.taps, axis.input) - np.maximum(starts, 0)


POOLS = {
    "AVERAGE_POOL_2D": _average,
    "AveragePool3D": _average,
    "L2_POOL_2D": _root_mean_square,
    "MAX_POOL_2D": _maximum,
    "MaxPool3D": _maximum,
}


@kernel(*POOLS)
def pool(layer: Layer, options: BackendOptions) -> Kernel:
    """As in LiteRT, a quantized pool works on the stored values and does not rescale them."""
    require_type([layer.inputs[0], layer.output], FLOATS if layer.op == "L2_POOL_2D" else FLOATS + QUANTIZED)
    combine = POOLS[layer.op]

    def pooled(values: np.ndarray) -> np.ndarray:
        sizes = values.shape[1:-1]
        return combine(values, slides_3d(layer, sizes) if len(sizes) == 3 else slides_2d(layer, *sizes))

    if is_quantized(layer.output):
        lowest, highest = activation_bounds(layer)
        return lambda values: pooled(values).clip(lowest, highest)
    activate = fused_activation(layer)
    return lambda values: activate(pooled(widened(values)))
