"""Arithmetic of two quantized values."""

from collections.abc import Callable

from armnn_cli.backends.opencl.ir.expr import Expr, apply, clamp, select
from armnn_cli.backends.opencl.lowering import fixed_point
from armnn_cli.backends.opencl.lowering.byte_sums import short_sum
from armnn_cli.backends.opencl.lowering.numbers import bit_length, magnitude
from armnn_cli.backends.opencl.lowering.requantizing import requantized, rescaled
from armnn_cli.backends.reference.number_types import QUANTIZED, require_type
from armnn_cli.network import Layer, Rounding, quantization

Binary = Callable[[Expr, Expr], Expr]


def function(layer: Layer, rounding: Rounding) -> Binary:
    """From the two stored inputs to the stored output."""
    first, second = layer.inputs
    for tensor in (first, second, layer.output):
        require_type([tensor], QUANTIZED)
    return lambda a, b: FUNCTIONS[layer.op](layer, rounding, a - first.zero_point, b - second.zero_point)


def on_one_scale(layer: Layer, compare: Binary) -> Binary:
    """From a comparison of numbers to one of the two stored inputs."""
    first, second = layer.inputs
    left_shift, to_first, to_second = quantization.layers.comparison(layer)
    return lambda a, b: compare(
        rescaled((a - first.zero_point) * 2**left_shift, to_first),
        rescaled((b - second.zero_point) * 2**left_shift, to_second),
    )


def _sum(layer: Layer, rounding: Rounding, a: Expr, b: Expr) -> Expr:
    addition = quantization.addition(layer, rounding)
    of_bytes = all(tensor.dtype.itemsize == 1 for tensor in (*layer.inputs, layer.output))
    is_plain = layer.op != "SQUARED_DIFFERENCE"
    if of_bytes and is_plain and (short := short_sum(addition, a, b, 1 if layer.op == "ADD" else -1)):
        return short
    a = rescaled(a * 2**addition.left_shift, addition.first)
    b = rescaled(b * 2**addition.left_shift, addition.second)
    total = a + b if layer.op == "ADD" else a - b
    return requantized(total * total if layer.op == "SQUARED_DIFFERENCE" else total, addition.output)


def _product(layer: Layer, rounding: Rounding, a: Expr, b: Expr) -> Expr:
    return requantized(a * b, quantization.multiplication(layer, rounding))


def _rectifier(layer: Layer, rounding: Rounding, steps: Expr, slope: Expr) -> Expr:
    positive, negative = quantization.rectifier(layer, rounding)
    return select(steps >= 0, requantized(steps, positive), requantized(steps * slope, negative))


def _quotient(layer: Layer, rounding: Rounding, dividend: Expr, divisor: Expr) -> Expr:
    """The dividend, raised to fill 32 bits, times the divisor's fixed-point reciprocal."""
    requantization = quantization.layers.division(layer)
    dividend = select(divisor < 0, -dividend, dividend)
    inverse, excess = fixed_point.reciprocal(apply("max", magnitude(divisor), 1), 31)
    headroom = 31 - bit_length(dividend ^ (dividend >> 31))
    quotient = fixed_point.high_multiply(dividend << headroom, inverse)
    shift = int(requantization.rescale.shift) - excess - headroom
    steps = fixed_point.multiplied(quotient, int(requantization.rescale.multiplier), shift)
    # As in LiteRT, a zero rounds up by a step where the shift is past 31 places.
    steps = select(apply("equal", dividend, 0) & (shift < -31), steps + 1, steps)
    return clamp(steps + requantization.zero_point, requantization.lowest, requantization.highest)


FUNCTIONS: dict[str, Callable[[Layer, Rounding, Expr, Expr], Expr]] = {
    "ADD": _sum,
    "DIV": _quotient,
    "MUL": _product,
    "PRELU": _rectifier,
    "SQUARED_DIFFERENCE": _sum,
    "SUB": _sum,
}
