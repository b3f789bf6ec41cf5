"""MediaPipe's pool that remembers where each maximum was, and its reverse."""

import math

from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, apply, cast, const, reduce, select, variable
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, tap_position
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.padding import read_or
from armnn_cli.backends.reference.mediapipe import POSITION_MARGIN
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer
from armnn_cli.network.geometry import slides_2d, transposed_slides


@rule("MaxPoolingWithArgmax2D")
def pool_with_positions(layer: Layer, build: Builder) -> None:
    source, (maxima, positions) = layer.inputs[0], layer.outputs
    require_type([source, maxima, positions], ["float32"])
    vertical, horizontal = slides_2d(layer, *source.shape[1:3])
    image, row, column, channel = at = coordinates(maxima.shape)

    def window() -> tuple[Expr, Expr, Expr]:
        down, across = variable("down", vertical.taps), variable("across", horizontal.taps)
        y, x = tap_position(vertical, row, down)[0], tap_position(horizontal, column, across)[0]
        return read_or(build, source, (image, y, x, channel), const(-math.inf)), down, across

    greatest = reduce("max", *window())
    value, down, across = window()
    tap = select(value < greatest, vertical.taps * horizontal.taps - 1, down * horizontal.taps + across)
    first = cast(reduce("min", tap, down, across), "float") + POSITION_MARGIN
    index = flatten(at, maxima.shape)
    build.map(at, build.store(maxima, index, greatest), build.store(positions, index, first))


@rule("MaxUnpooling2D")
def unpool(layer: Layer, build: Builder) -> None:
    values, taps = layer.inputs
    require_type([values, taps, layer.output], ["float32"])
    vertical, horizontal = transposed_slides(layer, values.shape[1:3], layer.output.shape[1:3])
    if any(axis.stride != axis.taps or axis.before for axis in (vertical, horizontal)):
        raise UnsupportedError("no kernel for windows that do not lie side by side")
    count = vertical.taps * horizontal.taps

    def is_outside(index: Expr) -> Expr:
        tap = build.element(taps, index)
        return ((tap > -1.0) & (tap < float(count))) ^ TRUE

    def value(at: Position) -> Expr:
        image, row, down, column, across, channel = at
        tap = apply("floor", apply("max", build.read(taps, (image, row, column, channel)), 0.0))
        is_mine = apply("equal", tap, cast(down * horizontal.taps + across, "float"))
        return select(is_mine, build.read(values, (image, row, column, channel)), 0.0)

    build.check(taps.size, is_outside, f"a position in {taps.name!r} is out of range for {count} taps")
    batch, height, width, channels = values.shape
    build.compute(layer.output, value, (batch, height, vertical.taps, width, horizontal.taps, channels))
