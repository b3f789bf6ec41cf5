"""Transposed convolutions, by phase.

The outputs whose positions are equal modulo the stride all meet the same taps, so each such phase is an
ordinary convolution of the input with those taps alone.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten, within
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.numerics.contraction import Contraction, Operands, contraction
from armnn_cli.backends.opencl.lowering.numerics.products import Arrangement, Sweep, convolve
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.convolutions import stacked_planes
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.geometry import Slide, transposed_slides

_FEW_FILTERS = 8
_MOST_STAGES = 16


@dataclass(frozen=True)
class _Phases:
    """Along one axis, a run of phases that one convolution computes side by side."""

    forward: Slide
    first: int
    count: int

    @property
    def _reaches(self) -> list[tuple[int, int, int]]:
        """Phase, tap and offset: for output `j * stride + phase`, the tap reads input `j + offset`."""
        axis = self.forward
        pairs = product(range(self.count), range(axis.taps))
        steps = [(phase, tap, self.first + phase + axis.before - tap * axis.dilation) for phase, tap in pairs]
        return [(phase, tap, step // axis.stride) for phase, tap, step in steps if step % axis.stride == 0]

    @property
    def slide(self) -> Slide:
        offsets = [0, *(offset for _, _, offset in self._reaches)]
        outputs = -((self.first - self.forward.input) // self.forward.stride)
        return Slide(self.forward.output, outputs, max(offsets) - min(offsets) + 1, before=-min(offsets))

    @property
    def taps(self) -> np.ndarray:
        """For each phase and each tap of `slide`, the layer's tap, or -1 for none."""
        slide = self.slide
        taps = np.full((self.count, slide.taps), -1)
        for phase, tap, offset in self._reaches:
            taps[phase, offset + slide.before] = tap
        return taps

    def position(self, output: Expr, phase: Expr) -> Expr:
        return output * self.forward.stride + self.first + phase


@rule("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "Convolution2DTransposeBias")
def transposed_convolution(layer: Layer, build: Builder) -> None:
    source_at = 0 if layer.op == "Convolution2DTransposeBias" else 2
    source, weights, bias = layer.inputs[source_at], layer.inputs[1], layer.optional(max(source_at, 1) + 1)
    is_3d = layer.op == "CONV_3D_TRANSPOSE"
    form = contraction(build, Operands(source, weights, bias, 3 if is_3d else 0, source.shape[0]))
    *deep, vertical, horizontal = transposed_slides(layer, source.shape[1:-1], layer.output.shape[1:-1])
    planes = _planes(build, form, deep[0]) if is_3d else form.source

    def as_2d(values: np.ndarray, _: int) -> np.ndarray:
        if not is_3d:
            return values
        return values.transpose(3, 1, 2, 0, 4).reshape(-1, vertical.taps, horizontal.taps, planes.shape[3])

    filters = len(form.initial)
    together = filters < _FEW_FILTERS or vertical.stride * horizontal.stride > _MOST_STAGES
    for rows, columns in product(_runs(vertical, together), _runs(horizontal, together)):
        convolve(build, form, _sweep(build, form, planes, as_2d, rows, columns))


def _planes(build: Builder, form: Contraction, deep: Slide) -> Tensor:
    def plane(output: Expr, tap: Expr) -> tuple[Expr, Expr]:
        step = output + deep.before - tap * deep.dilation
        z = step // deep.stride
        return z, apply("equal", step % deep.stride, 0) & within(z, deep.output)

    return stacked_planes(build, form, deep.input, deep.taps, plane)


def _runs(forward: Slide, together: bool) -> list[_Phases]:
    """All phases side by side where that multiplies by no zeros, or where the caller wants it."""
    count = min(forward.stride, forward.input)
    whole = _Phases(forward, 0, count)
    if together or (whole.taps >= 0).all():
        return [whole]
    return [_Phases(forward, phase, 1) for phase in range(count)]


def _sweep(
    build: Builder, form: Contraction, source: Tensor, as_2d: Arrangement, rows: _Phases, columns: _Phases
) -> Sweep:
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
        return build.store(output, index, value, (y < height) & (x < width))

    return Sweep(source, batch, vertical, horizontal, arrange, epilogue)
