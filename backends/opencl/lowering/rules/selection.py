"""Operators that choose values, or say where values are."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    Expr,
    cast,
    const,
    reduce,
    select,
    variable,
)
from armnn_cli.backends.opencl.lowering.builder import Builder, looked_up
from armnn_cli.backends.opencl.lowering.data_indices import require_affordable
from armnn_cli.backends.opencl.lowering.numerics.numbers import NUMBERS, require_one_dtype
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import BOOL, require_type
from armnn_cli.network import Layer


@rule("SELECT", "SELECT_V2")
def choose(layer: Layer, build: Builder) -> None:
    condition, chosen, other = layer.inputs
    require_type([condition], BOOL)
    require_one_dtype(chosen, other)
    if layer.op == "SELECT":
        # A condition with fewer axes lines up with the leading ones.
        missing = len(chosen.shape) - len(condition.shape)
        condition = build.reshaped(condition, condition.shape + (1,) * missing)
    build.elementwise(layer.output, select, condition, chosen, other)


@rule("BUCKETIZE")
def bucketize(layer: Layer, build: Builder) -> None:
    source, boundaries = layer.inputs[0], np.asarray(layer.options["boundaries"], np.float32)
    require_type([source], NUMBERS)
    require_affordable(source.size * boundaries.size, source.size)
    if source.dtype.kind in "iu":
        # The least integer at or above each boundary, which float32 need not be able to hold.
        boundaries = np.nan_to_num(np.ceil(boundaries), nan=np.inf).clip(-(2.0**62), 2.0**62).astype(np.int64)

    def bucket(value: Expr) -> Expr:
        if not boundaries.size:
            return const(0)
        number = variable("boundary", boundaries.size)
        boundary = looked_up(boundaries, number, boundaries.dtype)
        return reduce("add", select(cast(value, boundary.type) < boundary, 0, 1), number)

    build.elementwise(layer.output, bucket, source)
