"""Elementwise arithmetic, comparisons and logic of two inputs, with broadcasting."""

from collections.abc import Callable, Collection
from functools import reduce

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import (
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    QUANTIZED,
    REALS,
    fused_activation,
    is_quantized,
    require_type,
    widened,
)
from armnn_cli.backends.reference.registry import Factory, Kernel, kernel
from armnn_cli.errors import InputError
from armnn_cli.network import Layer, Tensor, quantization
from armnn_cli.network.quantization import Rescale, fixed_point, layers, transcendental
from armnn_cli.network.quantization.affine import centered
from armnn_cli.network.quantization.tables import Function, tabulated

Binary = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return fixed_point.divide_towards_zero(a, b) if a.dtype.kind in "iu" else a / b


def _floor_divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a // b if a.dtype.kind in "iu" else np.floor(np.divide(a, b, dtype=np.float64))


def _shift_right(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a >> b.clip(0, 8 * a.itemsize - 1)


ARITHMETIC: dict[str, tuple[Binary, Collection[str]]] = {
    "ADD": (np.add, (*REALS, *COMPLEX)),
    "ATAN2": (np.arctan2, FLOATS),
    "BITWISE_XOR": (np.bitwise_xor, INTEGERS),
    "DIV": (_divide, REALS),
    "FLOOR_DIV": (_floor_divide, REALS),
    "FLOOR_MOD": (np.mod, REALS),
    "LOGICAL_AND": (np.logical_and, BOOL),
    "LOGICAL_OR": (np.logical_or, BOOL),
    # LiteRT compares the stored values of these two, so converters give all three tensors one scale.
    "MAXIMUM": (np.maximum, (*REALS, *QUANTIZED)),
    "MINIMUM": (np.minimum, (*REALS, *QUANTIZED)),
    "MUL": (np.multiply, (*REALS, *COMPLEX)),
    "POW": (np.power, REALS),
    "PRELU": (lambda x, slope: np.where(x >= 0, x, x * slope), FLOATS),
    "RIGHT_SHIFT": (_shift_right, INTEGERS),
    "SQUARED_DIFFERENCE": (lambda a, b: np.square(a - b), REALS),
    "SUB": (np.subtract, (*REALS, *COMPLEX)),
}
COMPARISONS: dict[str, Binary] = {
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "NOT_EQUAL": np.not_equal,
}


@kernel(*ARITHMETIC)
def arithmetic(layer: Layer, options: BackendOptions) -> Kernel:
    if is_quantized(layer.inputs[0]) and layer.op in _QUANTIZED_FACTORIES:
        return _QUANTIZED_FACTORIES[layer.op](layer, options)
    function, types = ARITHMETIC[layer.op]
    require_type([*layer.inputs, layer.output], types)
    activate = fused_activation(layer)

    def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if b.dtype.kind in "iu":
            _check_second_operand(layer, b)
        return activate(function(widened(a), widened(b)))

    return run


def _check_second_operand(layer: Layer, integers: np.ndarray) -> None:
    if layer.op in ("DIV", "FLOOR_DIV", "FLOOR_MOD") and not integers.all():
        raise InputError(f"{layer.describe()}: integer division by zero in {layer.inputs[1].name!r}")
    if layer.op == "POW" and (integers < 0).any():
        raise InputError(f"{layer.describe()}: negative integer exponent in {layer.inputs[1].name!r}")


@kernel("ADD_N")
def add_all(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([*layer.inputs, layer.output], REALS)
    saturate = fused_activation(layer)
    return lambda *arrays: saturate(reduce(np.add, map(widened, arrays)))


@kernel(*COMPARISONS)
def comparison(layer: Layer, options: BackendOptions) -> Kernel:
    has_no_order = layer.op in ("EQUAL", "NOT_EQUAL")
    require_type(layer.inputs, (*REALS, *QUANTIZED, *((*BOOL, *COMPLEX) if has_no_order else ())))
    require_type([layer.output], BOOL)
    compare = COMPARISONS[layer.op]
    if not is_quantized(layer.inputs[0]):
        return lambda a, b: compare(widened(a), widened(b))
    left_shift, to_first, to_second = layers.comparison(layer)
    first = _on_common_scale(layer.inputs[0], left_shift, to_first)
    second = _on_common_scale(layer.inputs[1], left_shift, to_second)
    return lambda a, b: compare(first(a), second(b))


def _on_common_scale(tensor: Tensor, left_shift: int, rescale: Rescale) -> Function:
    return tabulated(
        lambda values: rescale(centered(values, tensor) << left_shift).astype(np.int32), tensor.dtype
    )


def _quantized_sum(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([*layer.inputs, layer.output], QUANTIZED)
    addition = quantization.addition(layer, options.rounding)
    first = _on_common_scale(layer.inputs[0], addition.left_shift, addition.first)
    second = _on_common_scale(layer.inputs[1], addition.left_shift, addition.second)
    combine = ARITHMETIC[layer.op][0]
    return lambda a, b: addition.output(combine(first(a), second(b)))


def _quantized_product(layer: Layer, options: BackendOptions) -> Kernel:
    first, second = layer.inputs
    require_type(layer.inputs, QUANTIZED)
    require_type([layer.output], QUANTIZED)
    requantize = quantization.multiplication(layer, options.rounding)
    return lambda a, b: requantize(centered(a, first) * centered(b, second))


def _quantized_rectifier(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0], layer.output], QUANTIZED)
    require_type([layer.inputs[1]], QUANTIZED)
    positive, negative = quantization.rectifier(layer, options.rounding)

    def run(values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        steps = centered(values, layer.inputs[0])
        return np.where(steps >= 0, positive(steps), negative(steps * centered(slopes, layer.inputs[1])))

    return run


def _quantized_quotient(layer: Layer, options: BackendOptions) -> Kernel:
    """The dividend, raised to fill 32 bits, times the divisor's fixed-point reciprocal."""
    require_type([*layer.inputs, layer.output], QUANTIZED)
    requantize = layers.division(layer)

    def run(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        divisor = centered(b, layer.inputs[1])
        _check_second_operand(layer, divisor)
        dividend = centered(a, layer.inputs[0]) * np.sign(divisor)
        inverse, excess = transcendental.reciprocal(np.abs(divisor), 31)
        headroom = 31 - fixed_point.bit_length(np.where(dividend < 0, ~dividend, dividend))
        quotient = fixed_point.high_multiply(dividend << headroom, inverse)
        shift = requantize.rescale.shift - excess - headroom
        steps = fixed_point.multiply(quotient, requantize.rescale.multiplier, shift)
        if options.rounding == "micro":
            # Micro's shift overflows past 31 places. A zero then rounds up by a step, which is kept; any
            # other dividend gives it a value from the far end of the range, which is not.
            steps = steps + ((dividend == 0) & (shift < -31))
        return requantize.store(steps)

    return run


_QUANTIZED_FACTORIES: dict[str, Factory] = {
    "ADD": _quantized_sum,
    "DIV": _quantized_quotient,
    "MUL": _quantized_product,
    "PRELU": _quantized_rectifier,
    "SQUARED_DIFFERENCE": _quantized_sum,
    "SUB": _quantized_sum,
}
