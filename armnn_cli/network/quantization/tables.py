"""Functions of one quantized value, as LiteRT tabulates them."""

from collections.abc import Callable
from functools import cache

import numpy as np

from armnn_cli.network.quantization.affine import dequantize, store
from armnn_cli.network.quantization.fixed_point import round_half_away, saturate
from armnn_cli.network.tensor import Tensor

Function = Callable[[np.ndarray], np.ndarray]

_SEGMENTS = 512


def all_values(dtype: np.dtype) -> np.ndarray:
    """Every value of an 8-bit or 16-bit type, in the order of its bits read as unsigned."""
    return np.arange(256**dtype.itemsize).astype(dtype)


def look_up(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From a table that was made on `all_values`."""
    return np.asarray(table.take(values.view(f"u{values.itemsize}")))


def tabulated(function: Function, dtype: np.dtype) -> Function:
    """The same function of an 8-bit or 16-bit type, through a table that is made at the first call."""
    table = cache(lambda: function(all_values(dtype)))
    return lambda values: look_up(table(), values)


def evaluate(function: Function, values: np.ndarray, source: Tensor, output: Tensor) -> np.ndarray:
    """A float32 function of stored values: exact for 8 bits, interpolated between 513 points for 16."""
    if source.dtype.itemsize == 1:
        inverse_scale = np.float32(1) / np.float32(output.scale)
        steps = round_half_away(function(dequantize(values, source)) * inverse_scale)
        return store(steps + output.zero_point, output)
    ends = np.array([-32768, 32767])
    points = sample(function, dequantize(ends, source), dequantize(ends, output))
    return interpolate(points, values).astype(np.int16)


def sample(function: Function, input_ends: np.ndarray, output_ends: np.ndarray) -> np.ndarray:
    """The 513 int16 points of a function, computed in the type of the two real ranges."""
    step = (input_ends[1] - input_ends[0]) / _SEGMENTS
    to_steps = 65536 / (output_ends[1] - output_ends[0])
    positions = input_ends[0] + np.arange(_SEGMENTS + 1, dtype=input_ends.dtype) * step
    exact = function(positions) * to_steps
    starts = round_half_away(exact[:-1])
    # Each point moves by half of the error that interpolation makes in the middle of its segment.
    middles = round_half_away(function(positions[:-1] + step / 2) * to_steps)
    errors = round_half_away((exact[1:] + starts) / 2) - middles
    last = round_half_away(function(input_ends[1:]) * to_steps)
    points = np.concatenate([starts - round_half_away(errors / 2), last])
    return saturate(np.nan_to_num(points), 16).astype(np.int64)


def interpolate(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Between the 513 points from `sample`, at int16 values."""
    segment = 256 + (values >> 7)
    slope = (points[segment + 1] - points[segment]).astype(np.int16).astype(np.int64)
    return points[segment] + ((slope * (values & 127) + 64) >> 7)
