"""Transposed convolutions, by phase.

The outputs whose positions are equal modulo the stride all meet the same taps, so each such phase is an
ordinary convolution of the input with those taps alone.
"""

import copy
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply, const
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, unflatten, within
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.numerics.contraction import (
    ContractionArithmetic,
    LayerOperands,
    contraction,
)
from armnn_cli.backends.opencl.lowering.numerics.products import (
    Arrangement,
    FilterPass,
    convolve,
    store_biases,
)
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.convolutions import stacked_planes
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.geometry import Slide, transposed_slides

_FEW_FILTERS = 8
_MOST_STAGES = 16
_MOST_PRODUCTS = 64


@dataclass(frozen=True)
class _Phases:
    """Along one axis, a run of phases that one convolution computes side by side.

    Step `j` of a phase is output `j * stride + phase - before`. For it, a tap reads input `j - lag`.
    """

    forward: Slide
    first: int
    count: int

    @cached_property
    def reaches(self) -> list[tuple[int, int, int]]:
        """Phase (counted from `first`), tap and lag, for each of the layer's taps that the run meets."""
        axis = self.forward
        places = [(tap, *divmod(tap * axis.dilation - self.first, axis.stride)) for tap in range(axis.taps)]
        return [(phase, tap, lag) for tap, lag, phase in places if phase < self.count]

    @cached_property
    def _lags(self) -> range:
        """Of the convolution's taps, in their order."""
        lags = [lag for _, _, lag in self.reaches] or [0]
        return range(lags[-1], lags[0] - 1, -(math.gcd(*(lag - lags[0] for lag in lags)) or 1))

    @property
    def _steps(self) -> range:
        """Those that give an output. They start sooner where a convolution would otherwise skip inputs."""
        axis = self.forward
        start = -((self.first + self.count - 1 - axis.before) // axis.stride)
        stop = (axis.input - 1 + axis.before - self.first) // axis.stride + 1
        return range(min(start, self._lags[0]), stop) if start < stop else range(0)

    @property
    def slide(self) -> Slide:
        lags, steps = self._lags, self._steps
        return Slide(self.forward.output, len(steps), len(lags), 1, -lags.step, lags[0] - steps.start)

    @property
    def taps(self) -> np.ndarray:
        """For each phase and each tap of `slide`, the layer's tap, or -1 for none."""
        taps = np.full((self.count, len(self._lags)), -1)
        for phase, tap, lag in self.reaches:
            taps[phase, self._lags.index(lag)] = tap
        return taps

    def terms(self, output: Expr, phase: int) -> list[tuple[int, Expr]]:
        """The taps that add to an output of a phase, each with the input that it reads."""
        return [(tap, output + self._steps.start - lag) for each, tap, lag in self.reaches if each == phase]

    def position(self, output: Expr, phase: Expr) -> Expr:
        return (output + self._steps.start) * self.forward.stride + self.first + phase - self.forward.before


@rule("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "Convolution2DTransposeBias")
def transposed_convolution(layer: Layer, build: Builder) -> None:
    source_at = 0 if layer.op == "Convolution2DTransposeBias" else 2
    source, weights, bias = layer.inputs[source_at], layer.inputs[1], layer.optional(max(source_at, 1) + 1)
    is_3d = layer.op == "CONV_3D_TRANSPOSE"
    form = contraction(build, LayerOperands(source, weights, bias, 3 if is_3d else 0, source.shape[0]))
    *deep, vertical, horizontal = transposed_slides(layer, source.shape[1:-1], layer.output.shape[1:-1])
    planes = _planes(build, form, deep[0]) if is_3d else form.source

    def as_2d(values: np.ndarray, _: int) -> np.ndarray:
        if not is_3d:
            return values
        return values.transpose(3, 1, 2, 0, 4).reshape(-1, vertical.taps, horizontal.taps, planes.shape[3])

    together = len(form.initial) < _FEW_FILTERS or vertical.stride * horizontal.stride > _MOST_STAGES
    # A weight of zero would carry an infinity or a NaN to outputs that do not read it.
    allows_zeros = form.source.dtype.kind in "iu"
    runs = list(product(*(_runs(axis, together, allows_zeros) for axis in (vertical, horizontal))))
    if together and len(runs) > 1 and not is_3d and _suits_overlap_add(form, vertical, horizontal):
        _overlap_add(build, form, vertical, horizontal)
        return
    for rows, columns in runs:
        sweep = _sweep(build, form, planes, as_2d, rows, columns)
        if rows.reaches and columns.reaches:
            convolve(build, form, sweep)
        else:
            store_biases(build, form, sweep, rows.count * columns.count)


def _suits_overlap_add(form: ContractionArithmetic, *axes: Slide) -> bool:
    """The products of a pixel must be few beside the channels that each of them sums."""
    products = math.prod(axis.taps for axis in axes) * len(form.initial)
    is_plain = form.weights.data is not None and form.source.dtype == form.weights.dtype == np.float32
    overlaps = all(axis.taps >= axis.stride for axis in axes)
    return is_plain and overlaps and products <= min(_MOST_PRODUCTS, 2 * form.source.shape[-1])


def _overlap_add(build: Builder, form: ContractionArithmetic, vertical: Slide, horizontal: Slide) -> None:
    """For filters too few to fill a vector: one product of each pixel with all taps, added up afterwards."""
    (batch, height, width, depth), output, filters = form.source.shape, build.layer.output, len(form.initial)
    products = build.temporary((batch, height, width, filters, vertical.taps, horizontal.taps), np.float32)
    channels = math.prod(products.shape[3:])
    unbiased = copy.copy(form)
    unbiased.initial = np.zeros_like(form.initial)
    pointwise = FilterPass(
        form.source,
        batch,
        Slide(height, height),
        Slide(width, width),
        lambda values, _: values.reshape(channels, 1, 1, depth),
        lambda total, pixel, channel: build.store(products, pixel * channels + channel, total),
    )
    convolve(build, unbiased, pointwise)

    rows, columns = (_Phases(axis, 0, axis.stride) for axis in (vertical, horizontal))
    image, y, x = at = coordinates((batch, rows.slide.output, columns.slide.output))
    stores = []
    for y_phase, x_phase, filter in product(range(rows.count), range(columns.count), range(filters)):
        total = const(float(form.initial[filter]))
        for (down, row), (across, column) in product(rows.terms(y, y_phase), columns.terms(x, x_phase)):
            inside = within(row, height) & within(column, width)
            total += build.read(products, (image, row, column, filter, down, across), inside)
        row, column = rows.position(y, const(y_phase)), columns.position(x, const(x_phase))
        index = flatten((image, row, column, filter), output.shape)
        inside = within(row, output.shape[1]) & within(column, output.shape[2])
        stores.append(build.store(output, index, form.finish(total, image, const(filter)), inside))
    build.map(at, *stores)


def _planes(build: Builder, form: ContractionArithmetic, deep: Slide) -> Tensor:
    def plane(output: Expr, tap: Expr) -> tuple[Expr, Expr]:
        step = output + deep.before - tap * deep.dilation
        z = step // deep.stride
        return z, apply("equal", step % deep.stride, 0) & within(z, deep.output)

    return stacked_planes(build, form, deep.input, deep.taps, plane)


def _runs(forward: Slide, together: bool, allows_zeros: bool) -> list[_Phases]:
    """Phases go side by side where that wastes nothing, and as far as they can if `together` asks for it."""
    count = min(forward.stride, forward.input + forward.before)
    whole = _Phases(forward, 0, count)
    if (together and allows_zeros) or (forward.before % forward.stride == 0 and (whole.taps >= 0).all()):
        return [whole]
    lags: defaultdict[int, list[int]] = defaultdict(list)
    for phase, _, lag in whole.reaches:
        lags[phase].append(lag)
    runs = [list(run) for _, run in groupby(range(count), lags.get if together else None)]
    return [run for run in (_Phases(forward, run[0], len(run)) for run in runs) if run.slide.output]


def _sweep(
    build: Builder,
    form: ContractionArithmetic,
    source: Tensor,
    as_2d: Arrangement,
    rows: _Phases,
    columns: _Phases,
) -> FilterPass:
    output, batch, filters = build.layer.output, source.shape[0], len(form.initial)
    vertical, horizontal = rows.slide, columns.slide
    height, width = output.shape[-3:-1]

    def arrange(values: np.ndarray, filler: int) -> np.ndarray:
        padded = np.pad(as_2d(values, filler), ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=filler)
        by_phase = padded[:, rows.taps][:, :, :, columns.taps].transpose(1, 3, 0, 2, 4, 5)
        return by_phase.reshape(-1, *by_phase.shape[3:])

    def epilogue(total: Expr, pixel: Expr, channel: Expr) -> Store:
        image, y, x = unflatten(pixel, (batch, vertical.output, horizontal.output))
        y_phase, x_phase, filter = unflatten(channel, (rows.count, columns.count, filters))
        y, x = rows.position(y, y_phase), columns.position(x, x_phase)
        value = form.finish(total, image // (batch // output.shape[0]), filter)
        index = flatten((image, y, x, filter), (batch, height, width, filters))
        return build.store(output, index, value, within(y, height) & within(x, width))

    return FilterPass(source, batch, vertical, horizontal, arrange, epilogue)
