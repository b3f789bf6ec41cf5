"""Integer SOFTMAX and LOG_SOFTMAX. Both start from each value's distance below its row's greatest."""

from dataclasses import dataclass

import numpy as np

from armnn_cli.network.graph import Layer
from armnn_cli.network.quantization import tables, transcendental
from armnn_cli.network.quantization.fixed_point import INT32_MAX, bit_length, saturate, shift_right
from armnn_cli.network.quantization.rescale import Rescale
from armnn_cli.network.tensor import Rounding

DISTANCE_BITS = 5
"""The integer bits of a real distance."""
SUM_BITS = 12
"""The integer bits of a row's sum of exponentials."""


@dataclass(frozen=True, eq=False)
class Exponentials:
    """For an 8-bit input. The arrays are indexed by distance, from 0 to 255."""

    rescale: Rescale
    radius: int
    """The greatest distance that counts."""
    exponents: np.ndarray
    """`-beta * scale * distance` in Q5."""
    values: np.ndarray
    """The exponential in Q0, or zero beyond the radius."""
    terms: np.ndarray
    """The same in Q12, in which a row is summed."""


def exponentials(layer: Layer) -> Exponentials:
    unit = 2 ** (31 - DISTANCE_BITS)
    rescale = Rescale.by(min(layer.options.get("beta", 1.0) * layer.inputs[0].scale * unit, INT32_MAX))
    radius = int((2**DISTANCE_BITS - 1) * unit / 2.0**rescale.shift)
    distances = np.arange(256)
    exponents = rescale(-np.minimum(distances, radius))
    values = np.where(distances <= radius, transcendental.exp_negative(exponents, DISTANCE_BITS), 0)
    return Exponentials(rescale, radius, exponents, values, shift_right(values, SUM_BITS))


def exponentials_int16(layer: Layer, rounding: Rounding) -> np.ndarray:
    """For an int16 input: the exponential as a 16-bit fraction, for each distance from 0 to 65535."""
    rescale = Rescale.by(layer.inputs[0].scale * layer.options["beta"] / (10 / 65535))
    points = _sample(np.exp, 10, 32767, rounding)
    return tables.interpolate(points, saturate(rescale(-np.arange(65536)) + 32767, 16))


def reciprocal_points(rounding: Rounding) -> np.ndarray:
    """`1 / (1 + x)` over [0, 1], for `reciprocal_int16`."""
    return _sample(lambda x: 1 / (1 + x), 1, -32768, rounding)


def reciprocal_int16(sums: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to multiply a row's exponentials by, and the places by which to shift the products right."""
    length = bit_length(sums)
    normalized = ((sums << (31 - length)) + 2**13) >> 14
    return tables.interpolate(points, saturate(normalized - 2**16 - 2**15, 16)), length - 1


def _sample(function: tables.Function, span: int, zero_point: int, rounding: Rounding) -> np.ndarray:
    real = np.float64 if rounding == "litert" else np.float32
    ends: np.ndarray = np.array([-32768, 32767], real)
    return tables.sample(function, (ends - zero_point) * (span / 65535), ends * (2 / 65535))
