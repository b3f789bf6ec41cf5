"""The stages that take a contraction's sums: Convolution for constant weights, and else MatrixProduct."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, cast, select, variable
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, tap_position, unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, MatrixProduct, Sliding, Store, Window
from armnn_cli.backends.opencl.lowering.builder import Builder, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics.contraction import ContractionArithmetic
from armnn_cli.network import Tensor
from armnn_cli.network.geometry import Slide

ONE_PIXEL = Slide(1, 1)

Arrangement = Callable[[np.ndarray, int], np.ndarray]
"""From an array in the shape of the layer's weights, and what to pad it with, to a stage's weights."""
Epilogue = Callable[[Expr, Expr, Expr], Store]
"""From a sum, its output pixel and its output channel, to what is stored for it."""


@dataclass(frozen=True)
class FilterPass:
    """A two-dimensional convolution whose channels go through the layer's filters, once or several times."""

    source: Tensor
    """`ContractionArithmetic.source` or a rearranged copy, to be read as [batch, height, width, channels]."""
    batch: int
    vertical: Slide
    horizontal: Slide
    arrange: Arrangement
    """To [output channels, taps down, taps across, input channels of a group]."""
    epilogue: Epilogue

    @property
    def pixels(self) -> int:
        return self.batch * self.vertical.output * self.horizontal.output

    @property
    def input_channels(self) -> int:
        return self.source.size // (self.batch * self.vertical.input * self.horizontal.input)


def filling(build: Builder, form: ContractionArithmetic, output: Tensor, samples: int) -> Epilogue:
    """For an output of [pixels, filters]."""
    filters = len(form.initial)

    def epilogue(total: Expr, pixel: Expr, filter: Expr) -> Store:
        sample = pixel // (output.size // filters // samples)
        return build.store(output, pixel * filters + filter, form.finish(total, sample, filter))

    return epilogue


def convolve(build: Builder, form: ContractionArithmetic, sweep: FilterPass) -> None:
    if form.weights.data is None or form.weights.dtype == np.int16:
        _convolve_as_product(build, form, sweep)
    else:
        build.defer(partial(_convolve_by_constant, build, form, sweep, form.weights.data))


def store_biases(build: Builder, form: ContractionArithmetic, sweep: FilterPass, copies: int) -> None:
    """For outputs that no input reaches. The channels go through the filters that many times."""
    pixel, channel = coordinates((sweep.pixels, copies * len(form.initial)))
    build.map((pixel, channel), sweep.epilogue(_initial(form, channel), pixel, channel))


def _convolve_by_constant(
    build: Builder, form: ContractionArithmetic, sweep: FilterPass, values: np.ndarray
) -> None:
    weights = sweep.arrange(values, form.weight_zero_point)
    total = form.accumulator(weights, math.prod(weights.shape[1:]))
    if total.type == "long":
        _convolve_by_bytes(build, form, sweep, weights)
    else:
        build.add(_sliding_stage(build, form, sweep, weights, total))


