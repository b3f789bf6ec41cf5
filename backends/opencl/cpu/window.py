"""Depthwise convolutions and pools, a row at a time, from a ring of padded rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.epilogue import Epilogue, operations
from armnn_cli.backends.opencl.cpu.functions import multiply_add
from armnn_cli.backends.opencl.cpu.loops import Span, blocks, ceil_div, counting, snug_width, vector_width
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.product import FLOAT, LANE_BYTES
from armnn_cli.backends.opencl.cpu.ring import Producer, Ring, plane_size
from armnn_cli.backends.opencl.cpu.staging import padded_size
from armnn_cli.backends.opencl.ir.expr import INT_MIN, Buffer, Expr, apply, cast, const, lanes, load
from armnn_cli.backends.opencl.ir.stages import Window

Place = tuple[Expr, Expr, Expr]
"""A row, a position across it and a channel."""

_EXACT_IN_FLOAT = 2**24
_MOST_PIXELS = 8
_MOST_TAPS_IN_LINE = 9


class Slider:
    """Writes the code for a window's rows, over `channels` of its output channels."""

    def __init__(self, stage: Window, processor: Processor, channels: int) -> None:
        self._stage, self._lanes, self._channels = stage, processor.lanes, channels
        self._width = vector_width(channels, processor.lanes)
        outputs = stage.horizontal.output
        self._pixels = min(
            range(1, min(outputs, _MOST_PIXELS) + 1), key=lambda n: ceil_div(outputs, n) * (n + 2)
        )
        self._ring_size = stage.vertical.span * padded_size(stage.horizontal) * channels
        self.ring_bytes = self._ring_size * LANE_BYTES

    @property
    def row_cycles(self) -> float:
        stage = self._stage
        vectors = stage.horizontal.output * ceil_div(self._channels, self._width)
        return vectors * (stage.vertical.taps * stage.horizontal.taps * 0.6 + operations(stage) / 2 + 2)

    def emit(
        self,
        code: CpuEmitter,
        rows: Span,
        first_channel: Expr,
        produce: Producer | None = None,
        consume: Callable[[Expr], None] | None = None,
    ) -> None:
        """`produce` replaces reading the source, and `consume` follows each row."""
        stage, terms = self._stage, self._terms
        plane = plane_size(self._channels, self._lanes)
        ring = Ring(stage, code.scratch(self._ring_size, terms.dtype), self._channels, plane, terms.padding)
        ring.pad_sides(code)
        present = code.mutable("0")
        with counting(code, stage.batch * stage.vertical.output, rows) as row:
            ring.advance(code, ring.first_under(row), present, produce or ring.reader(code, first_channel))
            self._row(code, ring, row, first_channel)
            if consume:
                consume(row)

    @cached_property
    def _terms(self) -> "_Terms":
        return _Terms.of(self._stage)

    def _row(self, code: CpuEmitter, ring: Ring, row: Expr, first_channel: Expr) -> None:
        stage, width, across = self._stage, self._width, self._stage.horizontal
        columns, top = snug_width(self._channels, self._lanes), ring.first_under(row)
        with blocks(code, self._channels, columns) as start:
            origin = (row * across.output, first_channel + start)
            epilogue = Epilogue(code, stage, origin, (across.output, columns), columns)
            with blocks(code, columns, width) as column, blocks(code, across.output, self._pixels) as x:
                channel = start + column + lanes(width)
                sums = self._sums(code, ring, (top, x * across.stride, channel), first_channel + channel)
                epilogue.take(
                    x, column, [[self._terms.finished(total, first_channel + channel)] for total in sums]
                )
            epilogue.finish(across.output)

    def _sums(self, code: CpuEmitter, ring: Ring, corner: Place, channel: Expr) -> list[Expr]:
        """For a vector of channels of neighbouring pixels, whose first input is at `corner` in the ring."""
        down, type, width = self._stage.vertical, ring.buffer.type, self._width
        names = [
            code.mutable(code.value(self._terms.start(channel), width), type, width)
            for _ in range(self._pixels)
        ]
        with counting(code, down.taps) as tap_y:
            self._add_row(code, names, ring, corner, tap_y, channel)
        return [code.let(name, None, type, width) for name in names]

    def _add_row(
        self, code: CpuEmitter, names: list[str], ring: Ring, corner: Place, tap_y: Expr, channel: Expr
    ) -> None:
        across, (top, left, own_channel) = self._stage.horizontal, corner
        row = top + tap_y * self._stage.vertical.dilation
        in_line = across.taps if across.taps <= _MOST_TAPS_IN_LINE else 1
        # In the order of the inputs, so that each is loaded once and soon done with.
        uses = sorted(
            (pixel * across.stride + tap * across.dilation, tap, pixel)
            for tap in range(in_line)
            for pixel in range(self._pixels)
        )
        with counting(code, across.taps // in_line) as looped:
            for x, tap, pixel in uses:
                value = load(ring.buffer, ring.index(row, left + looped * across.dilation + x, own_channel))
                total = code.let(names[pixel], None, value.type, self._width)
                total = self._terms.combined(total, value, tap_y * across.taps + looped + tap, channel)
                code.line(f"{names[pixel]} = {code.value(total)};")


@dataclass(frozen=True)
class _Terms:
    """A window's arithmetic. Integers too are summed as floats where that is exact: it is twice as fast."""

    stage: Window
    dtype: np.dtype
    padding: float
    weights: Buffer | None = None
    biases: Buffer | None = None
    """What sums start from; or, in another type, what is added to them at the end."""

    @classmethod
    def of(cls, stage: Window) -> "_Terms":
        is_float = stage.accumulator.type == "float"
        if stage.combine == "max":
            return cls(stage, FLOAT, -math.inf if is_float else INT_MIN)
        weights = (
            np.ones((stage.vertical.taps, stage.horizontal.taps, 1), np.int8)
            if stage.weights is None
            else stage.weights
        )
        biases, dtype = stage.bias, FLOAT
        if not is_float:
            weights = weights.astype(np.int32) - stage.weight_zero_point
            biases = (biases - weights.sum(axis=(0, 1)) * stage.input_zero_point).astype(np.int32)
            reach = np.abs(weights).sum(axis=(0, 1)) * 2 ** (8 * stage.source.dtype.itemsize)
            dtype = FLOAT if reach.max() <= _EXACT_IN_FLOAT else biases.dtype
            if (reach + np.abs(biases, dtype=np.int64)).max() <= _EXACT_IN_FLOAT:
                biases = biases.astype(FLOAT)
        factors = None if stage.weights is None else Buffer.constant(weights.astype(dtype))
        return cls(stage, dtype, stage.input_zero_point, factors, Buffer.constant(biases))

    def start(self, channel: Expr) -> Expr:
        if self.biases is None:
            return const(float(self.padding))
        return load(self.biases, channel) if self.biases.dtype == self.dtype else const(0.0)

    def combined(self, total: Expr, value: Expr, tap: Expr, channel: Expr) -> Expr:
        if self.weights is None:
            return apply(self.stage.combine, total, value)
        return multiply_add(value, load(self.weights, tap * self.stage.shape[1] + channel), total)

    def finished(self, total: Expr, channel: Expr) -> Expr:
        total = cast(total, self.stage.accumulator.type)
        if self.biases is None or self.biases.dtype == self.dtype:
            return total
        return total + load(self.biases, channel)
