"""Reductions over axes, the positions of extremes, and running sums."""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import TRUE, Combine, Expr, apply, cast, reduce, select, variable
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import NUMBERS
from armnn_cli.backends.opencl.lowering.numerics.requantizing import requantized, rescaled
from armnn_cli.backends.opencl.lowering.over_axes import Reduction
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.backends.reference.number_types import BOOL, QUANTIZED, is_quantized, require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Shape, Tensor, quantization
from armnn_cli.network.indexing import operand_axes, operand_axis
from armnn_cli.network.quantization.layers import GREATEST_FLOAT, running_product

_COMBINES: dict[str, Combine] = {
    "MEAN": "add",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "mul",
    "SUM": "add",
}
_MOST_RESCALED_FACTORS = 256
_RESCALED_AT_ONCE = 12
_BLOCK_LENGTHS = (16, 8, *range(9, 16))
"""Of a running sum, best first. One that divides the axis needs no guards."""


@rule("REDUCE_ALL", "REDUCE_ANY")
def logical_reduction(layer: Layer, build: Builder) -> None:
    require_type([layer.inputs[0], layer.output], BOOL)
    Reduction(build, layer.inputs[0], operand_axes(layer)).fill(
        layer.output,
        "min" if layer.op == "REDUCE_ALL" else "max",
        lambda value: cast(value, "int"),
        lambda total: cast(total, "bool"),
    )


@rule(*_COMBINES)
def reduction(layer: Layer, build: Builder) -> None:
    source, output = layer.inputs[0], layer.output
    require_type([source, output], NUMBERS + QUANTIZED)
    over, combine = Reduction(build, source, operand_axes(layer)), _COMBINES[layer.op]
    type = value_type(source.dtype)
    if is_quantized(source) and combine == "add":
        requantization = quantization.reduction(layer, over.count)
        offset = over.count * source.zero_point
        over.fill(
            output, "add", finish=lambda total: requantized(total - offset, requantization, build.abilities)
        )
    elif is_quantized(source) and combine == "mul":
        _quantized_product(layer, build, over.count)
    elif type == "float" and combine in ("max", "min"):
        # LiteRT starts from the finite float that is furthest the other way.
        start = -GREATEST_FLOAT if combine == "max" else GREATEST_FLOAT
        over.fill(output, combine, finish=lambda extreme: apply(combine, extreme, start))
    elif layer.op != "MEAN":
        over.fill(output, combine)
    elif type == "float":
        over.fill(output, "add", finish=lambda total: total / float(over.count))
    else:
        over.fill(
            output, "add", lambda value: cast(value, "long"), lambda total: cast(total / over.count, type)
        )


def _quantized_product(layer: Layer, build: Builder, count: int) -> None:
    """The running product is rescaled after each factor, so it is spelled out, a few factors a stage."""
    if not 0 < count <= _MOST_RESCALED_FACTORS:
        raise UnsupportedError(f"no kernel for a quantized product of {count} values")
    source, axes = layer.inputs[0], operand_axes(layer)
    requantization = running_product(layer, count)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    offsets = list(np.ndindex(tuple(size if axis in axes else 1 for axis, size in enumerate(source.shape))))

    def multiplied(so_far: Tensor | None, taken: list[Shape], at: Position) -> Expr:
        factors = [
            build.read(source, list(map(operator.add, at, each))) - source.zero_point for each in taken
        ]
        total = build.read(so_far, at) if so_far else factors.pop(0)
        for factor in factors:
            total = rescaled(cast(total, "long") * cast(factor, "long"), requantization.rescale)
        return total

    so_far = None
    for start in range(0, count, _RESCALED_AT_ONCE):
        product = build.temporary(kept, np.int32)
        build.compute(product, partial(multiplied, so_far, offsets[start : start + _RESCALED_AT_ONCE]))
        so_far = product
    build.elementwise(
        layer.output, lambda total: requantized(total, requantization, build.abilities), product
    )


def around(build: Builder, tensor: Tensor, axis: int) -> Tensor:
    """As [all before the axis, the axis, all after it]."""
    shape = tensor.shape
    return build.reshaped(tensor, (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))


@rule("ARG_MAX", "ARG_MIN")
def position_of_extreme(layer: Layer, build: Builder) -> None:
    """The first of equal values wins, and a NaN wins over all."""
    require_type([layer.inputs[0]], NUMBERS + QUANTIZED + BOOL)
    require_type([layer.output], ("int32", "int64"))
    source = around(build, layer.inputs[0], operand_axis(layer))
    before, count, after = source.shape
    bits = count.bit_length()

    def position(at: Position) -> Expr:
        def value(step: Expr) -> Expr:
            read = build.read(source, (at[0], step, at[1]))
            return cast(read, "int") if read.type == "bool" else read

        step, again = variable("step", count), variable("again", count)
        if source.dtype.kind in "biu" and 8 * source.dtype.itemsize + bits < 31:
            # A short value and its position fit in one key, so one pass finds both.
            order = -value(step) if layer.op == "ARG_MAX" else value(step)
            return reduce("min", order * 2**bits + step, step) & (2**bits - 1)
        extreme = reduce("max" if layer.op == "ARG_MAX" else "min", value(step), step)
        found = select(apply("equal", value(again), extreme), again + count, 2 * count)
        if extreme.type == "float":
            found = select(apply("not_equal", value(again), value(again)), again, found)
        first = reduce("min", found, again)
        return select(first < count, first, first - count)

    build.compute(
        layer.output, lambda at: cast(position(at), value_type(layer.output.dtype)), (before, after)
    )


@rule("CUMSUM")
def cumulative_sum(layer: Layer, build: Builder) -> None:
    require_type([layer.inputs[0], layer.output], NUMBERS)
    source = around(build, layer.inputs[0], operand_axis(layer))
    _running_sums(build, source, layer.output, layer.options["reverse"], layer.options["exclusive"])


def _running_sums(build: Builder, source: Tensor, output: Tensor, reverse: bool, exclusive: bool) -> None:
    """Each value adds up those before it in its block, and the running sum of the blocks before that."""
    before, count, after = source.shape
    length = min(next((size for size in _BLOCK_LENGTHS if count % size == 0), _BLOCK_LENGTHS[0]), count)
    blocks = -(-count // length)

    def block_sum(outer: Expr, block: Expr, inner: Expr, counts: Callable[[Expr], Expr]) -> Expr:
        other = variable("other", length)
        step = block * length + other
        return reduce(
            "add", select(counts(other), build.read(source, (outer, step, inner), step < count), 0), other
        )

    outer, block, own, inner = at = coordinates((before, blocks, length, after))

    def precedes(other: Expr) -> Expr:
        first, second = (own, other) if reverse else (other, own)
        return first < second if exclusive else first <= second

    total = block_sum(outer, block, inner, precedes)
    if blocks > 1:
        wide = np.float32 if total.type == "float" else source.dtype
        totals, starts = (build.temporary((before, blocks, after), wide) for _ in range(2))
        build.compute(totals, lambda at: block_sum(at[0], at[1], at[2], lambda _: TRUE))
        _running_sums(build, totals, starts, reverse, exclusive=True)
        total = total + build.read(starts, (outer, block, inner))
    step = block * length + own
    build.map(at, build.store(output, flatten((outer, step, inner), source.shape), total, step < count))
