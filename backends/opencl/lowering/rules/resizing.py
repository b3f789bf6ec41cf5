"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR, with the host's tables of where to sample."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, cast, clamp
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, looked_up
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS, product
from armnn_cli.backends.opencl.lowering.numerics.requantizing import shifted_right
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import QUANTIZED, require_type
from armnn_cli.network import Layer
from armnn_cli.network.indexing import nearest_positions
from armnn_cli.network.quantization.resizing import FRACTION_BITS, Samples, bilinear_samples

Neighbour = tuple[Expr, Expr]
"""A position and its weight."""


@rule("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]

    def nearest(step: Expr, size: int) -> Expr:
        positions, times = nearest_positions(layer, size, step.extent), max(step.extent // size, 1)
        is_repetition = np.array_equal(positions, np.arange(step.extent) // times)
        return step // times if is_repetition else looked_up(positions, step)

    def value(at: Position) -> Expr:
        return build.read(source, (at[0], *map(nearest, at[1:3], source.shape[1:3]), at[3]))

    build.compute(layer.output, value)


@rule("RESIZE_BILINEAR")
def resize_bilinear(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]
    require_type([source, layer.output], (*FLOATS, *QUANTIZED, "int8", "uint8", "int16"))
    vertical, horizontal = bilinear_samples(layer)
    blend = {"uint8": _blend_bytes, "int8": _blend_integers, "int16": _blend_shorts}.get(
        source.dtype.name, _blend
    )

    def value(at: Position) -> Expr:
        image, y, x, channel = at
        rows, columns = _neighbours(vertical, y), _neighbours(horizontal, x)
        corners = [
            [build.read(source, (image, row, column, channel)) for column, _ in columns] for row, _ in rows
        ]
        return blend(corners, [weight for _, weight in rows], [weight for _, weight in columns])

    build.compute(layer.output, value)


def _neighbours(samples: Samples, step: Expr) -> tuple[Neighbour, Neighbour]:
    weight = looked_up(samples.weights, step, np.float32 if samples.one == 1 else np.int32)
    return (looked_up(samples.lower, step), samples.one - weight), (looked_up(samples.upper, step), weight)


def _mix(values: list[Expr], weights: list[Expr]) -> Expr:
    return values[0] * weights[0] + values[1] * weights[1]


def _blend(corners: list[list[Expr]], down: list[Expr], across: list[Expr]) -> Expr:
    return _mix([_mix(row, across) for row in corners], down)


def _blend_integers(corners: list[list[Expr]], down: list[Expr], across: list[Expr]) -> Expr:
    return shifted_right(_blend(corners, down, across), 2 * FRACTION_BITS)


def _blend_shorts(corners: list[list[Expr]], down: list[Expr], across: list[Expr]) -> Expr:
    rows = [cast(_mix(row, across), "long") for row in corners]
    total = _mix(rows, [cast(weight, "long") for weight in down])
    return cast((total + (total >> 63) + 2 ** (2 * FRACTION_BITS - 1)) >> (2 * FRACTION_BITS), "int")


def _blend_bytes(corners: list[list[Expr]], down: list[Expr], across: list[Expr]) -> Expr:
    """In the order of LiteRT's float32 operations, which decides how values near a half round."""
    first, second, third, fourth = (
        product(product(cast(corners[row][column], "float"), down[row]), across[column])
        for column in (0, 1)
        for row in (0, 1)
    )
    return clamp(cast(first + second + third + fourth + 0.5, "int"), 0, 255)
