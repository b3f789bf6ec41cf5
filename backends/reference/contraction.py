"""Sums of inputs times weights, in each number format. Convolutions and matrix products share it.

Integers are multiplied as floats, so that BLAS does the work. That is exact, in any order, while every
partial sum fits the float's mantissa.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.reference.number_types import (
    FLOATS,
    QUANTIZED,
    fused_activation,
    is_float,
    is_quantized,
    require_type,
    type_name,
    widened,
)
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Rounding, Tensor, quantization
from armnn_cli.network.quantization import dequantize, type_bounds
from armnn_cli.network.quantization.dynamic_range import is_asymmetric, quantize_rows

Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The sums of products of float inputs and weights, as a new array with the channels on its last axis."""

Product = Callable[[np.ndarray], np.ndarray]
Binder = Callable[[np.ndarray], Product]
"""Converts the weights for one run. No converted copy is kept, which would be four times their size."""
Compute = Callable[..., np.ndarray]

_DYNAMIC_RANGE_REACH = 255


@dataclass(frozen=True)
class ContractionKernel:
    combine: Combine
    depth: int
    """The most products that one sum has."""
    channel_axis: int = 0
    """The axis of the weights that the output's channels come from."""
    sample_axes: tuple[int, ...] = (-1,)
    """The axes of a float input that share one scale, where the weights are integers."""


def dense(weights: Tensor) -> ContractionKernel:
    """Rows of values times weights of [units, depth]."""
    return ContractionKernel(
        lambda values, factors: values @ factors.T, depth=max(weights.shape[-1:], default=1)
    )


def contraction_kernel(
    layer: Layer, rounding: Rounding, form: ContractionKernel, source_at: int = 0
) -> Compute:
    """For a layer whose weights are input 1, and whose bias, if any, follows them and the source."""
    source, weights = layer.inputs[source_at], layer.inputs[1]
    bias_at = max(source_at, 1) + 1
    bias = layer.optional(bias_at)
    _check_scales(weights, form.channel_axis)
    build = _float_kernel if is_float(source) else _integer_kernel
    compute = build(layer, rounding, form, source, [bias] if bias else [])
    return lambda *arrays: compute(arrays[source_at], arrays[1], arrays[bias_at].ravel() if bias else None)


def _check_scales(weights: Tensor, channel_axis: int) -> None:
    scales = weights.quantization
    if scales is None or scales.per_tensor or is_float(weights) or weights.dynamic:
        return
    if not scales.block_size and scales.axis != channel_axis % len(weights.shape):
        raise UnsupportedError(f"no kernel for weights with scales along axis {scales.axis}")


def _float_kernel(
    layer: Layer, rounding: Rounding, form: ContractionKernel, source: Tensor, biases: list[Tensor]
) -> Compute:
    require_type([source, layer.output], FLOATS)
    require_type(biases, FLOATS)
    bind = float_product(layer.inputs[1], form, is_asymmetric(layer))
    activate = fused_activation(layer)

    def run(values: np.ndarray, weights: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        sums = bind(weights)(widened(values))
        if bias is not None:
            sums += widened(bias)
        return activate(sums)

    return run


def _integer_kernel(
    layer: Layer, rounding: Rounding, form: ContractionKernel, source: Tensor, biases: list[Tensor]
) -> Compute:
    weights = layer.inputs[1]
    require_type([source], QUANTIZED)
    require_type([layer.output], (*QUANTIZED, "int32"))
    require_type(biases, ("int32", "int64"))
    if not is_quantized(weights) or (weights.quantization and weights.quantization.block_size):
        raise UnsupportedError(f"no kernel for {type_name(source)} with weights of {type_name(weights)}")
    bind = integer_product(source, weights, form)
    requantize = quantization.contraction(layer, rounding)

    def run(values: np.ndarray, weights: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        sums = bind(weights)(values)
        if bias is not None:
            sums += bias
        return requantize(sums)

    return run


def float_product(weights: Tensor, form: ContractionKernel, asymmetric: bool) -> Binder:
    """For float inputs. With integer weights, each sample of the input is quantized first."""
    if is_float(weights):
        return lambda stored: _bound(form.combine, widened(stored))
    if weights.quantization is None or weights.dtype.itemsize != 1:
        raise UnsupportedError(f"no kernel for float inputs with weights of {type_name(weights)}")
    by_blocks = weights.quantization.block_size > 0
    weight_scales = np.float32(1) if by_blocks else weights.quantization.scales.astype(np.float32).ravel()
    exact = np.float32 if by_blocks else _exact_type(form.depth * _DYNAMIC_RANGE_REACH * 128)

    def bind(stored: np.ndarray) -> Product:
        # The first converters marked these signed weights as uint8.
        factors = dequantize(stored, weights) if by_blocks else stored.view(np.int8).astype(exact)

        def product(values: np.ndarray) -> np.ndarray:
            rows = quantize_rows(values, asymmetric, form.sample_axes)
            sums = form.combine(rows.steps.astype(exact, copy=False), factors)
            return sums.astype(np.float32, copy=False) * (rows.scales * weight_scales)

        return product

    return bind


def integer_product(source: Tensor, weights: Tensor, form: ContractionKernel) -> Binder:
    """For integer inputs: the exact sums, with both zero points taken off."""
    exact = _exact_type(form.depth * _reach(source) * _reach(weights))
    whole = np.int32 if source.dtype.itemsize == 1 and exact is np.float32 else np.int64

    def bind(stored: np.ndarray) -> Product:
        factors = _centered(stored, weights, exact)
        return lambda values: form.combine(_centered(values, source, exact), factors).astype(whole)

    return bind


def _bound(combine: Combine, weights: np.ndarray) -> Product:
    return lambda values: combine(values, weights)


def _reach(tensor: Tensor) -> int:
    return max(abs(bound - tensor.zero_point) for bound in type_bounds(tensor))


def _exact_type(greatest_sum: int) -> type[np.floating]:
    return np.float32 if greatest_sum <= 2**24 else np.float64


def _centered(values: np.ndarray, tensor: Tensor, exact: type[np.floating]) -> np.ndarray:
    converted = values.astype(exact)
    if tensor.zero_point:
        converted -= tensor.zero_point
    return converted