def _sliding_stage(
    build: Builder, form: ContractionArithmetic, sweep: FilterPass, weights: np.ndarray, total: Expr
) -> Sliding:
    channels = len(weights)
    pixel, channel = coordinates((sweep.pixels, channels))
    stage: Callable[..., Sliding]
    if weights.shape[3] == 1 and sweep.input_channels > 1:
        stage, weights = Window, np.moveaxis(weights[..., 0], 0, -1)
    else:
        stage = partial(Convolution, weight_bits=form.weights.packed_bits, block_scales=form.block_scales)
    return stage(
        axes=(pixel, channel),
        stores=(sweep.epilogue(total, pixel, channel),),
        accumulator=total,
        source=build.buffer(sweep.source),
        vertical=sweep.vertical,
        horizontal=sweep.horizontal,
        bias=np.tile(form.initial, channels // len(form.initial)),
        input_zero_point=form.source_zero_point,
        weight_zero_point=form.weight_zero_point,
        weights=weights,
    )


def _convolve_by_bytes(
    build: Builder, form: ContractionArithmetic, sweep: FilterPass, weights: np.ndarray
) -> None:
    """Sums that outgrow 32 bits: one for the lower bytes of the int16 source and one for the upper."""
    channels, zero_point = len(weights), form.source_zero_point
    lower, upper = (build.temporary(sweep.source.shape, dtype) for dtype in (np.uint8, np.int8))
    index = variable("axis0", sweep.source.size)
    value = build.element(sweep.source, index)
    build.map([index], build.store(lower, index, value & 255), build.store(upper, index, value >> 8))
    lower_sums = build.temporary((sweep.pixels, channels), np.int32)

    def keep(total: Expr, pixel: Expr, channel: Expr) -> Store:
        return build.store(lower_sums, pixel * channels + channel, total)

    def join(total: Expr, pixel: Expr, channel: Expr) -> Store:
        whole = cast(total, "long") * 256 + cast(build.read(lower_sums, (pixel, channel)), "long")
        return sweep.epilogue(whole + cast(_initial(form, channel), "long"), pixel, channel)

    for source, part_zero_point, epilogue in (
        (lower, zero_point & 255, keep),
        (upper, zero_point >> 8, join),
    ):
        part = replace(sweep, source=source, epilogue=epilogue)
        stage = _sliding_stage(build, form, part, weights, variable("total"))
        build.add(replace(stage, bias=np.zeros(channels, np.int32), input_zero_point=part_zero_point))


def _initial(form: ContractionArithmetic, channel: Expr) -> Expr:
    return looked_up(form.initial, channel % len(form.initial), form.initial.dtype)


def _convolve_as_product(build: Builder, form: ContractionArithmetic, sweep: FilterPass) -> None:
    """For weights that are computed: a product of [groups, pixels, depth] and [groups, depth, filters]."""
    numbers = np.arange(form.weights.size, dtype=np.int32).reshape(form.weights.shape)
    positions = sweep.arrange(numbers, -1)
    groups = sweep.input_channels // positions.shape[3]
    window = positions.shape[1:]
    order = constant(positions.reshape(groups, len(positions) // groups, -1).transpose(0, 2, 1))
    factors = build.temporary(order.shape, form.weights.dtype)

    def arranged(position: Expr) -> Expr:
        return select(
            position >= 0, build.element(form.weights, position, position >= 0), form.weight_zero_point
        )

    build.elementwise(factors, arranged, order)

    def left(group: Expr, pixel: Expr, depth: Expr) -> Expr:
        image, y, x = unflatten(pixel, (sweep.batch, sweep.vertical.output, sweep.horizontal.output))
        tap_y, tap_x, inner = unflatten(depth, window)
        y, y_inside = tap_position(sweep.vertical, y, tap_y)
        x, x_inside = tap_position(sweep.horizontal, x, tap_x)
        shape = (sweep.batch, sweep.vertical.input, sweep.horizontal.input, groups, window[2])
        index = flatten((image, y, x, group, inner), shape)
        return form.source_value(build, sweep.source, index, y_inside & x_inside)

    def epilogue(total: Expr, group: Expr, pixel: Expr, filter: Expr) -> Store:
        channel = group * filter.extent + filter
        return sweep.epilogue(total + cast(_initial(form, channel), total.type), pixel, channel)

    shape = (groups, sweep.pixels, order.shape[1], order.shape[2])
    multiply(build, form, shape, left, lambda *at: build.read(factors, at), epilogue)


def multiply(
    build: Builder,
    form: ContractionArithmetic,
    shape: tuple[int, int, int, int],
    left: Callable[[Expr, Expr, Expr], Expr],
    right: Callable[[Expr, Expr, Expr], Expr],
    epilogue: Callable[[Expr, Expr, Expr, Expr], Store],
) -> None:
    """`shape` is batch, rows, depth and columns. `right` gives weights as they are stored."""
    batch, row, depth, column = coordinates(shape)
    total = form.accumulator(None, depth.extent)
    stage = MatrixProduct(
        axes=(batch, row, column),
        depth=depth,
        left=cast(left(batch, row, depth), total.type),
        right=cast(right(batch, depth, column) - form.weight_zero_point, total.type),
        accumulator=total,
        stores=(epilogue(total, batch, row, column),),
    )
    # The targets' tiles hold sums of 32 bits.
    build.add(stage.as_map() if total.type == "long" else stage)
