"""The number types that the computing kernels take, and the fused activations."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization.affine import scales_and_zero_points
from armnn_cli.network.quantization.layers import CLAMPS, real_bounds
from armnn_cli.network.quantization.tables import Function

FLOATS = ("float32", "float16", "bfloat16", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
REALS = (*FLOATS, *INTEGERS)
COMPLEX = ("complex64", "complex128")
QUANTIZED = ("quantized int8", "quantized uint8", "quantized int16")
"""Integers with one scale and zero point. Those without are plain integers."""
BOOL = ("bool",)


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and f"quantized {tensor.dtype.name}" in QUANTIZED


def is_float(tensor: Tensor) -> bool:
    return tensor.dtype.name in FLOATS


def type_name(tensor: Tensor) -> str:
    if tensor.quantization is None or not is_quantized(tensor):
        return tensor.dtype.name
    return f"{'quantized' if tensor.quantization.per_tensor else 'per-channel'} {tensor.dtype.name}"


def require_type(tensors: Sequence[Tensor], allowed: Collection[str]) -> None:
    """Refuse the layer unless these tensors are all of one type, which is allowed."""
    names = list(dict.fromkeys(map(type_name, tensors)))
    if len(names) > 1:
        raise UnsupportedError(f"no kernel for {' with '.join(names)}")
    if names and names[0] not in allowed:
        raise UnsupportedError(f"no kernel for {names[0]}")


def widened(values: np.ndarray) -> np.ndarray:
    """16-bit floats as float32, in which they are computed; any other values as they are."""
    is_half = values.itemsize == 2 and values.dtype.kind not in "iu"
    return values.astype(np.float32) if is_half else values


def real_weights(stored: np.ndarray, tensor: Tensor) -> np.ndarray:
    """The weights of a float layer as floats. The first converters marked int8 weights as uint8."""
    if stored.dtype.kind not in "iu":
        return widened(stored)
    signed = stored.view(f"i{stored.itemsize}")
    return signed.astype(np.float32) * scales_and_zero_points(tensor, stored.ndim)[0]


def logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))


def activation(name: str) -> Function:
    """A fused activation, for floats and plain integers."""
    if name in CLAMPS:
        return _clamp(*CLAMPS[name])
    if name == "TANH":
        return np.tanh
    if name == "SIGN_BIT":
        return lambda values: np.signbit(values).astype(values.dtype)
    raise UnsupportedError(f"no kernel for the fused activation {name}")


def fused_activation(layer: Layer) -> Function:
    bounds = real_bounds(layer)
    return _clamp(*bounds) if bounds else activation(layer.options["fused_activation_function"])


def _clamp(low: float, high: float) -> Function:
    if math.isinf(low) and math.isinf(high):
        return lambda values: values

    def clamp(values: np.ndarray) -> np.ndarray:
        number = int if values.dtype.kind in "iu" else float
        least, most = (number(bound) if math.isfinite(bound) else None for bound in (low, high))
        return np.clip(values, least, most)

    return clamp
