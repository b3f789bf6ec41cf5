"""Depthwise convolutions and pools, a row at a time, from a ring of padded rows.

The convolution that feeds the ring, and the one that takes each finished row, may run in the same step. Their
wide activations then never leave the core's cache.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.epilogue import Epilogue, operations
from armnn_cli.backends.opencl.cpu.functions import multiply_add
from armnn_cli.backends.opencl.cpu.loops import blocks, ceil_div, counting, snug_width, vector_width
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.staging import PaddedRows, fill, padded_size
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, apply, cast, const, lanes, load
from armnn_cli.backends.opencl.ir.stages import Store, Window

_EXACT_IN_FLOAT = 2**24
_MOST_PIXELS = 8
_MOST_TAPS_IN_LINE = 9


class Slider:
    """Writes the code for a window's rows, over `channels` of its output channels."""

    def __init__(self, stage: Window, processor: Processor, channels: int) -> None:
        self.stage, self._processor, self.channels = stage, processor, channels
        self._rows = PaddedRows(stage)
        self._pitch = padded_size(stage.horizontal) * channels
        self._width = vector_width(channels, processor.lanes)
        outputs = stage.horizontal.output
        self._pixels = min(
            range(1, min(outputs, _MOST_PIXELS) + 1), key=lambda n: ceil_div(outputs, n) * (n + 2)
        )

    @property
    def ring_bytes(self) -> int:
        return 4 * self._pitch * self.stage.vertical.span

    @property
    def row_cycles(self) -> float:
        stage = self.stage
        vectors = stage.horizontal.output * ceil_div(self.channels, self._width)
        return vectors * (stage.vertical.taps * stage.horizontal.taps * 0.6 + operations(stage) / 2 + 2)

    @cached_property
    def _weights(self) -> np.ndarray:
        """[taps down, taps across, channels], less their zero point."""
        stage = self.stage
        if stage.weights is None:
            return np.ones((stage.vertical.taps, stage.horizontal.taps, 1), np.int32)
        return (
            stage.weights
            if stage.accumulator.type == "float"
            else stage.weights.astype(np.int32) - stage.weight_zero_point
        )

    @cached_property
    def _biases(self) -> np.ndarray:
        """They also make up for the source's zero point, which the ring leaves in."""
        stage = self.stage
        if stage.accumulator.type == "float":
            return stage.bias
        return stage.bias - self._weights.sum(axis=(0, 1), dtype=np.int64) * stage.input_zero_point

    @cached_property
    def _dtype(self) -> np.dtype:
        """Integers too are summed as floats where that is exact: it takes half the instructions."""
        stage = self.stage
        if stage.accumulator.type == "float" or stage.combine == "max":
            return np.dtype(np.float32)
        largest = 2 ** (8 * stage.source.dtype.itemsize)
        reach = np.abs(self._weights).sum(axis=(0, 1), dtype=np.int64) * largest + np.abs(self._biases)
        return np.dtype(np.float32 if reach.max() <= _EXACT_IN_FLOAT else np.int32)

    def emit(
        self,
        code: CpuEmitter,
        rows: tuple[Operand, Operand],
        first_channel: Expr,
        produce: Callable[[Expr, Buffer, Expr], None] | None = None,
        consume: Callable[[Expr], None] | None = None,
    ) -> None:
        """`produce(source row, ring, index)` replaces reading the source; `consume(row)` follows a row."""
        stage, span = self.stage, self.stage.vertical.span
        ring = code.scratch(span * self._pitch, self._dtype)
        with counting(code, span) as slot:
            self._pad_sides(code, ring, slot * self._pitch)
        staged = code.mutable("0")
        with counting(code, stage.batch * stage.vertical.output, rows) as row:
            top = self._rows.first_under(row)
            fresh = apply("max", top, code.let(staged))
            with counting(code, self._rows.count, (fresh, top + span)) as padded_row:
                source_row, is_inside = self._rows.in_source(code, padded_row)
                start = padded_row % span * self._pitch + stage.horizontal.before * self.channels
                with code.block(f"if ({is_inside})"):
                    if produce:
                        produce(source_row, ring, start)
                    else:
                        self._read_row(code, source_row, first_channel, ring, start)
                with code.block("else"):
                    fill(code, ring, start, stage.horizontal.input * self.channels, self._padding)
            code.line(f"{staged} = {code.value(top + span)};")
            self._row(code, ring, row, first_channel)
            if consume:
                consume(row)

    @property
    def _padding(self) -> float:
        if self.stage.combine == "add":
            return self.stage.input_zero_point
        return -math.inf if self.stage.accumulator.type == "float" else -(2**31)

    def _pad_sides(self, code: CpuEmitter, ring: Buffer, start: Expr) -> None:
        across = self.stage.horizontal
        after = across.after * self.channels
        fill(code, ring, start, across.before * self.channels, self._padding)
        fill(code, ring, start + self._pitch - after, after, self._padding)

    def _read_row(self, code: CpuEmitter, row: Expr, first_channel: Expr, ring: Buffer, start: Expr) -> None:
        stage = self.stage
        pixels, channels, all_channels = stage.horizontal.input, self.channels, stage.axes[1].extent
        multiplier = all_channels // stage.input_channels
        if channels == stage.input_channels and multiplier == 1:
            pixels, channels, all_channels = 1, pixels * channels, pixels * channels
        width = vector_width(channels)
        with counting(code, pixels) as x, blocks(code, channels, width) as channel:
            channel += lanes(width)
            value = load(
                stage.source, ((row * pixels + x) * all_channels + first_channel + channel) // multiplier
            )
            code.store(Store(ring, start + x * channels + channel, cast(value, ring.type)))

    def _row(self, code: CpuEmitter, ring: Buffer, row: Expr, first_channel: Expr) -> None:
        stage, width = self.stage, self._width
        columns = max(snug_width(self.channels, width), width) if stage.accumulator.type == "int" else width
        top = self._rows.first_under(row)
        slots = [
            (top + tap * stage.vertical.dilation) % stage.vertical.span for tap in range(stage.vertical.taps)
        ]
        code.hoist(slots)
        with (
            blocks(code, stage.horizontal.output, self._pixels) as x,
            blocks(code, self.channels, columns) as channel,
        ):
            origin = (row * stage.horizontal.output + x, first_channel + channel)
            epilogue = Epilogue(code, stage, origin, (self._pixels, columns), columns)
            with counting(code, columns // width) as vector:
                own = channel + vector * width + lanes(width)
                sums = self._sums(
                    code, ring, top, x * stage.horizontal.stride * self.channels + own, first_channel + own
                )
                for pixel, total in enumerate(sums):
                    epilogue.take(pixel, vector * width, cast(total, stage.accumulator.type))
            epilogue.finish()

    def _sums(self, code: CpuEmitter, ring: Buffer, top: Expr, corner: Expr, channel: Expr) -> list[Expr]:
        """For a vector of channels of neighbouring pixels. `corner` is the first input's index in its row."""
        stage, down = self.stage, self.stage.vertical
        start = (
            const(self._padding, ring.type) if stage.combine == "max" else load(self._bias_buffer, channel)
        )
        names = [
            code.mutable(code.value(start, self._width), ring.type, self._width) for _ in range(self._pixels)
        ]
        in_line = down.taps * stage.horizontal.taps <= _MOST_TAPS_IN_LINE
        with counting(code, 1 if in_line else down.taps) as looped:
            for tap_y in [looped + tap for tap in range(down.taps if in_line else 1)]:
                index = (top + tap_y * down.dilation) % down.span * self._pitch + corner
                self._add_row(code, names, ring, index, tap_y, channel)
        return [code.let(name, None, ring.type, self._width) for name in names]

    def _add_row(
        self, code: CpuEmitter, names: list[str], ring: Buffer, index: Expr, tap_y: Expr, channel: Expr
    ) -> None:
        across = self.stage.horizontal
        in_line = across.taps <= _MOST_TAPS_IN_LINE
        with counting(code, 1 if in_line else across.taps) as looped:
            # In the order of the inputs, so that each is loaded once and soon done with.
            uses = sorted(
                (pixel * across.stride + tap * across.dilation, tap, pixel)
                for tap in range(across.taps if in_line else 1)
                for pixel in range(self._pixels)
            )
            for x, tap, pixel in uses:
                value = load(ring, index + (x + looped * across.dilation) * self.channels)
                total = code.let(names[pixel], None, ring.type, self._width)
                total = self._combined(total, value, tap_y * across.taps + looped + tap, channel)
                code.line(f"{names[pixel]} = {code.value(total)};")

    def _combined(self, total: Expr, value: Expr, tap: Expr, channel: Expr) -> Expr:
        if self.stage.weights is None:
            return apply(self.stage.combine, total, value)
        return multiply_add(
            value, load(self._weight_buffer, tap * self.stage.axes[1].extent + channel), total
        )

    @cached_property
    def _weight_buffer(self) -> Buffer:
        return Buffer.constant(self._weights.astype(self._dtype))

    @cached_property
    def _bias_buffer(self) -> Buffer:
        return Buffer.constant(np.broadcast_to(self._biases, self.stage.shape[1]).astype(self._dtype))
