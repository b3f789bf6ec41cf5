"""Depthwise convolutions and pools, a row at a time, from a ring of padded rows."""

from collections.abc import Callable

from armnn_cli.backends.opencl.ir.expr import Expr, lanes, load
from armnn_cli.backends.opencl.ir.stages import Window
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.epilogue import Epilogue, operations
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    WIDEST_VECTOR,
    Span,
    blocks,
    ceil_div,
    counting,
    snug_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.ring import Producer, Ring
from armnn_cli.backends.opencl.targets.cpu.kernels.taps import Taps
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

Place = tuple[Expr, Expr, Expr]
"""A row of the ring, a word across it and a channel."""


class Slider:
    """Writes the code for a window's rows, over `channels` of its output channels."""

    def __init__(self, stage: Window, processor: Processor, channels: int) -> None:
        self._stage, self._lanes, self._channels = stage, processor.lanes, channels
        self._taps = taps = Taps(stage, processor, channels)
        self._width = taps.width
        self._registers = ceil_div(taps.width, processor.lanes)
        across = stage.horizontal
        sums = processor.instructions.window_sums(ceil_div(taps.in_line, taps.pack))
        most = min(across.output + taps.pack - 1, sums // self._registers)
        # A block must begin at a word, so with several pixels to a word the last one overruns the row.
        sizes = [n for n in range(1, most + 1) if n * across.stride % taps.pack == 0 or n == across.output]
        self._pixels = min(sizes, key=lambda n: ceil_div(across.output, n) * (n + 2))
        self._outputs = across.output + (-across.output % self._pixels if taps.pack > 1 else 0)
        reach = (self._outputs - 1) * across.stride + (taps.runs * taps.in_line - 1) * across.dilation + 1
        words = taps.words_before + ceil_div(max(across.input, reach - across.before), taps.pack)
        self._ring_size = stage.vertical.span * words * channels
        self.ring_bytes = self._ring_size * taps.word_type.itemsize

    @property
    def row_cycles(self) -> float:
        stage, taps = self._stage, self._taps
        vectors = stage.horizontal.output * ceil_div(self._channels, self._width) * self._registers
        products = stage.vertical.taps * taps.runs * len(taps.uses(taps.pack)) / taps.pack
        return vectors * (products * 0.6 + operations(stage) / 2 + 2)

    def emit(
        self,
        code: CpuEmitter,
        rows: Span,
        first_channel: Expr,
        produce: Producer | None = None,
        consume: Callable[[Expr], None] | None = None,
    ) -> None:
        """`produce` replaces reading the source, and `consume` follows each row."""
        stage, buffer = self._stage, code.scratch(self._ring_size, self._taps.word_type)
        # Planes need every vector of whoever writes them to lie within one.
        is_aligned = 2 * self._lanes >= WIDEST_VECTOR or self._taps.pack > 1 or produce is None
        plane = WIDEST_VECTOR if is_aligned and self._channels % WIDEST_VECTOR == 0 else self._channels
        ring = Ring(stage, self._taps, buffer, self._channels, plane)
        ring.pad_sides(code)
        present = code.mutable("0")
        with counting(code, stage.batch * stage.vertical.output, rows) as row:
            ring.advance(code, ring.first_under(row), present, first_channel, produce)
            self._row(code, ring, row, first_channel)
            if consume:
                consume(row)

    def _row(self, code: CpuEmitter, ring: Ring, row: Expr, first_channel: Expr) -> None:
        stage, width, across = self._stage, self._width, self._stage.horizontal
        columns, top = snug_width(self._channels, max(self._lanes, width)), ring.first_under(row)
        with blocks(code, self._channels, columns) as start:
            origin = (row * across.output, first_channel + start)
            shape, used = (self._outputs, columns), (across.output, columns)
            epilogue = Epilogue(code, stage, origin, shape, used, width)
            with blocks(code, columns, width) as column, blocks(code, self._outputs, self._pixels) as x:
                channel = start + column + lanes(width)
                corner = (top, x * across.stride // self._taps.pack, channel)
                epilogue.take(x, column, [[total] for total in self._sums(code, ring, corner, first_channel)])
            epilogue.finish(across.output)

    def _sums(self, code: CpuEmitter, ring: Ring, corner: Place, first_channel: Expr) -> list[Expr]:
        """For a vector of channels of neighbouring pixels, whose first input is at `corner` in the ring."""
        stage, taps, type, width = self._stage, self._taps, ring.buffer.type, self._width
        top, left, channel = corner
        start = code.value(taps.start(first_channel + channel), width)
        names = [code.mutable(start, type, width) for _ in range(self._pixels)]
        with counting(code, stage.vertical.taps) as tap_y, counting(code, taps.runs) as run:
            row = top + tap_y * stage.vertical.dilation
            first = left + run * (taps.in_line // taps.pack * stage.horizontal.dilation)
            for word, place, pixel in taps.uses(self._pixels):
                value = load(ring.buffer, ring.index(row, first + word, channel))
                taps.take(code, names[pixel], value, (tap_y, run, place), first_channel + channel)
        return [code.let(name, None, type, width) for name in names]
