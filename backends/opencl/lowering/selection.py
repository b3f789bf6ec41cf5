"""Operators that choose values, or say where values are."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    INT_MAX,
    Expr,
    bitcast,
    cast,
    const,
    reduce,
    select,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates
from armnn_cli.backends.opencl.lowering.builder import Builder, looked_up
from armnn_cli.backends.opencl.lowering.numbers import NUMBERS
from armnn_cli.backends.opencl.lowering.positions import require_affordable
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.backends.reference.number_types import BOOL, QUANTIZED, require_type
from armnn_cli.network import Layer


@rule("SELECT", "SELECT_V2")
def choose(layer: Layer, build: Builder) -> None:
    condition, chosen, other = layer.inputs
    require_type([condition], BOOL)
    if len({chosen.dtype, other.dtype}) > 1:
        require_type([chosen, other], ())
    if layer.op == "SELECT":
        # A condition with fewer axes lines up with the leading ones.
        missing = len(chosen.shape) - len(condition.shape)
        condition = build.reshaped(condition, condition.shape + (1,) * missing)
    build.elementwise(layer.output, select, condition, chosen, other)


@rule("TOPK_V2")
def top_k(layer: Layer, build: Builder) -> None:
    """Each value counts those that come before it, and is written to that place if it is among the first."""
    source, (values, positions) = layer.inputs[0], layer.outputs
    require_type([source, values], NUMBERS + QUANTIZED)
    length, wanted = source.shape[-1], values.shape[-1]
    require_affordable(source.size * length, source.size)
    row, column = coordinates((source.size // length, length))
    other = variable("other", length)
    value = build.element(source, row * length + column)
    key, other_key = _sort_key(value), _sort_key(build.element(source, row * length + other))
    comes_before = select(other < column, other_key >= key, other_key > key)
    place = reduce("add", cast(comes_before, "int"), other)
    index, is_wanted = row * wanted + place, place < wanted
    build.map(
        (row, column),
        build.store(values, index, value, is_wanted),
        build.store(positions, index, cast(column, value_type(positions.dtype)), is_wanted),
    )


def _sort_key(value: Expr) -> Expr:
    """An integer in the order of the value. NaN comes last, so that each place is taken exactly once."""
    if value.type != "float":
        return value
    size = bitcast(value, "int") & INT_MAX
    return select(value < 0, -size, select(value >= 0, size, -INT_MAX))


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
