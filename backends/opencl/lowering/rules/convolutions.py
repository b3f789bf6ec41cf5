"""Convolutions: 2-D, grouped, depthwise and 3-D."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, select
from armnn_cli.backends.opencl.ir.indexing import tap_position, within
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.contraction import (
    ContractionArithmetic,
    LayerOperands,
    contraction,
)
from armnn_cli.backends.opencl.lowering.numerics.products import FilterPass, convolve, filling
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.geometry import Slide, slides_2d, slides_3d

_MOST_GROWTH = 4
"""Of an image that is stored with its padding."""


@rule("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(layer: Layer, build: Builder) -> None:
    source, weights = layer.inputs[:2]
    batch, height, width, _ = source.shape
    filter_axis = 0 if layer.op == "CONV_2D" else 3
    slides = slides_2d(layer, height, width)
    padded = [replace(each, input=each.before + each.input + each.after, before=0) for each in slides]
    is_compact = padded[0].input * padded[1].input <= _MOST_GROWTH * height * width
    pads_itself = layer.op == "CONV_2D" and weights.data is not None and is_compact
    form = contraction(
        build, LayerOperands(source, weights, layer.optional(2), filter_axis, batch, pads_itself)
    )
    source = form.source
    if form.sample_zero_points and any(each.padded for each in slides):
        source, slides = _with_padding(build, source, slides, form.sample_zero_points), (padded[0], padded[1])

    def arrange(values: np.ndarray, _: int) -> np.ndarray:
        return values.swapaxes(0, filter_axis) if filter_axis else values

    epilogue = filling(build, form, layer.output, batch)
    convolve(build, form, FilterPass(source, batch, *slides, arrange, epilogue))


def _with_padding(build: Builder, images: Tensor, slides: Sequence[Slide], fillers: Tensor) -> Tensor:
    """`fillers` has a value for each image."""
    batch, *_, channels = images.shape
    sizes = [each.before + each.input + each.after for each in slides]
    padded = build.temporary((batch, *sizes, channels), images.dtype)

    def value(at: Position) -> Expr:
        image, y, x = at[0], at[1] - slides[0].before, at[2] - slides[1].before
        inside = within(y, slides[0].input) & within(x, slides[1].input)
        return select(inside, build.read(images, (image, y, x, at[3]), inside), build.element(fillers, image))

    build.compute(padded, value)
    return padded


@rule("CONV_3D")
def convolution_3d(layer: Layer, build: Builder) -> None:
    """A 2-D convolution of each output plane's input planes, stacked as channels."""
    source, weights = layer.inputs[:2]
    batch = source.shape[0]
    form = contraction(build, LayerOperands(source, weights, layer.optional(2), 4, batch))
    deep, vertical, horizontal = slides_3d(layer, source.shape[1:4])
    planes = stacked_planes(build, form, deep.output, deep.taps, partial(tap_position, deep))

    def arrange(values: np.ndarray, _: int) -> np.ndarray:
        return values.transpose(4, 1, 2, 0, 3).reshape(-1, vertical.taps, horizontal.taps, planes.shape[3])

    epilogue = filling(build, form, layer.output, batch)
    convolve(build, form, FilterPass(planes, batch * deep.output, vertical, horizontal, arrange, epilogue))


def stacked_planes(
    build: Builder,
    form: ContractionArithmetic,
    count: int,
    taps: int,
    plane: Callable[[Expr, Expr], tuple[Expr, Expr]],
) -> Tensor:
    """[batch * count, height, width, taps * channels], from each tap's plane and whether it exists."""
    batch, _, height, width, channels = form.source.shape
    planes = build.temporary((batch * count, height, width, taps * channels), form.source.dtype)

    def value(at: Position) -> Expr:
        image, output, y, x, tap, channel = at
        z, inside = plane(output, tap)
        return select(
            inside, build.read(form.source, (image, z, y, x, channel), inside), form.source_zero_point
        )

    build.compute(planes, value, (batch, count, height, width, taps, channels))
    return planes
