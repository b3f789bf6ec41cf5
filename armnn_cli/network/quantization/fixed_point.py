"""The rounding steps that all fixed-point arithmetic is made of.

Values are held in int64, which has room for the product of two int32.
"""

import numpy as np
from numpy.typing import ArrayLike

INT32_MAX = 2**31 - 1


def round_half_away(values: ArrayLike) -> np.ndarray:
    """C's `round`, in the type of `values`. NumPy's own rounds ties to even."""
    values = np.asarray(values)
    just_under_half = np.nextafter(values.dtype.type(0.5), values.dtype.type(0))
    return np.trunc(values + np.copysign(just_under_half, values))


def high_multiply(a: ArrayLike, b: ArrayLike, bits: int = 32) -> np.ndarray:
    """The product of two fractions of that width, with ties rounded up."""
    product = np.multiply(a, b, dtype=np.int64)
    product += 1 << (bits - 2)
    product >>= bits - 1
    return product


def shift_right(values: np.ndarray, places: np.ndarray | int) -> np.ndarray:
    """Division by a power of two, with ties rounded away from zero."""
    half = (1 << places) >> 1
    shifted = values + half
    shifted -= (values < 0) & (half > 0)
    shifted >>= places
    return shifted


def shift_left(values: np.ndarray, places: np.ndarray | int, bits: int = 32) -> np.ndarray:
    """Multiplication by a power of two, saturating at that width."""
    return saturate(values << places, bits)


def saturate(values: np.ndarray, bits: int) -> np.ndarray:
    """Clamp to a signed integer of that width."""
    return np.minimum(np.maximum(values, -(1 << (bits - 1))), (1 << (bits - 1)) - 1)


def multiply(values: ArrayLike, multiplier: ArrayLike, shift: np.ndarray | int) -> np.ndarray:
    """`values * multiplier * 2**(shift - 31)`, rounded after the product and again after the shift."""
    raised = np.asarray(values)
    if np.any(shift > 0):
        raised = raised << np.maximum(shift, 0)
    # LiteRT holds this operand in 32 bits, so it wraps.
    product = high_multiply(raised.astype(np.int32, copy=False), multiplier)
    return shift_right(product, np.maximum(-shift, 0))


def divide_towards_zero(dividend: np.ndarray, divisor: np.ndarray | int) -> np.ndarray:
    """C's integer division."""
    return (dividend - np.fmod(dividend, divisor)) // divisor


def divide_half_away(dividend: np.ndarray, divisor: np.ndarray | int) -> np.ndarray:
    """Division by a positive integer, with ties rounded away from zero."""
    return np.sign(dividend) * ((np.abs(dividend) + divisor // 2) // divisor)


def bit_length(values: ArrayLike) -> np.ndarray:
    """How many bits each non-negative value takes."""
    return np.frexp(np.asarray(values, np.float64))[1].astype(np.int64)


def split_factor(factor: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The 31-bit multiplier and the shift for which `factor = multiplier * 2**(shift - 31)`."""
    fraction, exponent = np.frexp(np.asarray(factor, np.float64))
    multiplier = round_half_away(fraction * 2**31).astype(np.int64)
    carry = multiplier == 2**31
    shift = exponent.astype(np.int64) + carry
    negligible = shift < -31
    return np.where(negligible, 0, multiplier >> carry), np.where(negligible, 0, shift)


def shorten_multiplier(multiplier: np.ndarray) -> np.ndarray:
    """A 31-bit multiplier rounded to 15 bits."""
    return np.minimum((multiplier + 2**15) >> 16, 2**15 - 1)
