"""Reductions over axes, the positions of extremes, and running sums."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import (
    BOOL,
    QUANTIZED,
    REALS,
    is_quantized,
    require_type,
    widened,
)
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.network import Layer, quantization
from armnn_cli.network.indexing import operand_axes, operand_axis
from armnn_cli.network.quantization import layers
from armnn_cli.network.quantization.affine import centered
from armnn_cli.network.quantization.fixed_point import divide_towards_zero

Axes = tuple[int, ...]


def _count(values: np.ndarray, axes: Axes) -> int:
    return math.prod(values.shape[axis] for axis in axes)


def _sum(values: np.ndarray, axes: Axes) -> np.ndarray:
    # NumPy sums across rows one by one, which in float32 loses digits over a large picture.
    return values.sum(axes, np.float64 if values.dtype.kind == "f" else np.int64)


def _mean(values: np.ndarray, axes: Axes) -> np.ndarray:
    if values.dtype.kind == "f":
        return _sum(values, axes) / _count(values, axes)
    return divide_towards_zero(_sum(values, axes), max(_count(values, axes), 1))


def _maximum(values: np.ndarray, axes: Axes) -> np.ndarray:
    return values.max(axes, initial=_limits(values).min)


def _minimum(values: np.ndarray, axes: Axes) -> np.ndarray:
    return values.min(axes, initial=_limits(values).max)


def _limits(values: np.ndarray) -> np.finfo | np.iinfo:
    return np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)


REDUCTIONS: dict[str, Callable[[np.ndarray, Axes], ArrayLike]] = {
    "MEAN": _mean,
    "REDUCE_ALL": np.all,
    "REDUCE_ANY": np.any,
    "REDUCE_MAX": _maximum,
    "REDUCE_MIN": _minimum,
    "REDUCE_PROD": np.prod,
    "SUM": _sum,
}


@kernel(*REDUCTIONS)
def reduction(layer: Layer, options: BackendOptions) -> Kernel:
    source = layer.inputs[0]
    is_logical = layer.op in ("REDUCE_ALL", "REDUCE_ANY")
    require_type([source, layer.output], BOOL if is_logical else REALS + QUANTIZED)
    is_rescaled = is_quantized(source) and layer.op in ("MEAN", "SUM", "REDUCE_PROD")

    def run(values: np.ndarray, _axes: np.ndarray) -> np.ndarray:
        axes = operand_axes(layer)
        if not is_rescaled:
            reduced = REDUCTIONS[layer.op](widened(values), axes)
        elif layer.op == "REDUCE_PROD":
            reduced = _quantized_product(layer, values, axes)
        else:
            count = _count(values, axes)
            reduced = quantization.reduction(layer, count)(_sum(values, axes) - count * source.zero_point)
        return np.asarray(reduced).astype(layer.output.dtype).reshape(layer.output.shape)

    return run


def _quantized_product(layer: Layer, values: np.ndarray, axes: Axes) -> np.ndarray:
    """The running product is rescaled after each factor, so the factors are taken in order."""
    count = _count(values, axes)
    if not count:
        return quantization.quantize(np.ones(layer.output.shape), layer.output)
    requantize = layers.running_product(layer, count)
    factors = np.moveaxis(centered(values, layer.inputs[0]), axes, range(len(axes))).reshape(count, -1)
    product = factors[0]
    for factor in factors[1:]:
        product = requantize.rescale(product * factor)
    return requantize(product)


@kernel("ARG_MAX", "ARG_MIN")
def position_of_extreme(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0]], REALS + QUANTIZED + BOOL)
    require_type([layer.output], ("int32", "int64"))
    find = np.argmax if layer.op == "ARG_MAX" else np.argmin
    return lambda values, _axis: find(widened(values), operand_axis(layer))


@kernel("CUMSUM")
def cumulative_sum(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0], layer.output], REALS)
    direction = -1 if layer.options["reverse"] else 1

    def run(values: np.ndarray, _axis: np.ndarray) -> np.ndarray:
        axis = operand_axis(layer)
        terms = widened(values).swapaxes(0, axis)[::direction]
        sums = terms.cumsum(0, terms.dtype)
        if layer.options["exclusive"]:
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return sums[::direction].swapaxes(0, axis)

    return run
