"""The fixed-point approximations of exp, 1/x, log, tanh and 1/sqrt(x) that LiteRT's integer kernels use.

`Qn` is a 32-bit fraction with n integer bits. The product of a Qa and a Qb is a Q(a+b). Every rounding
shows in the result, so the order of operations matters.
"""

import math

import numpy as np

from armnn_cli.network.quantization.fixed_point import (
    INT32_MAX,
    bit_length,
    high_multiply,
    shift_left,
    shift_right,
)


def fraction(value: float, integer_bits: int = 0, bits: int = 32) -> int:
    """The constant as a 32-bit fraction, rounded again where fewer bits are wanted."""
    whole = round(value * 2 ** (31 - integer_bits))
    return int(shift_right(np.array(whole), 32 - bits))


def exp_negative(values: np.ndarray, integer_bits: int, bits: int = 32) -> np.ndarray:
    """`exp(x)` in Q0, for x <= 0 with that many integer bits."""
    fraction_bits = bits - 1 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    remainder = (values & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(remainder << integer_bits, bits)
    # Each set bit of the whole quarters that are left stands for one constant factor.
    quarters = remainder - values
    for exponent in range(-2, min(integer_bits, 5)):
        factor = fraction(math.exp(-(2.0**exponent)), bits=bits)
        is_set = quarters & (1 << (fraction_bits + exponent))
        result = np.where(is_set, high_multiply(result, factor, bits), result)
    if integer_bits > 5:
        result = np.where(values < -(32 << fraction_bits), 0, result)
    return np.where(values == 0, (1 << (bits - 1)) - 1, result)


def _exp_of_last_quarter(values: np.ndarray, bits: int) -> np.ndarray:
    """Taylor's series to the fourth power around -1/8, for Q0 values in [-1/4, 0)."""
    center, third = fraction(math.exp(-1 / 8), bits=bits), fraction(1 / 3, bits=bits)
    x = values + (1 << (bits - 4))
    square = high_multiply(x, x, bits)
    cube, fourth = high_multiply(square, x, bits), high_multiply(square, square, bits)
    higher_terms = shift_right(high_multiply(shift_right(fourth, 2) + cube, third, bits) + square, 1)
    return np.minimum(center + high_multiply(center, x + higher_terms, bits), (1 << (bits - 1)) - 1)


def _two_over_one_plus(values: np.ndarray, bits: int) -> np.ndarray:
    """`2 / (1 + x)` in Q2, for Q0 values in [0, 1], by three steps of Newton's method."""
    half_divisor = (values + (1 << (bits - 1))) >> 1
    one = 1 << (bits - 3)
    x = fraction(48 / 17, 2, bits) + high_multiply(half_divisor, fraction(-32 / 17, 2, bits), bits)
    for _ in range(3):
        error = one - high_multiply(half_divisor, x, bits)
        x = x + shift_left(high_multiply(x, error, bits), 2, bits)
    return x


def one_over_one_plus(values: np.ndarray, bits: int = 32) -> np.ndarray:
    """`1 / (1 + x)` in Q0, for Q0 values in [0, 1]."""
    return shift_left(_two_over_one_plus(values, bits), 1, bits)


def reciprocal(values: np.ndarray, integer_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """`1 / x` for x > 0 with that many integer bits: a Q0 and the places by which to shift it right."""
    headroom = 32 - bit_length(values)
    return one_over_one_plus((values << headroom) - 2**31), integer_bits - headroom


def logistic(values: np.ndarray, integer_bits: int, bits: int = 32) -> np.ndarray:
    """`1 / (1 + exp(-x))` in Q0."""
    one = (1 << (bits - 1)) - 1
    of_magnitude = one_over_one_plus(exp_negative(-np.abs(values), integer_bits, bits), bits)
    return np.where(values == 0, 1 << (bits - 2), np.where(values > 0, of_magnitude, one - of_magnitude))


def tanh(values: np.ndarray, integer_bits: int, bits: int = 32) -> np.ndarray:
    """`tanh(x)` in Q0, as `2 / (1 + exp(-2x)) - 1`."""
    doubled = exp_negative(-np.abs(values), integer_bits + 1, bits)
    return np.sign(values) * shift_left(_two_over_one_plus(doubled, bits) - (1 << (bits - 3)), 2, bits)


def log(values: np.ndarray, integer_bits: int) -> np.ndarray:
    """`log(x)` in Q5, for x >= 1 with that many integer bits."""
    # Write x as r * 2**power, with r near 2**-0.25; of two ways to do so, take the one with the lesser r.
    root_half, quarter = fraction(0.5**0.5), fraction(0.25, 6)
    headroom = 31 - bit_length(values)
    headroom_of_lesser = 31 - bit_length(high_multiply(values, root_half))
    r = np.minimum(
        shift_left(high_multiply(values << headroom, root_half), 1), shift_left(values, headroom_of_lesser)
    )
    power = np.maximum(
        ((integer_bits - headroom - 1) << 25) + quarter, ((integer_bits - headroom_of_lesser) << 25) - quarter
    )
    numerator, inverse_denominator = _log_ratio(r)
    whole = high_multiply(power, fraction(math.log(2)))
    return shift_left(whole + high_multiply(shift_right(numerator, 6), inverse_denominator), 1)


def _log_ratio(r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two Q0 factors whose product is `log(r * 2**0.25)`."""
    root = 2**0.25
    center = fraction(1 / root)
    mean, q = (r + center + 1) >> 1, 2 * (r - center)
    square = high_multiply(q, q)
    numerator = high_multiply(q, r) + high_multiply(high_multiply(q, square), fraction(11 / 240 * root))
    inner = fraction(2 / root - root) + q + high_multiply(fraction(root / 20), square)
    return numerator, one_over_one_plus(high_multiply(mean, inner) + high_multiply(fraction(root / 4), q))


def inverse_square_root(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`1 / sqrt(x)` for whole numbers, as a multiplier and a shift. Zero is taken for one."""
    # Bring x into [2**27, 2**29) by pairs of bits, then take five steps of Newton's method in Q3.
    pairs = (bit_length(values) - 28) >> 1
    normalized = (values << np.maximum(-2 * pairs, 0)) >> np.maximum(2 * pairs, 0)
    half_input = shift_right(normalized >> 1, 1)
    x = np.full_like(values, fraction(1, 3))
    for _ in range(5):
        cube = shift_left(high_multiply(high_multiply(x, x), x), 6)
        x = shift_left(high_multiply(fraction(1.5, 3), x) - high_multiply(half_input, cube), 3)
    shift = -11 - pairs
    multiplier = high_multiply(x, fraction(0.5**0.5)) << np.maximum(shift, 0)
    return np.where(values > 1, multiplier, INT32_MAX), np.where(values > 1, np.minimum(shift, 0), 0)
