"""How each type of tensor is held in a buffer, and the type in which expressions see it."""

from collections.abc import MutableMapping
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type, apply, bitcast, cast, const, select
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Tensor

Buffers = MutableMapping[Tensor, Buffer]

_HELD_AS = {"?": np.uint8, "E": np.uint16, "L": np.int64, "Q": np.int64, "F": np.float32}
"""By NumPy's letter for the type: bool, bfloat16, uint64 under both its letters, and complex64 in pairs."""


def storage_type(dtype: np.dtype) -> np.dtype:
    if dtype.char in _HELD_AS:
        return np.dtype(_HELD_AS[dtype.char])
    if dtype.kind not in "iuf":
        raise UnsupportedError(f"no kernel for {dtype.name if dtype.kind not in 'OS' else 'strings'}")
    return dtype


def buffer_of(tensor: Tensor, buffers: Buffers) -> Buffer:
    buffer = buffers.get(tensor)
    if buffer is None:
        held = storage_type(tensor.dtype)
        if tensor.data is None:
            buffer = Buffer(tensor.nbytes // held.itemsize, held)
        elif held == tensor.dtype:
            buffer = Buffer.constant(tensor.data)
        else:
            buffer = Buffer.constant(tensor.data.ravel().view(held))
        buffers[tensor] = buffer
    return buffer


def signed(weights: Tensor) -> Tensor:
    """The first converters marked the signed constants of dynamic-range models as uint8."""
    if weights.dtype != np.uint8 or weights.data is None or weights.packed_bits:
        return weights
    return replace(weights, dtype=np.dtype(np.int8), data=weights.data.view(np.int8))


def value_type(dtype: np.dtype) -> Type:
    if dtype.kind == "b":
        return "bool"
    return "float" if dtype.char == "E" else Buffer(0, storage_type(dtype)).type


def literal(value: np.generic, dtype: np.dtype) -> Expr:
    """An element of a constant, as a load would give it."""
    type = value_type(dtype)
    if type in ("int", "long"):
        return const(int(value.astype(np.int32 if type == "int" else np.int64)), type)
    return const(float(value), type)


def decode(stored: Expr, dtype: np.dtype) -> Expr:
    if dtype.kind == "b":
        return cast(stored, "bool")
    return bitcast(stored << 16, "float") if dtype.char == "E" else stored


def encode(value: Expr, dtype: np.dtype) -> Expr:
    """Within the range of the buffer's type, as a store needs it: short integers wrap around."""
    if value.type != value_type(dtype):
        raise UnsupportedError(f"no kernel that gives {dtype.name} for these operands")
    if dtype.kind == "b":
        return cast(value, "int")
    if dtype.char == "E":
        bits = bitcast(value, "int")
        nearest_even = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
        return select(apply("not_equal", value, value), 0x7FC0, nearest_even & 0xFFFF)
    if value.type != "int" or dtype.itemsize == 4:
        return value
    low, high = Buffer(0, dtype).bounds
    return value if low <= value.low and value.high <= high else ((value - low) & (high - low)) + low
