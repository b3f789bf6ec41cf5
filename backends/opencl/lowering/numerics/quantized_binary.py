"""Arithmetic of two quantized values."""

from collections.abc import Callable
from functools import partial

from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.expr import Expr, apply, clamp, select
from armnn_cli.backends.opencl.lowering.numerics import fixed_point
from armnn_cli.backends.opencl.lowering.numerics.byte_sums import short_sum
from armnn_cli.backends.opencl.lowering.numerics.numbers import bit_length, magnitude
from armnn_cli.backends.opencl.lowering.numerics.requantizing import requantized, rescaled
from armnn_cli.backends.reference.number_types import QUANTIZED, require_type
from armnn_cli.network import Layer, Rounding, quantization
from armnn_cli.network.quantization import Addition, Requantization

Binary = Callable[[Expr, Expr], Expr]


def function(layer: Layer, rounding: Rounding, abilities: Abilities) -> Binary:
    """From the two stored inputs to the stored output."""
    first, second = layer.inputs
    for tensor in (first, second, layer.output):
        require_type([tensor], QUANTIZED)
    of_steps = FUNCTIONS[layer.op](layer, rounding)
    return lambda a, b: of_steps(abilities, a - first.zero_point, b - second.zero_point)


def on_one_scale(layer: Layer, compare: Binary) -> Binary:
    """From a comparison of numbers to one of the two stored inputs."""
    first, second = layer.inputs
    left_shift, to_first, to_second = quantization.layers.comparison(layer)
    return lambda a, b: compare(
        rescaled((a - first.zero_point) * 2**left_shift, to_first),
        rescaled((b - second.zero_point) * 2**left_shift, to_second),
    )


def _sum(layer: Layer, addition: Addition, abilities: Abilities, a: Expr, b: Expr) -> Expr:
    of_bytes = all(tensor.dtype.itemsize == 1 for tensor in (*layer.inputs, layer.output))
    is_plain = layer.op != "SQUARED_DIFFERENCE"
    if of_bytes and is_plain and (short := short_sum(addition, a, b, 1 if layer.op == "ADD" else -1)):
        return short
    a = rescaled(a * 2**addition.left_shift, addition.first)
    b = rescaled(b * 2**addition.left_shift, addition.second)
    total = a + b if layer.op == "ADD" else a - b
    return requantized(
        total * total if layer.op == "SQUARED_DIFFERENCE" else total, addition.output, abilities
    )


def _product(requantization: Requantization, abilities: Abilities, a: Expr, b: Expr) -> Expr:
    return requantized(a * b, requantization, abilities)


def _rectifier(
    positive: Requantization, negative: Requantization, abilities: Abilities, steps: Expr, slope: Expr
) -> Expr:
    sloped = requantized(steps * slope, negative, abilities)
    return select(steps >= 0, requantized(steps, positive, abilities), sloped)


def _quotient(
    requantization: Requantization, rounding: Rounding, _: Abilities, dividend: Expr, divisor: Expr
) -> Expr:
    """The dividend, raised to fill 32 bits, times the divisor's fixed-point reciprocal."""
    dividend = select(divisor < 0, -dividend, dividend)
    inverse, excess = fixed_point.reciprocal(apply("max", magnitude(divisor), 1), 31)
    headroom = 31 - bit_length(dividend ^ (dividend >> 31))
    quotient = fixed_point.high_multiply(dividend << headroom, inverse)
    shift = int(requantization.rescale.shift) - excess - headroom
    steps = fixed_point.multiplied(quotient, int(requantization.rescale.multiplier), shift)
    if rounding == "micro":  # Its shift overflows past 31 places, and a zero then rounds up by a step.
        steps = select(apply("equal", dividend, 0) & (shift < -31), steps + 1, steps)
    return clamp(steps + requantization.zero_point, requantization.lowest, requantization.highest)


FUNCTIONS: dict[str, Callable[[Layer, Rounding], Callable[[Abilities, Expr, Expr], Expr]]] = {
    "DIV": lambda layer, rounding: partial(_quotient, quantization.layers.division(layer), rounding),
    "MUL": lambda layer, rounding: partial(_product, quantization.multiplication(layer, rounding)),
    "PRELU": lambda layer, rounding: partial(_rectifier, *quantization.rectifier(layer, rounding)),
    **dict.fromkeys(
        ("ADD", "SQUARED_DIFFERENCE", "SUB"),
        lambda layer, rounding: partial(_sum, layer, quantization.addition(layer, rounding)),
    ),
}
"""Each gives a function of the two inputs less their zero points."""
