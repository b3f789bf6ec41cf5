"""Tensor types, and the values of constants."""

import math
from itertools import pairwise

import numpy as np

from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.network import Shape, Tensor
from armnn_cli.network.lazy_arrays import PackedArray
from armnn_cli.parsers import schema

_PACKED_TYPES = {"INT4": ("int8", 4), "UINT4": ("uint8", 4), "INT2": ("int8", 2)}
_STAND_INS = {"RESOURCE": "int32", "STRING": "object", "VARIANT": "object"}


def tensor_type(name: str) -> tuple[np.dtype, int]:
    """The type that holds the values, and their width in the file if that is less than a byte."""
    if name in _PACKED_TYPES:
        widened, bits = _PACKED_TYPES[name]
        return np.dtype(widened), bits
    if name.startswith("FLOAT8"):
        raise UnsupportedError(f"its type {name} is not supported")
    if name == "BFLOAT16":
        import ml_dtypes  # Slow to import, and few models need it.

        return np.dtype(ml_dtypes.bfloat16), 0
    return np.dtype(_STAND_INS.get(name, name.lower())), 0


def type_name(code: int) -> str:
    names = schema.enumeration("TensorType")
    if code not in names:
        raise ModelError(f"it has the unknown type {code}")
    return names[code]


def read_values(data: memoryview, tensor: Tensor, shape: Shape) -> np.ndarray:
    """Values of the tensor's type: a view of the file wherever possible. Large packed ones stay packed."""
    count = math.prod(shape)
    if tensor.dtype.hasobject:
        return _strings(data, count).reshape(shape)
    needed = -(-count * tensor.packed_bits // 8) if tensor.packed_bits else count * tensor.dtype.itemsize
    if len(data) < needed:
        raise ModelError(f"its buffer has {len(data):,} bytes where {tensor.describe()} needs {needed:,}")
    values = np.frombuffer(data[:needed], np.uint8)
    if tensor.packed_bits:
        return PackedArray(values, tensor.packed_bits, shape, tensor.dtype).as_data()
    if tensor.dtype.kind == "b":
        values = values != 0
    values = values.view(tensor.dtype).reshape(shape)
    return values if values.flags.aligned else values.copy()


def _strings(data: memoryview, count: int) -> np.ndarray:
    """The buffer holds their number, where each one starts, where the last one ends, and the text."""
    header_size = 4 * (count + 2)
    if len(data) < header_size:
        raise ModelError(f"its buffer is too short for {count} strings")
    header = np.frombuffer(data[:header_size], np.uint32).astype(np.int64)
    if header[0] != count or header[-1] > len(data) or (np.diff(header[1:]) < 0).any():
        raise ModelError(f"its buffer does not hold {count} strings")
    return np.array([bytes(data[start:end]) for start, end in pairwise(header[1:].tolist())], object)
