"""A sliding stage's source as rows with their padding, so that no inner loop tests for a border."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, const, lanes, load
from armnn_cli.backends.opencl.ir.indexing import unflatten, within
from armnn_cli.backends.opencl.ir.stages import Convolution, Sliding, Store
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    WIDEST_VECTOR,
    blocks,
    ceil_div,
    counting,
    vector_width,
)
from armnn_cli.network.geometry import Slide

AnySliding = TypeVar("AnySliding", bound=Sliding)
SINGLE = Slide(1, 1)
_MOST_GROWTH = 16
_ALWAYS_SMALL = 1 << 16


def padded_size(slide: Slide) -> int:
    return slide.before + slide.input + slide.after


def is_plain(slide: Slide) -> bool:
    """Each output reads the input at its own position, and no other."""
    is_aligned = slide.before == 0 and slide.input == slide.output
    return is_aligned and slide.taps == 1 and (slide.stride == 1 or slide.input == 1)


def is_pointwise(stage: Sliding) -> bool:
    return is_plain(stage.vertical) and is_plain(stage.horizontal)


def is_dense(stage: Convolution) -> bool:
    """Whether it is a fully connected layer: rows of values times a matrix."""
    return is_pointwise(stage) and stage.groups == stage.vertical.input == stage.horizontal.input == 1


def can_be_padded(stage: Sliding) -> bool:
    """A large dilation may ask for far more padding than there is data."""
    down, across = stage.vertical, stage.horizontal
    padded = padded_size(down) * padded_size(across)
    is_small = padded * stage.input_channels <= _ALWAYS_SMALL
    fits = is_small or padded <= _MOST_GROWTH * down.input * across.input
    return fits and stage.source.size > 0 and min(down.before, across.before) >= 0


def transposed(stage: AnySliding, weight_axes: tuple[int, int]) -> AnySliding:
    """The same stage with its two slides exchanged, which is right if either is over a single pixel."""
    weights = stage.weights  # type: ignore[attr-defined]
    changes = {} if weights is None else {"weights": weights.swapaxes(*weight_axes)}
    return replace(stage, vertical=stage.horizontal, horizontal=stage.vertical, **changes)


def upright(stage: Convolution) -> Convolution:
    """With as many rows as possible, since rows are what is staged."""
    if is_pointwise(stage):
        pixels = stage.axes[0].extent
        return replace(stage, vertical=Slide(pixels, pixels), horizontal=SINGLE)
    return transposed(stage, (1, 2)) if stage.vertical.input == 1 and is_plain(stage.vertical) else stage


@dataclass(frozen=True)
class PaddedRows:
    """The padded rows of all images, one after another."""

    stage: Sliding

    @property
    def count(self) -> int:
        return self.stage.batch * padded_size(self.stage.vertical)

    def first_under(self, output_row: Expr) -> Expr:
        """The first row that a row of outputs reads."""
        down = self.stage.vertical
        image, y = unflatten(output_row, (self.stage.batch, down.output))
        return image * padded_size(down) + y * down.stride

    def in_source(self, code: CpuEmitter, row: Expr) -> tuple[Expr, str]:
        """The source's row, and the C condition that there is one, without which the first means nothing."""
        down = self.stage.vertical
        image, y = unflatten(row, (self.stage.batch, padded_size(down)))
        number = code.let(code.value(image * down.input + y - down.before), self.stage.batch * down.input)
        return number, code.value(within(y - down.before, down.input))


def fill(code: CpuEmitter, buffer: Buffer, start: Operand, count: int, value: float) -> None:
    if count == 0:
        return
    width = vector_width(count)
    with blocks(code, count, width) as offset:
        code.store(Store(buffer, start + offset + lanes(width), const(value, buffer.type)))


@dataclass(frozen=True)
class Band(PaddedRows):
    """Copies of neighbouring rows, in the type that a product takes."""

    dtype: np.dtype
    offset: int
    """What is added to each value on the way."""

    @property
    def pitch(self) -> int:
        return padded_size(self.stage.horizontal) * self.stage.input_channels

    @property
    def nbytes(self) -> int:
        return self.count * self.pitch * self.dtype.itemsize

    @property
    def is_needed(self) -> bool:
        return self._is_padded or self.stage.source.dtype != self.dtype

    @property
    def _is_padded(self) -> bool:
        return self.stage.vertical.padded or self.stage.horizontal.padded

    def index(self, pixel: Expr, tap_y: Operand, tap_x: Operand) -> Expr:
        """Of channel 0 under a tap of an output pixel, among all padded rows."""
        stage, across = self.stage, self.stage.horizontal
        row, x = unflatten(pixel, (stage.batch * stage.vertical.output, across.output))
        y = self.first_under(row) + tap_y * stage.vertical.dilation
        return y * self.pitch + (x * across.stride + tap_x * across.dilation) * stage.input_channels

    def copy(self, code: CpuEmitter, first: Expr, last: Expr, most_pixels: int) -> tuple[Buffer, Expr]:
        """A buffer with the rows under some output pixels, and the `index` of its start."""
        if not self.is_needed:
            return self.stage.source, const(0)
        down, width = self.stage.vertical, self.stage.horizontal.output
        top = code.let(code.value(self.first_under(first // width)), self.count)
        bottom = self.first_under(last // width) + down.span
        steps = ceil_div(most_pixels - 1, width)
        images_crossed = min(ceil_div(steps, down.output), self.stage.batch - 1)
        most_rows = steps * down.stride + down.span + images_crossed * (padded_size(down) - down.output)
        band = code.scratch(min(most_rows, self.count) * self.pitch + WIDEST_VECTOR, self.dtype)
        if self._is_padded:
            with counting(code, self.count, (top, bottom)) as row:
                self._copy_row(code, band, (row - top) * self.pitch, row)
        else:
            vectors = ((bottom - top) * self.pitch + (WIDEST_VECTOR - 1)) // WIDEST_VECTOR
            with counting(code, ceil_div(band.size, WIDEST_VECTOR), (0, vectors)) as vector:
                index = vector * WIDEST_VECTOR + lanes(WIDEST_VECTOR)
                code.store(Store(band, index, self._value(top * self.pitch + index)))
        return band, top * self.pitch

    def _copy_row(self, code: CpuEmitter, band: Buffer, start: Expr, row: Expr) -> None:
        across, channels = self.stage.horizontal, self.stage.input_channels
        before, length = across.before * channels, across.input * channels
        padding, width = self.stage.input_zero_point + self.offset, vector_width(length)
        source_row, is_inside = self.in_source(code, row)
        with code.block(f"if ({is_inside})"):
            fill(code, band, start, before, padding)
            with blocks(code, length, width) as first:
                index = first + lanes(width)
                code.store(Store(band, start + before + index, self._value(source_row * length + index)))
            fill(code, band, start + before + length, across.after * channels, padding)
        with code.block("else"):
            fill(code, band, start, self.pitch, padding)

    def _value(self, index: Expr) -> Expr:
        return load(self.stage.source, index) + self.offset
