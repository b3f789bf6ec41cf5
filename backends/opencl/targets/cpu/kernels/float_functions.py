"""Float32 functions as a few vector operations each, accurate to about two units in the last place."""

import math
from collections.abc import Callable, Sequence

from armnn_cli.backends.opencl.ir.expr import INT_MIN, Expr, Operand, apply, bitcast, clamp, const, select

# Adding this rounds a float to a whole number n, and leaves n + 127, the exponent of 2^n, in its low bits.
_ROUNDER = 1.5 * 2**23 + 127
_MANTISSA_BITS = 23
_LN2_HIGH = 0.693359375
# (e^r - 1) / r for |r| <= ln(2) / 2: a minimax fit, lowest power first.
_EXPM1_OVER_R = (1.0, 0.49999232, 0.16667114, 0.041890114, 0.008312534)
# erf(x) / x as a ratio of polynomials in x squared: a minimax fit up to where erf rounds to one.
_ERF_LIMIT = 3.875
_ERF_NUMERATOR = (1.128379, 0.19093926, 0.05285451, 0.0037988801, 0.00028749296, 2.0703035e-06)
_ERF_DENOMINATOR = (1.0, 0.50254744, 0.114362225, 0.015033084, 0.0011741311, 3.843749e-05)
LARGEST_ANGLE = 8192.0
# pi / 2 in parts. All but the last have 11 bits, so that their multiples are exact up to the largest angle.
_QUARTER_TURN = (1608 * 2**-10, 2029 * 2**-22, 1297 * 2**-34)
_SINE_OVER_R = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(5))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(5))


def multiply_add(left: Operand, right: Operand, addend: Operand) -> Expr:
    """Rounded once where the processor can do that, else twice."""
    return apply("multiply_add", left, right, addend)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = const(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = multiply_add(total, x, coefficient)
    return total


def _power_of_two(exponent: Expr) -> Expr:
    return bitcast(exponent << _MANTISSA_BITS, "float")


def _split(x: Expr) -> tuple[Expr, Expr]:
    """With x = n ln(2) + r: 2^n, for n from -126 to 128 (which gives infinity), and r."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER)
    return _power_of_two(bitcast(rounded, "int")), multiply_add(rounded - _ROUNDER, -math.log(2), x)


def _small_exp(r: Expr) -> Expr:
    return _polynomial(r, (1.0, *_EXPM1_OVER_R))


def exp(x: Expr) -> Expr:
    x = clamp(x, -104.0, 89.0)
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    r = multiply_add(n, _LN2_HIGH - math.log(2), multiply_add(n, -_LN2_HIGH, x))
    # 2^n comes in two halves, so that results reach both infinity and zero.
    both = bitcast(rounded, "int") + 127
    half = both >> 1
    return _small_exp(r) * _power_of_two(half) * _power_of_two(both - half)


def exp_of_negative(x: Expr) -> Expr:
    """For a softmax's weights, where x <= 0. What would be too small for a normal float is zero."""
    scale, r = _split(apply("max", x, -88.0))
    return scale * _small_exp(r)


def logistic(x: Expr) -> Expr:
    scale, r = _split(clamp(-x, -80.0, 89.0))
    return 1.0 / multiply_add(scale, _small_exp(r), 1.0)


def tanh(x: Expr) -> Expr:
    scale, r = _split(clamp(x, -10.0, 10.0) * 2.0)
    expm1 = multiply_add(scale * r, _polynomial(r, _EXPM1_OVER_R), scale - 1.0)
    return expm1 / (expm1 + 2.0)


def erf(x: Expr) -> Expr:
    square = apply("min", x * x, _ERF_LIMIT**2)
    ratio = x * _polynomial(square, _ERF_NUMERATOR) / _polynomial(square, _ERF_DENOMINATOR)
    return clamp(ratio, -1.0, 1.0)


def sine(x: Expr, quarter_turns: int) -> Expr:
    """sin(x + quarter_turns pi / 2), for x up to `LARGEST_ANGLE`."""
    rounded = multiply_add(x, 2 / math.pi, _ROUNDER + 1)
    n, r = rounded - (_ROUNDER + 1), x
    for part in (*_QUARTER_TURN, math.pi / 2 - sum(_QUARTER_TURN)):
        r = multiply_add(n, -part, r)
    quadrant, square = (bitcast(rounded, "int") & 3) + quarter_turns, r * r
    value = select((quadrant & 1) < 1, r * _polynomial(square, _SINE_OVER_R), _polynomial(square, _COSINE))
    return _with_sign(value, bitcast(quadrant << 30, "float"))


def round_half_away(x: Expr) -> Expr:
    # With a whole half, the float just below 0.5 would round up in the sum.
    return apply("trunc", x + _with_sign(const(0.5 - 2**-25), x))


def _with_sign(magnitude: Expr, source: Expr) -> Expr:
    return bitcast(bitcast(magnitude, "int") ^ (bitcast(source, "int") & INT_MIN), "float")


FLOAT_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": exp,
    "logistic": logistic,
    "tanh": tanh,
    "erf": erf,
    "round": round_half_away,
    "rsqrt": lambda x: 1.0 / apply("sqrt", x),
}
