"""Operators that rearrange, cut or join tensors."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, cast
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.data_indices import checked, position_at
from armnn_cli.backends.opencl.lowering.numerics.numbers import product
from armnn_cli.backends.opencl.lowering.numerics.requantizing import nearest_from_halves
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Shape, Tensor, indexing
from armnn_cli.network.quantization import type_bounds


@rule("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "DENSIFY")
def reshape(layer: Layer, build: Builder) -> None:
    build.view(layer.output, layer.inputs[0])


@rule("TRANSPOSE")
def transpose(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]
    _permute(build, source, source.shape, indexing.permutation(layer), layer.output)


def transposed(build: Builder, source: Tensor, order: Sequence[int]) -> Tensor:
    """A copy, for a rule's own use, whose axes are the source's in that order."""
    data = None if source.data is None else source.data.transpose(order)
    result = replace(source, shape=tuple(source.shape[axis] for axis in order), data=data)
    if data is None:
        _permute(build, source, source.shape, order, result)
    return result


def _permute(build: Builder, source: Tensor, shape: Shape, order: Sequence[int], output: Tensor) -> None:
    def value(at: Position) -> Expr:
        return build.element(source, flatten([at[order.index(axis)] for axis in range(len(shape))], shape))

    build.compute(output, value, tuple(shape[axis] for axis in order))


@rule("SPACE_TO_DEPTH")
def space_to_depth(layer: Layer, build: Builder) -> None:
    batch, height, width, _ = layer.output.shape
    source, block = layer.inputs[0], layer.options["block_size"]
    blocks = (batch, height, block, width, block, source.shape[3])
    _permute(build, source, blocks, (0, 1, 3, 2, 4, 5), layer.output)


@rule("DEPTH_TO_SPACE")
def depth_to_space(layer: Layer, build: Builder) -> None:
    source, block = layer.inputs[0], layer.options["block_size"]
    blocks = (*source.shape[:3], block, block, layer.output.shape[3])
    _permute(build, source, blocks, (0, 1, 3, 2, 4, 5), layer.output)


@rule("REVERSE_V2")
def reverse(layer: Layer, build: Builder) -> None:
    source, axes = layer.inputs[0], indexing.operand_axes(layer)
    ranges = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(source.shape)]
    _take(build, source, ranges, layer.output)


@rule("SLICE", "STRIDED_SLICE")
def cut(layer: Layer, build: Builder) -> None:
    source, output = layer.inputs[0], layer.output
    if layer.op == "STRIDED_SLICE" or layer.inputs[1].data is not None:
        _take(build, source, indexing.slice_ranges(layer), output)
        return
    choices = [whole - part + 1 for whole, part in zip(source.shape, output.shape, strict=True)]
    checked(build, layer.inputs[1], choices)
    corner = [position_at(build, layer.inputs[1], axis, count) for axis, count in enumerate(choices)]
    build.compute(output, lambda at: build.read(source, list(map(operator.add, corner, at))))


@rule("UNPACK", "SPLIT", "SPLIT_V")
def split(layer: Layer, build: Builder) -> None:
    source = layer.inputs[1 if layer.op == "SPLIT" else 0]
    if layer.op == "UNPACK":
        axis, sizes = indexing.option_axis(layer), (1,) * len(layer.outputs)
    else:
        axis, sizes = indexing.split_sizes(layer)
    ranges, start = list(map(range, source.shape)), 0
    for output, size in zip(layer.outputs, sizes, strict=True):
        ranges[axis] = range(start, start + size)
        _take(build, source, ranges, output)
        start += size


def _take(build: Builder, source: Tensor, ranges: Sequence[range], output: Tensor) -> None:
    if all(taken == range(size) for taken, size in zip(ranges, source.shape, strict=True)):
        build.view(output, source)
        return

    def value(at: Position) -> Expr:
        steps = [step * (taken.step if len(taken) > 1 else 1) for step, taken in zip(at, ranges, strict=True)]
        return build.read(source, [step + taken.start for step, taken in zip(steps, ranges, strict=True)])

    build.compute(output, value, tuple(map(len, ranges)))


@rule("CONCATENATION", "PACK")
def join(layer: Layer, build: Builder) -> None:
    activation = layer.options.get("fused_activation_function", "NONE")
    if activation != "NONE":
        raise UnsupportedError(f"no kernel for the fused activation {activation}")
    place_side_by_side(
        build, layer.inputs, layer.output, math.prod(layer.output.shape[: layer.options["axis"]])
    )


def place_side_by_side(build: Builder, parts: Sequence[Tensor], output: Tensor, rows: int) -> None:
    """Each part is scattered to its place, which fusion can leave to the part's producer."""
    start = 0
    for part in filter(lambda tensor: tensor.size, parts):
        row, column = coordinates((rows, part.size // rows))
        value = build.element(part, row * column.extent + column)
        if build.layer.op == "CONCATENATION":
            value = _on_scale_of(output, value, part)
        build.map((row, column), build.store(output, row * (output.size // rows) + start + column, value))
        start += column.extent


def _on_scale_of(output: Tensor, value: Expr, source: Tensor) -> Expr:
    same = (source.scale, source.zero_point) == (output.scale, output.zero_point)
    if same or output.dtype.kind not in "iu" or not (source.quantization and output.quantization):
        return value
    factor = np.float32(source.scale) * (1 / np.float32(output.scale))
    steps = product(cast(value, "float"), float(factor)) - float(source.zero_point * factor)
    return nearest_from_halves(steps * 2.0, *type_bounds(output), output.zero_point)
