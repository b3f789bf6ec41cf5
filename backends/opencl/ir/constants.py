"""Loads from arrays of the host."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, load
from armnn_cli.network.lazy_arrays import PackedArray


def constant_element(values: np.ndarray, index: Expr) -> Expr:
    """The value at a flat index. Integers of 2 or 4 bits are taken from their packed bytes."""
    if not isinstance(values, PackedArray):
        return load(Buffer.constant(values), index)
    per_byte = 8 // values.bits
    byte = load(Buffer.constant(values.packed), index // per_byte)
    field = (byte >> (index % per_byte * values.bits)) & (2**values.bits - 1)
    sign = 2 ** (values.bits - 1)
    return field if values.dtype.kind == "u" else ((field + sign) & (2 * sign - 1)) - sign
