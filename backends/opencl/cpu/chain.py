"""A window as a step, alone or with the convolutions on either side of it."""

from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.cpu.convolution import Convolver
from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.loops import WIDEST_VECTOR, block_start, ceil_div, share
from armnn_cli.backends.opencl.cpu.packing import left_type, storage_offset
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.staging import SINGLE, is_plain, transposed
from armnn_cli.backends.opencl.cpu.tiling import CACHED_BYTES
from armnn_cli.backends.opencl.cpu.window import Slider
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, cast, const, substituter, variable
from armnn_cli.backends.opencl.ir.indexing import unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Store, Window
from armnn_cli.network.geometry import Slide

_CHANNELS_PER_SLICE = 64
"""Slices narrower than this would share cache lines of bytes between workers."""
_SPANS_PER_BAND = 3
"""A band stages the rows that it shares with the next again, so it should be this much taller than they are."""


def window_step(stage: Window, processor: Processor) -> Step:
    if stage.horizontal.input == 1 and is_plain(stage.horizontal):
        stage = transposed(stage, (0, 1))
    rows, channels = stage.batch * stage.vertical.output, stage.axes[1].extent
    whole = Slider(stage, processor, channels)
    most_slices = max(channels // _CHANNELS_PER_SLICE, 1)
    tiles = processor.tile_count(rows * whole.row_cycles, rows * most_slices)
    bands = min(tiles, rows) if most_slices == 1 else _band_count(stage, tiles, 1)
    wanted = max(tiles // bands, ceil_div(whole.ring_bytes, CACHED_BYTES))
    width = min(ceil_div(channels, min(wanted, most_slices) * WIDEST_VECTOR) * WIDEST_VECTOR, channels)
    slices = ceil_div(channels, width)
    bands = min(max(bands, tiles // slices), rows)

    code = CpuEmitter(processor)
    band, part = unflatten(code.let("tile", bands * slices), (bands, slices))
    Slider(stage, processor, width).emit(code, share(band, bands, rows), block_start(part, width, channels))
    return Step(code, bands * slices, stage.layers, "sliding window")


def _band_count(stage: Window, tiles: int, fewest: int) -> int:
    down = stage.vertical
    shared_rows = max(down.span - down.stride, 1)
    tall_enough = stage.batch * down.input // (shared_rows * _SPANS_PER_BAND * 2)
    count = max(min(tiles, tall_enough), fewest)
    return count - count % fewest if fewest > 1 else 1 << (count.bit_length() - 1)


@dataclass(frozen=True)
class Chain:
    """Each stage's only store is the whole source of the next, which nothing else reads."""

    processor: Processor
    before: Convolution | None
    window: Window
    after: Convolution | None

    @property
    def _rows(self) -> int:
        return self.window.batch * self.window.vertical.output

    def _bands(self, cycles: float) -> int:
        tiles = self.processor.tile_count(cycles, self._rows)
        if self.before is None:
            return tiles
        down = self.window.vertical
        # Rows that two bands share are computed twice, which must stay a small part.
        affordable = self.window.batch * down.input // (14 * max(down.span - down.stride, 1))
        workers = self.processor.workers
        return min(tiles, max(affordable - affordable % workers, workers))

    def cycles(self) -> tuple[float, int]:
        """The time that the step takes, and its tiles."""
        window, processor = self.window, self.processor
        down = window.vertical
        per_row = Slider(window, processor, window.axes[1].extent).row_cycles
        per_band = 0.0
        if self.after:
            per_row += Convolver(self.after, processor, window.horizontal.output).cycles
        if self.before:
            source_row = Convolver(self.before, processor, window.horizontal.input).cycles
            per_row += source_row * min(down.stride, down.span)
            per_band = source_row * max(down.span - down.stride, 0) * 0.5
        bands = self._bands(per_row * self._rows)
        workers = min(bands, processor.workers)
        return ceil_div(self._rows, workers) * per_row + ceil_div(bands, workers) * per_band, bands

    def step(self) -> Step:
        code, window = CpuEmitter(self.processor), self.window
        bands = self.cycles()[1]
        rows = share(code.let("tile", bands), bands, self._rows)
        produce = (lambda *place: self._produce(code, *place)) if self.before else None
        consume = None
        if self.after:
            after, (pixel, channel), width = self.after, window.axes, window.horizontal.output
            line = code.scratch(width * channel.extent, left_type(after, self.processor))
            value = window.stores[0].value + storage_offset(after, line.dtype)
            window = replace(window, stores=(Store(line, pixel % width * channel.extent + channel, value),))
            consume = lambda row: self._consume(code, after, line, row)  # noqa: E731
        Slider(window, self.processor, window.axes[1].extent).emit(code, rows, const(0), produce, consume)
        layers = [layer for stage in (self.before, window, self.after) if stage for layer in stage.layers]
        return Step(code, bands, tuple(dict.fromkeys(layers)), "row by row in cache")

    def _produce(self, code: CpuEmitter, row: Expr, ring: Buffer, start: Expr) -> None:
        assert self.before is not None
        (pixel, channel), width = self.before.axes, self.window.horizontal.input
        index = start + (pixel - row * width) * channel.extent + channel
        into_ring = replace(
            self.before, stores=(Store(ring, index, cast(self.before.stores[0].value, ring.type)),)
        )
        Convolver(into_ring, self.processor, width).emit(code, row * width)

    def _consume(self, code: CpuEmitter, stage: Convolution, line: Buffer, row: Expr) -> None:
        (pixel, channel), width = stage.axes, self.window.horizontal.output
        x = variable("x", width)
        from_line = replace(
            stage.rewritten(substituter({pixel: row * width + x})),
            axes=(x, channel),
            source=line,
            vertical=Slide(width, width),
            horizontal=SINGLE,
            input_zero_point=stage.input_zero_point + storage_offset(stage, line.dtype),
        )
        Convolver(from_line, self.processor, width).emit(code, const(0))
