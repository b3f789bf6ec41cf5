"""Operators that write at positions which come from data. Each output looks through all the positions."""

import math
from collections.abc import Callable
from functools import partial

from armnn_cli.backends.opencl.ir.expr import Combine, Expr, apply, cast, const, reduce, select, variable
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.data_indices import checked, flat_position, require_affordable
from armnn_cli.backends.opencl.lowering.numerics.numbers import NUMBERS, require_one_dtype
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import QUANTIZED, require_type
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization import type_bounds
from armnn_cli.network.tensor import largest_float

_SEGMENT_COMBINES: dict[str, Combine] = {
    "SEGMENT_SUM": "add",
    "UNSORTED_SEGMENT_MAX": "max",
    "UNSORTED_SEGMENT_MIN": "min",
    "UNSORTED_SEGMENT_PROD": "mul",
    "UNSORTED_SEGMENT_SUM": "add",
}


@rule("SCATTER_ND")
def scatter_nd(layer: Layer, build: Builder) -> None:
    coordinates, updates, _ = layer.inputs
    addressed = layer.output.shape[: coordinates.shape[-1]]
    checked(build, coordinates, addressed)
    _combine_rows(
        build,
        "add",
        updates,
        math.prod(addressed),
        partial(flat_position, build, coordinates, shape=addressed),
        layer.output.zero_point,
    )


@rule(*_SEGMENT_COMBINES)
def reduce_segments(layer: Layer, build: Builder) -> None:
    """Values with a negative segment are dropped."""
    values, segments = layer.inputs[:2]
    count = layer.output.shape[0]
    checked(build, segments, [count], least=None)
    _combine_rows(build, _SEGMENT_COMBINES[layer.op], values, count, partial(build.element, segments))


def _combine_rows(
    build: Builder, combine: Combine, values: Tensor, rows: int, target: Callable[[Expr], Expr], zero: int = 0
) -> None:
    """Each of the output's rows combines those rows of the values whose target it is, counted from `zero`."""
    output = build.layer.output
    require_type([values, output], NUMBERS + QUANTIZED)
    width = output.size // rows
    require_affordable(values.size * rows, output.size + values.size)

    def combined(at: Position) -> Expr:
        row = variable("row", values.size // width)
        value, wanted = build.element(values, row * width + at[1]), target(row)
        is_mine = apply("equal", wanted, cast(at[0], wanted.type))
        return reduce(combine, select(is_mine, value - zero, _identity(combine, output)), row) + zero

    build.compute(output, combined, (rows, width))


def _identity(combine: Combine, tensor: Tensor) -> float:
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if tensor.dtype.kind in "iu":
        return type_bounds(tensor)[combine == "min"]
    return largest_float(tensor.dtype) * (1 if combine == "min" else -1)


@rule("SPARSE_TO_DENSE")
def sparse_to_dense(layer: Layer, build: Builder) -> None:
    """Of several values for one position, the last wins."""
    coordinates, _, values, default = layer.inputs
    output = layer.output
    require_one_dtype(values, default)
    count = coordinates.size // max(len(output.shape), 1)
    checked(build, coordinates, output.shape)
    require_affordable(count * output.size, count + output.size)

    def value(at: Position) -> Expr:
        row = variable("row", count)
        is_mine = apply("equal", flat_position(build, coordinates, row, output.shape), at[0])
        last = reduce("max", select(is_mine, row, -1), row)
        index = apply("max", last, 0) if values.shape else const(0)
        return select(last >= 0, build.element(values, index), build.element(default, 0))

    build.compute(output, value, (output.size,))
