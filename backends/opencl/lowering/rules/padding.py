"""Operators that extend a tensor: with a filler, with its mirror image or with copies of itself."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import and_

from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, apply, const, select
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, within
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import require_one_dtype, unchanged
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.network import Layer, Tensor, indexing
from armnn_cli.network.operands import integers


@rule("PAD", "PADV2")
def pad(layer: Layer, build: Builder) -> None:
    source, given = layer.inputs[0], layer.optional(2)
    require_one_dtype(source, given or layer.output)
    filler = build.element(given, 0) if given else _zero(layer.output)
    paddings = indexing.paddings(layer)

    def value(at: Position) -> Expr:
        position = [step - before for step, (before, _) in zip(at, paddings, strict=True)]
        return read_or(build, source, position, filler)

    build.compute(layer.output, value)


def _zero(tensor: Tensor) -> Expr:
    """The stored value that stands for a real zero."""
    return const(tensor.zero_point if tensor.dtype.kind in "iu" else 0, value_type(tensor.dtype))


def read_or(build: Builder, source: Tensor, position: Position, filler: Expr, valid: Expr = TRUE) -> Expr:
    """The value at a position, or the filler if that is outside the tensor or not valid."""
    if source.size == 0:
        return filler
    inside = reduce(and_, map(within, position, source.shape), valid)
    return select(inside, build.read(source, position, inside), filler)


@rule("MIRROR_PAD")
def mirror_pad(layer: Layer, build: Builder) -> None:
    source, repeats_edge = layer.inputs[0], int(layer.options["mode"] != "REFLECT")
    paddings = indexing.paddings(layer)

    def mirrored(step: Expr, margins: tuple[int, int], size: int) -> Expr:
        step = step - margins[0]
        step = apply("max", step, -step - repeats_edge) if margins[0] else step
        return apply("min", step, 2 * size - 2 + repeats_edge - step) if margins[1] else step

    build.compute(
        layer.output, lambda at: build.read(source, list(map(mirrored, at, paddings, source.shape)))
    )


@rule("TILE")
def tile(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]
    sizes = zip(layer.output.shape, source.shape, strict=True)
    shape = tuple(extent for whole, part in sizes for extent in (whole // part, part))
    build.compute(layer.output, lambda at: build.read(source, at[1::2]), shape)


@rule("BROADCAST_TO")
def broadcast_to(layer: Layer, build: Builder) -> None:
    build.elementwise(layer.output, unchanged, layer.inputs[0])


@rule("DILATE")
def dilate(layer: Layer, build: Builder) -> None:
    source, steps = layer.inputs[0], integers(layer, 1)
    require_one_dtype(source, layer.inputs[2])

    def value(at: Position) -> Expr:
        pairs = list(zip(at, steps, strict=True))
        on_grid = reduce(and_, [apply("equal", place % step, 0) for place, step in pairs], TRUE)
        position = [place // step for place, step in pairs]
        return read_or(build, source, position, build.element(layer.inputs[2], 0), on_grid)

    build.compute(layer.output, value)


@rule("SPACE_TO_BATCH_ND")
def space_to_batch(layer: Layer, build: Builder) -> None:
    source, output = layer.inputs[0], layer.output
    require_one_dtype(source, output)
    blocks, paddings = indexing.blocks_and_margins(layer)

    def value(at: Position) -> Expr:
        phases, (image, *cells, channel) = at[: len(blocks)], at[len(blocks) :]
        position = _in_space(cells, phases, blocks, paddings)
        return read_or(build, source, (image, *position, channel), _zero(output))

    build.compute(output, value, (*blocks, source.shape[0], *output.shape[1:]))


@rule("BATCH_TO_SPACE_ND")
def batch_to_space(layer: Layer, build: Builder) -> None:
    """As a scatter, which fusion can leave to the convolution that usually comes before."""
    source, output = layer.inputs[0], layer.output
    blocks, crops = indexing.blocks_and_margins(layer)
    shape = (*blocks, source.shape[0] // math.prod(blocks), *source.shape[1:])
    at = coordinates(shape)
    phases, (image, *cells, channel) = at[: len(blocks)], at[len(blocks) :]
    position = (image, *_in_space(cells, phases, blocks, crops), channel)
    kept = reduce(and_, map(within, position, output.shape))
    value = build.element(source, flatten(at, shape))
    build.map(at, build.store(output, flatten(position, output.shape), value, kept))


def _in_space(
    cells: Position, phases: Position, blocks: Sequence[int], margins: indexing.Margins
) -> list[Expr]:
    axes = zip(cells, phases, blocks, margins, strict=True)
    return [cell * block + phase - before for cell, phase, block, (before, _) in axes]
