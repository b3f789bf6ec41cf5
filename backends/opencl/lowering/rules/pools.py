"""Average, maximum and L2 pools, in two and three dimensions."""

import math
from collections.abc import Sequence
from functools import partial
from functools import reduce as fold
from operator import and_
from typing import Literal

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    Expr,
    apply,
    bounded,
    cast,
    clamp,
    const,
    reduce,
    select,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates, tap_position, unflatten
from armnn_cli.backends.opencl.ir.stages import Window
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS, fused_activation
from armnn_cli.backends.opencl.lowering.over_axes import Reduction
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import QUANTIZED, is_quantized, require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer
from armnn_cli.network.geometry import Slide, slides_2d, slides_3d
from armnn_cli.network.quantization import activation_bounds, type_bounds

_EXACT_IN_FLOAT = 2**23


@rule("AVERAGE_POOL_2D", "AveragePool3D", "L2_POOL_2D", "MAX_POOL_2D", "MaxPool3D")
def pool(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]
    require_type([source, layer.output], FLOATS if layer.op == "L2_POOL_2D" else FLOATS + QUANTIZED)
    sizes = source.shape[1:-1]
    slides = slides_3d(layer, sizes) if len(sizes) == 3 else slides_2d(layer, *sizes)
    if _combine(layer) == "add" and is_quantized(source):
        inputs = math.prod(min(axis.taps, axis.input) for axis in slides)
        if inputs * 256**source.dtype.itemsize > 2**31:
            raise UnsupportedError("no kernel for a window whose sum outgrows 32 bits")
    if all(axis.output == 1 and axis.taps - axis.before >= axis.input for axis in slides):
        _pool_all(layer, build, slides)
    elif (
        len(slides) == 2 and layer.op != "L2_POOL_2D" and (is_quantized(source) or source.dtype == np.float32)
    ):
        _pool_as_window(layer, build, *slides)
    else:
        _pool_as_map(layer, build, slides)


def _combine(layer: Layer) -> Literal["add", "max"]:
    return "max" if layer.op in ("MAX_POOL_2D", "MaxPool3D") else "add"


def _term(layer: Layer, value: Expr) -> Expr:
    return value * value if layer.op == "L2_POOL_2D" else value


def _pool_all(layer: Layer, build: Builder, slides: Sequence[Slide]) -> None:
    reduction = Reduction(build, layer.inputs[0], range(1, 1 + len(slides)))
    count = const(reduction.count)
    reduction.fill(
        layer.output, _combine(layer), partial(_term, layer), lambda total: _finish(layer, total, count)
    )


def _pool_as_window(layer: Layer, build: Builder, vertical: Slide, horizontal: Slide) -> None:
    source, output = layer.inputs[0], layer.output
    channels = output.shape[3]
    pixel, channel = coordinates((output.size // channels, channels))
    if is_quantized(source):
        terms = vertical.taps * horizontal.taps if _combine(layer) == "add" else 1
        total = bounded("total", *(bound * terms for bound in type_bounds(source)))
    else:
        total = variable("total", type="float")
    count = _taps_inside((vertical, horizontal), unflatten(pixel, output.shape[:3])[1:])
    stage = Window(
        axes=(pixel, channel),
        stores=(build.store(output, pixel * channels + channel, _finish(layer, total, count)),),
        accumulator=total,
        source=build.buffer(source),
        vertical=vertical,
        horizontal=horizontal,
        bias=np.zeros(channels, np.int32 if total.type == "int" else np.float32),
        combine=_combine(layer),
    )
    build.add(stage)


def _pool_as_map(layer: Layer, build: Builder, slides: Sequence[Slide]) -> None:
    source, combine = layer.inputs[0], _combine(layer)

    def pooled(at: Position) -> Expr:
        image, *outputs, channel = at
        taps = [variable(f"tap{number}", axis.taps) for number, axis in enumerate(slides)]
        position, insides = zip(*map(tap_position, slides, outputs, taps), strict=True)
        inside = fold(and_, insides)
        value = _term(layer, build.read(source, (image, *position, channel), inside))
        if combine == "max":
            value = select(inside, value, type_bounds(source)[0] if value.type == "int" else -math.inf)
        return _finish(layer, reduce(combine, value, *taps), _taps_inside(slides, outputs))

    build.compute(layer.output, pooled)


def _taps_inside(slides: Sequence[Slide], outputs: Position) -> Expr:
    count = const(1)
    for axis, output in zip(slides, outputs, strict=True):
        start = output * axis.stride - axis.before
        count = count * (apply("min", start + axis.taps, axis.input) - apply("max", start, 0))
    return count


def _finish(layer: Layer, total: Expr, count: Expr) -> Expr:
    """As in LiteRT, a quantized pool works on the stored values and does not rescale them."""
    is_average = _combine(layer) == "add"
    if total.type == "int":
        return clamp(_divide_half_away(total, count) if is_average else total, *activation_bounds(layer))
    if is_average:
        total = total / cast(count, "float")
    return fused_activation(layer, apply("sqrt", total) if layer.op == "L2_POOL_2D" else total)


def _divide_half_away(total: Expr, count: Expr) -> Expr:
    half = count >> 1 if count.op != "const" else const(count.value // 2)
    moved = total + select(total < 0, -half, half)
    if count.op != "const" and max(-moved.low, moved.high) < _EXACT_IN_FLOAT:
        # Processors divide vectors of floats, but not vectors of integers.
        return cast(cast(moved, "float") / cast(count, "float"), "int")
    return moved / apply("max", count, 1)
