"""Convolutions and fully connected layers, as products of staged activations and packed weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.epilogue import store_block
from armnn_cli.backends.opencl.cpu.loops import (
    WIDEST_VECTOR,
    Span,
    block_start,
    blocks,
    ceil_div,
    counting,
    share,
    vector_width,
)
from armnn_cli.backends.opencl.cpu.packing import Batched, PackedWeights, left_type, storage_offset
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.product import Operand, Product
from armnn_cli.backends.opencl.cpu.staging import (
    SINGLE,
    PaddedRows,
    fill,
    is_plain,
    is_pointwise,
    padded_size,
    transposed,
)
from armnn_cli.backends.opencl.cpu.tiling import cut
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply, const, lanes, load
from armnn_cli.backends.opencl.ir.indexing import unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Store
from armnn_cli.network.geometry import Slide

_RESIDENT_WEIGHT_BYTES = 64 << 10
"""Weights up to this size are read again for each block of pixels; larger ones a panel at a time."""


def convolution_step(stage: Convolution, processor: Processor) -> Step:
    kernel = Convolver(stage, processor, stage.axes[0].extent)
    row_parts, column_parts = kernel.parts
    code = CpuEmitter(processor)
    row_part, column_part = unflatten(code.let("tile", row_parts * column_parts), kernel.parts)
    kernel.emit(
        code,
        const(0),
        share(row_part, row_parts, kernel.block_count),
        share(column_part, column_parts, kernel.weights.panels),
    )
    return Step(code, row_parts * column_parts, stage.layers, "matrix product")


def _upright(stage: Convolution) -> Convolution:
    """With as many rows as possible, since rows are what is staged."""
    if is_pointwise(stage):
        pixels = stage.axes[0].extent
        return replace(stage, vertical=Slide(pixels, pixels), horizontal=SINGLE)
    return transposed(stage, (1, 2)) if stage.vertical.input == 1 and is_plain(stage.vertical) else stage


class Convolver:
    """Writes the code for a run of `pixels` outputs, in blocks of pixels by panels of channels."""

    def __init__(self, stage: Convolution, processor: Processor, pixels: int) -> None:
        self.stage = stage = _upright(stage)
        self._processor, self._pixels = processor, pixels
        dtype = left_type(stage, processor)
        self._shape = (pixels, stage.axes[1].extent // stage.groups, stage.depth)
        in_one_line = stage.horizontal.output % pixels == 0 or (stage.horizontal.output, stage.batch) == (
            1,
            1,
        )
        self.product = Product.fitting(processor, dtype, self._shape, in_one_line)
        self.weights = PackedWeights(stage, self.product)
        self.block_count = ceil_div(pixels, self.product.rows)
        self._rows = PaddedRows(stage)
        self._pitch = padded_size(stage.horizontal) * stage.input_channels
        self._is_padded = stage.vertical.padded or stage.horizontal.padded
        self._is_staged = self._is_padded or stage.source.dtype != dtype

    @property
    def cycles(self) -> float:
        return self.product.cycles(*self._shape) * self.stage.groups

    @cached_property
    def parts(self) -> tuple[int, int]:
        """Into how many parts to cut the pixels and the channels, when this is a step of its own."""
        left_bytes = self._rows.count * self._pitch * self.product.dtype.itemsize
        sizes = (left_bytes // self.stage.groups, self.weights.nbytes)
        return cut(self._processor, self.cycles, (self.block_count, self.weights.panels), sizes)

    def emit(
        self, code: CpuEmitter, origin: Expr, own_blocks: Span | None = None, panels: Span | None = None
    ) -> None:
        """The pixels start at `origin`. By default it does all of them, for all channels."""
        start, stop = map(const, own_blocks or (0, self.block_count))
        most_blocks = ceil_div(self.block_count, self.parts[0]) if own_blocks else self.block_count
        source, top = self.stage.source, const(0)
        if self._is_staged:
            first = origin + block_start(start, self.product.rows, self._pixels)
            last = origin + apply("min", stop * self.product.rows, self._pixels) - 1
            source, top = self._stage(code, first, last, most_blocks * self.product.rows)
        with self._nest(code, (start, stop), panels) as (block, panel):
            pixel = origin + block_start(block, self.product.rows, self._pixels)
            left = Operand(
                source, [self._index(pixel + row, panel) - top for row in range(self.product.rows)]
            )
            self._block(code, left, pixel, panel, (block - start, max(most_blocks - 1, 1)))

    @property
    def _streams_weights(self) -> bool:
        return self.weights.nbytes > _RESIDENT_WEIGHT_BYTES

    @contextmanager
    def _nest(self, code: CpuEmitter, own_blocks: Span, panels: Span | None) -> Iterator[tuple[Expr, Expr]]:
        by_block = counting(code, self.block_count, own_blocks)
        by_panel = counting(code, self.weights.panels, panels)
        if self._streams_weights:
            with by_panel as panel, by_block as block:
                yield block, panel
        else:
            with by_block as block, by_panel as panel:
                yield block, panel

    def _index(self, pixel: Expr, panel: Expr) -> Expr:
        """Where a pixel's operand is among the padded rows, at each turn of the loops over depth."""
        stage, across = self.stage, self.stage.horizontal
        row, x = unflatten(pixel, (stage.batch * stage.vertical.output, across.output))
        tap_y, tap_x, word = self.weights.loops
        if isinstance(stage, Batched):
            return (
                self.weights.group_of(panel) * self._pixels + pixel
            ) * stage.depth + word * self.product.pack
        y = self._rows.first_under(row) + tap_y * stage.vertical.dilation
        x = x * across.stride + tap_x * across.dilation
        channel = self.weights.group_of(panel) * stage.weights.shape[3] + word * self.product.pack
        return y * self._pitch + x * stage.input_channels + channel

    def _block(
        self, code: CpuEmitter, left: Operand, pixel: Expr, panel: Expr, progress: tuple[Expr, int]
    ) -> None:
        product, weights = self.product, self.weights
        upcoming = weights.upcoming(panel, *progress) if self._streams_weights else None
        sums = product.emit(
            code, weights.biases(panel), left, weights.operand(panel), weights.loops, upcoming
        )
        origin = (pixel, weights.first_channel(panel))
        store_block(code, self.stage, origin, sums, min(product.columns, self._shape[1]))

    def _stage(self, code: CpuEmitter, first: Expr, last: Expr, most_pixels: int) -> tuple[Buffer, Expr]:
        """Copy the rows under some pixels. Gives the copy, and its start's index among all padded rows."""
        down, width = self.stage.vertical, self.stage.horizontal.output
        top = code.let(code.value(self._rows.first_under(first // width)), self._rows.count)
        bottom = self._rows.first_under(last // width) + down.span
        steps = ceil_div(most_pixels - 1, width)
        images_crossed = min(ceil_div(steps, down.output), self.stage.batch - 1)
        most_rows = steps * down.stride + down.span + images_crossed * (padded_size(down) - down.output)
        band = code.scratch(
            min(most_rows, self._rows.count) * self._pitch + WIDEST_VECTOR, self.product.dtype
        )
        if self._is_padded:
            with counting(code, self._rows.count, (top, bottom)) as row:
                self._stage_row(code, band, (row - top) * self._pitch, row)
        else:
            vectors = ((bottom - top) * self._pitch + (WIDEST_VECTOR - 1)) // WIDEST_VECTOR
            with counting(code, ceil_div(band.size, WIDEST_VECTOR), (0, vectors)) as vector:
                offset = vector * WIDEST_VECTOR + lanes(WIDEST_VECTOR)
                code.store(Store(band, offset, self._converted(top * self._pitch + offset)))
        return band, top * self._pitch

    def _stage_row(self, code: CpuEmitter, band: Buffer, start: Expr, row: Expr) -> None:
        stage, across = self.stage, self.stage.horizontal
        before, length, after = (
            size * stage.input_channels for size in (across.before, across.input, across.after)
        )
        padding = stage.input_zero_point + storage_offset(stage, band.dtype)
        source_row, is_inside = self._rows.in_source(code, row)
        with code.block(f"if ({is_inside})"):
            fill(code, band, start, before, padding)
            width = vector_width(length)
            with blocks(code, length, width) as offset:
                offset += lanes(width)
                code.store(
                    Store(band, start + before + offset, self._converted(source_row * length + offset))
                )
            fill(code, band, start + before + length, after, padding)
        with code.block("else"):
            fill(code, band, start, self._pitch, padding)

    def _converted(self, index: Expr) -> Expr:
        return load(self.stage.source, index) + storage_offset(self.stage, self.product.dtype)
