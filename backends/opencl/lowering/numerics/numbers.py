"""The types that rules take, and small functions of numbers that several of them use."""

import math
import operator
from collections.abc import Callable
from functools import reduce

from armnn_cli.backends.opencl.ir.expr import Expr, apply, bitcast, cast, clamp, const, select
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization.layers import CLAMPS, real_bounds

FLOATS = ("float32", "float16", "bfloat16")
"""Those that are computed in `float`."""
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16")
"""Those whose values `int` or `long` can hold."""
NUMBERS = (*FLOATS, *INTEGERS)

Function = Callable[[Expr], Expr]


def require_one_dtype(*tensors: Tensor) -> None:
    """For operators that mix their operands' values without computing, and so take any type."""
    names = list(dict.fromkeys(tensor.dtype.name for tensor in tensors))
    if len(names) > 1:
        raise UnsupportedError(f"no kernel for {' with '.join(names)}")


def unchanged(value: Expr) -> Expr:
    return value


def saturated(value: Expr, bits: int) -> Expr:
    """Clamped to a signed integer of that width."""
    return clamp(value, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def activated(value: Expr, activation: str) -> Expr:
    """A fused activation, for floats and plain integers."""
    if activation in CLAMPS:
        return _clamped(value, *CLAMPS[activation])
    if activation == "TANH" and value.type == "float":
        return apply("tanh", value)
    if activation == "SIGN_BIT" and value.type == "float":
        return cast(bitcast(value, "int") < 0, "float")
    raise UnsupportedError(f"no kernel for the fused activation {activation}")


def fused_activation(layer: Layer, value: Expr) -> Expr:
    bounds = real_bounds(layer)
    return (
        _clamped(value, *bounds) if bounds else activated(value, layer.options["fused_activation_function"])
    )


def _clamped(value: Expr, low: float, high: float) -> Expr:
    value = apply("max", value, low) if math.isfinite(low) else value
    return apply("min", value, high) if math.isfinite(high) else value


def product(left: Expr, right: Expr | float) -> Expr:
    """Rounded by itself even if fusion puts a sum after it: a later QUANTIZE would show the difference."""
    return apply("exact_mul", left, right) if left.type == "float" else left * right


def raised(base: Expr, exponent: Expr) -> Expr:
    """A float power. The usual exponents need no logarithm."""
    match exponent.value if exponent.op == "const" else None:
        case 1 | 2 | 3 | 4:
            return reduce(operator.mul, [base] * int(exponent.value))
        case 0.5:
            return apply("sqrt", base)
        case -0.5:
            return apply("rsqrt", base)
        case -0.75:
            return apply("rsqrt", base) * apply("sqrt", apply("rsqrt", base))
        case -1:
            return 1.0 / base
    return apply("pow", base, exponent)


def magnitude(value: Expr) -> Expr:
    return apply("fabs", value) if value.type == "float" else apply("max", value, -value)


def signum(value: Expr) -> Expr:
    """Zeros and NaN stay as they are."""
    return select(value > 0, const(1, value.type), select(value < 0, const(-1, value.type), value))


def bit_length(value: Expr) -> Expr:
    """Of an `int` that is not negative."""
    return 32 - apply("clz", value)
