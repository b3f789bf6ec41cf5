"""Conversion between real values and the integers that a quantized tensor stores."""

import numpy as np
from numpy.typing import ArrayLike

from armnn_cli.network.quantization.fixed_point import round_half_away
from armnn_cli.network.tensor import Tensor


def type_bounds(tensor: Tensor) -> tuple[int, int]:
    """The least and the greatest value that an integer tensor can store."""
    bits = tensor.packed_bits or 8 * tensor.dtype.itemsize
    lowest = 0 if tensor.dtype.kind == "u" else -(1 << (bits - 1))
    return lowest, lowest + (1 << bits) - 1


def scales_and_zero_points(tensor: Tensor, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The tensor's parameters, shaped to broadcast against its values."""
    quantization = tensor.quantization
    if quantization is None or quantization.per_tensor:
        return np.array(tensor.scale, np.float32), np.array(tensor.zero_point, np.int32)
    scales = quantization.scales.astype(np.float32, copy=False)
    zero_points = quantization.zero_points.astype(np.int32)
    if quantization.block_size:
        if zero_points.size != scales.size:
            zero_points = np.full(scales.shape, tensor.zero_point, np.int32)
        size = quantization.block_size
        return scales.repeat(size, -1), zero_points.reshape(scales.shape).repeat(size, -1)
    shape = [-1 if axis == quantization.axis else 1 for axis in range(rank)]
    return scales.reshape(shape), zero_points.reshape(shape)


@np.errstate(all="ignore")
def quantize(values: ArrayLike, tensor: Tensor) -> np.ndarray:
    """Divide in float32, round ties away from zero and saturate. NaN becomes the least value."""
    real = np.asarray(values, np.float32)
    scales, zero_points = scales_and_zero_points(tensor, real.ndim)
    return store(round_half_away(real / scales) + zero_points.astype(np.float32), tensor)


def store(steps: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Whole numbers held as floats, saturated to the tensor's type."""
    lowest, highest = type_bounds(tensor)
    if tensor.dtype.itemsize > 2:
        steps = steps.astype(np.float64)
    return np.asarray(np.fmin(np.fmax(steps, lowest), highest)).astype(tensor.dtype)


@np.errstate(all="ignore")
def dequantize(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    """The float32 values that the tensor's integers stand for."""
    scales, zero_points = scales_and_zero_points(tensor, values.ndim)
    return np.asarray((values - zero_points).astype(np.float32) * scales)


def centered(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    """The values less their zero point, in int64."""
    return np.subtract(values, tensor.zero_point, dtype=np.int64)
