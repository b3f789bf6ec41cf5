"""Operators that read at positions which come from data."""

import math

from armnn_cli.backends.opencl.ir.constants import constant_element
from armnn_cli.backends.opencl.ir.expr import Expr, select
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.data_indices import checked, flat_position, position_at
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.conversions import dequantized
from armnn_cli.backends.opencl.lowering.storage import signed
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.indexing import gather_axes
from armnn_cli.network.lazy_arrays import PackedArray
from armnn_cli.network.quantization.matrices import quantized_form


def _entry(build: Builder, table: Tensor, index: Expr) -> Expr:
    """The value at a flat index. A packed or a weight-only table is read as the file stores it."""
    if stored := quantized_form(table):
        return dequantized(stored, _entry(build, stored, index), unflatten(index, stored.shape))
    if isinstance(table.data, PackedArray):
        return constant_element(table.data, index)
    return build.element(table, index)


@rule("GATHER")
def gather(layer: Layer, build: Builder) -> None:
    table, indices = layer.inputs
    axis, shared = gather_axes(layer)
    batches, between = math.prod(table.shape[:shared]), math.prod(table.shape[shared:axis])
    count, after, picks = table.shape[axis], math.prod(table.shape[axis + 1 :]), indices.size // batches
    checked(build, indices, [count])

    def value(at: Position) -> Expr:
        batch, outer, pick, inner = at
        position = position_at(build, indices, batch * picks + pick, count)
        return _entry(
            build, table, flatten((batch, outer, position, inner), (batches, between, count, after))
        )

    build.compute(layer.output, value, (batches, between, picks, after))


@rule("GATHER_ND")
def gather_nd(layer: Layer, build: Builder) -> None:
    table, coordinates = layer.inputs
    addressed = table.shape[: coordinates.shape[-1]]
    after = math.prod(table.shape[len(addressed) :])
    checked(build, coordinates, addressed)
    build.compute(
        layer.output,
        lambda at: build.element(table, flat_position(build, coordinates, at[0], addressed) * after + at[1]),
        (layer.output.size // after, after),
    )


@rule("EMBEDDING_LOOKUP")
def embedding_lookup(layer: Layer, build: Builder) -> None:
    indices, table = layer.inputs
    checked(build, indices, table.shape[:1])
    is_dequantized = table.dtype != layer.output.dtype and table.dtype.kind in "iu"
    if is_dequantized and table.zero_point == 0:
        table = signed(table)

    def value(at: Position) -> Expr:
        position = (position_at(build, indices, at[0], table.shape[0]), *at[1:])
        stored = _entry(build, table, flatten(position, table.shape))
        return dequantized(table, stored, position) if is_dequantized else stored

    build.compute(layer.output, value)


@rule("REVERSE_SEQUENCE")
def reverse_sequence(layer: Layer, build: Builder) -> None:
    source, lengths = layer.inputs
    batch_axis, time_axis = layer.options["batch_dim"], layer.options["seq_dim"]
    steps = source.shape[time_axis]
    checked(build, lengths, [steps + 1])

    def value(at: Position) -> Expr:
        length, position = position_at(build, lengths, at[batch_axis], steps + 1), list(at)
        position[time_axis] = select(at[time_axis] < length, length - 1 - at[time_axis], at[time_axis])
        return build.read(source, position)

    build.compute(layer.output, value)
