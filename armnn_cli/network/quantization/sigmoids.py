"""LOGISTIC and TANH of int16 values, interpolated in one table of the logistic function."""

import numpy as np

from armnn_cli.network.quantization.fixed_point import round_half_away
from armnn_cli.network.quantization.layers import power_of_two

_ONE = 2**16
_LAST = 255
_STEPS_PER_UNIT = 3 * 4096
"""How finely an argument is given."""


def _points() -> np.ndarray:
    """256 points, 1/24 apart, each raised by half of what interpolation loses just after it."""
    curve = _ONE / (1 + np.exp(-np.arange(2 * _LAST + 1) / 48))
    starts, middles, ends = curve[:-1:2], curve[1::2], curve[2::2]
    points = round_half_away(starts + (middles - (starts + ends) / 2) / 2)
    return np.append(points, _ONE - 1).astype(np.int64)


def arguments(values: np.ndarray, scale: float, exact_exponents: tuple[int, ...] = ()) -> np.ndarray:
    """Stored values as arguments. A scale of two to one of `exact_exponents` needs no rounding."""
    exponent = power_of_two(scale)
    multiplier, shift = (2.0**exponent if exponent in exact_exponents else scale) * _STEPS_PER_UNIT, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return (values.astype(np.int64) * int(min(multiplier, 2**31)) + (1 << shift >> 1)) >> shift


def _of_magnitude(arguments: np.ndarray, segment_bits: int, limit: int) -> np.ndarray:
    points = _points()
    segment, offset = np.divmod(np.abs(arguments), 1 << segment_bits)
    inside = np.minimum(segment, _LAST - 1)
    between = (points[inside] << segment_bits) + offset * (points[inside + 1] - points[inside])
    return np.where(segment < _LAST, between, limit << segment_bits)


def logistic(arguments: np.ndarray) -> np.ndarray:
    """As a 16-bit fraction."""
    upper = _of_magnitude(arguments, 9, _ONE - 2)
    return (np.where(arguments >= 0, upper, (_ONE << 9) - upper - 1) + 2**9) >> 10


def tanh(arguments: np.ndarray) -> np.ndarray:
    """As a 16-bit fraction, from `tanh(x) = 2 * logistic(2x) - 1`."""
    upper = _of_magnitude(arguments, 8, _ONE - 1) - (_ONE << 7)
    return (np.where(arguments >= 0, upper, -upper - 1) + 2**7) >> 8
