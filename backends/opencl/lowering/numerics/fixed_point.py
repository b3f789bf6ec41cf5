"""Those functions of `network.quantization.transcendental` whose inputs are too many for a table."""

import math

from armnn_cli.backends.opencl.ir.expr import INT_MAX, INT_MIN, Expr, Operand, apply, clamp, const, select
from armnn_cli.backends.opencl.lowering.numerics.numbers import bit_length
from armnn_cli.backends.opencl.lowering.numerics.requantizing import shifted_right, shifted_right_by
from armnn_cli.network.quantization.transcendental import fraction


def high_multiply(a: Operand, b: Operand) -> Expr:
    return apply("high_mul", a, b)


def shifted_left(value: Expr, places: Operand) -> Expr:
    """Saturating at 32 bits."""
    most = const(INT_MAX) >> places
    return select(value > most, INT_MAX, select(value < -most - 1, INT_MIN, value << places))


def _over(half_divisor: Expr) -> Expr:
    """`1 / (1 + x)` in Q0, from `(1 + x) / 2` in Q0."""
    x = high_multiply(half_divisor, fraction(-32 / 17, 2)) + fraction(48 / 17, 2)
    for _ in range(3):
        error = 2**29 - high_multiply(half_divisor, x)
        x = x + (high_multiply(x, error) << 2)
    return shifted_left(x, 1)


def reciprocal(value: Expr, integer_bits: int) -> tuple[Expr, Expr]:
    """`1 / x` for x > 0 with that many integer bits: a Q0 and the places by which to shift it right."""
    headroom = apply("clz", value)
    return _over(value << (headroom - 1)), integer_bits - headroom


def log(value: Expr, integer_bits: int) -> Expr:
    """`log(x)` in Q5, for x >= 1 with that many integer bits."""
    root_half, quarter = fraction(0.5**0.5), fraction(0.25, 6)
    headroom = 31 - bit_length(value)
    headroom_of_lesser = 31 - bit_length(high_multiply(value, root_half))
    r = apply(
        "min",
        shifted_left(high_multiply(value << headroom, root_half), 1),
        shifted_left(value, headroom_of_lesser),
    )
    power = apply(
        "max",
        (integer_bits - 1 - headroom) * 2**25 + quarter,
        (integer_bits - headroom_of_lesser) * 2**25 - quarter,
    )
    numerator, inverse_denominator = _log_ratio(r)
    whole = high_multiply(power, fraction(math.log(2)))
    return shifted_left(whole + high_multiply(shifted_right(numerator, 6), inverse_denominator), 1)


def _log_ratio(r: Expr) -> tuple[Expr, Expr]:
    root = 2**0.25
    center = fraction(1 / root)
    mean, q = center + ((r - center + 1) >> 1), (r - center) * 2
    square = high_multiply(q, q)
    numerator = high_multiply(q, r) + high_multiply(high_multiply(q, square), fraction(11 / 240 * root))
    inner = q + high_multiply(square, fraction(root / 20)) + fraction(2 / root - root)
    denominator = high_multiply(mean, inner) + high_multiply(q, fraction(root / 4))
    return numerator, _over((denominator >> 1) + 2**30)


def inverse_square_root(value: Expr) -> tuple[Expr, Expr]:
    """`1 / sqrt(x)` for a whole number, as a multiplier and a shift of at most 0. Zero is taken for one."""
    pairs = (bit_length(value) - 28) >> 1
    normalized = (value << apply("max", pairs * -2, 0)) >> apply("max", pairs * 2, 0)
    half_input = shifted_right(normalized >> 1, 1)
    x = const(fraction(1, 3))
    for _ in range(5):
        # These stay far from saturation. Depth counts here, for the emitter recurses.
        cube = high_multiply(high_multiply(x, x), x) << 6
        x = (high_multiply(x, fraction(1.5, 3)) - high_multiply(half_input, cube)) << 3
    shift = -11 - pairs
    multiplier = high_multiply(x, fraction(0.5**0.5)) << clamp(shift, 0, 31)
    return select(value > 1, multiplier, INT_MAX), select(value > 1, apply("min", shift, 0), 0)


def multiplied(value: Expr, multiplier: Operand, shift: Expr) -> Expr:
    """`fixed_point.multiply`, for a shift that comes from data."""
    product = high_multiply(value << clamp(shift, 0, 31), multiplier)
    rounded = select(shift < -32, 0, shifted_right_by(product, clamp(-shift, 1, 32)))
    return select(shift < 0, rounded, product)
