"""A window as a step, alone or with the convolutions on either side of it.

In a chain each row goes through all of the stages, so the wide tensors between them never leave the cache.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, const, substituter, variable
from armnn_cli.backends.opencl.ir.indexing import unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Sliding, Store, Window
from armnn_cli.backends.opencl.targets.cpu.kernels.convolution import Convolver
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import WIDEST_VECTOR, block_start, ceil_div, share
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import left_type, storage_offset
from armnn_cli.backends.opencl.targets.cpu.kernels.ring import Placer
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import SINGLE, is_plain, transposed
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import CACHED_BYTES
from armnn_cli.backends.opencl.targets.cpu.kernels.window import Slider
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.network.geometry import Slide

_CHANNELS_PER_SLICE = 64
"""Slices narrower than this would share cache lines of bytes between workers."""
_MOST_CHAINED_BYTES = 320 << 10
_SPANS_PER_BAND = 14
"""A band stages the rows that it shares with the next again, so it should be this many times as tall."""


def window_step(stage: Window, processor: Processor) -> Step:
    if stage.horizontal.input == 1 and is_plain(stage.horizontal):
        stage = transposed(stage, (0, 1))
    rows, channels = stage.batch * stage.vertical.output, stage.axes[1].extent
    whole = Slider(stage, processor, channels)
    most_slices = max(channels // _CHANNELS_PER_SLICE, 1)
    tiles = processor.tile_count(rows * whole.row_cycles, rows * most_slices)
    bands = _band_count(stage, tiles, processor.workers)
    wanted = max(tiles // bands, ceil_div(whole.ring_bytes, CACHED_BYTES))
    width = min(ceil_div(channels, min(wanted, most_slices) * WIDEST_VECTOR) * WIDEST_VECTOR, channels)
    slices = ceil_div(channels, width)
    bands = min(max(bands, tiles // slices), rows)

    code = CpuEmitter(processor)
    band, part = unflatten(code.let("tile", bands * slices), (bands, slices))
    Slider(stage, processor, width).emit(code, share(band, bands, rows), block_start(part, width, channels))
    return Step(code, bands * slices, stage.layers, "sliding window")


def _band_count(stage: Window, tiles: int, workers: int) -> int:
    """At least one for each worker, who then reads the rows that it wrote; more only while they stay tall."""
    down = stage.vertical
    tall_enough = stage.batch * down.input // (max(down.span - down.stride, 1) * _SPANS_PER_BAND)
    return min(max(tall_enough - tall_enough % workers, workers), tiles, stage.batch * down.output)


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

    @cached_property
    def _bands(self) -> int:
        tiles = self.processor.tile_count(self._row_cycles[0] * self._rows, self._rows)
        return _band_count(self.window, tiles, self.processor.workers)

    @property
    def stages(self) -> list[Sliding]:
        return [stage for stage in (self.before, self.window, self.after) if stage]

    @cached_property
    def _row_cycles(self) -> tuple[float, float]:
        """For a row of the window's outputs, and for the rows that a band has in common with another."""
        window, processor, down = self.window, self.processor, self.window.vertical
        per_row, shared = Slider(window, processor, window.shape[1]).row_cycles, 0.0
        if self.after:
            per_row += Convolver(self.after, processor, window.horizontal.output).cycles
        if self.before:
            source_row = Convolver(self.before, processor, window.horizontal.input).cycles
            per_row += source_row * min(down.stride, down.span)
            shared = source_row * max(down.span - down.stride, 0)
        return per_row, shared

    def saving(self, step_cycles: float) -> float:
        """How many cycles shorter this is than a step for each stage."""
        processor, window = self.processor, self.window
        if len(self.stages) == 1:
            return 0
        slider = Slider(window, processor, window.shape[1])
        kernels = [
            Convolver(stage, processor, stage.shape[0]) for stage in (self.before, self.after) if stage
        ]
        if slider.ring_bytes + sum(kernel.weights.nbytes for kernel in kernels) > _MOST_CHAINED_BYTES:
            return -math.inf
        apart = slider.row_cycles * self._rows + sum(kernel.cycles for kernel in kernels)
        apart += sum(self._handover_cycles(stage.source) for stage in self.stages[1:])
        per_row, shared = self._row_cycles
        workers = min(self._bands, processor.workers)
        together = ceil_div(self._rows, workers) * per_row + (self._bands - 1) * shared / workers
        return apart / processor.tile_count(apart, processor.workers) + len(kernels) * step_cycles - together

    def _handover_cycles(self, buffer: Buffer) -> float:
        """Writing a tensor and staging it again, by whether it stays in the workers' own caches."""
        is_cached = buffer.nbytes <= CACHED_BYTES * self.processor.workers
        return buffer.size / self.processor.lanes * (2 if is_cached else 4)

    def step(self) -> Step:
        code, window, bands = CpuEmitter(self.processor), self.window, self._bands
        produce = partial(self._produce, code, self.before) if self.before else None
        consume = None
        if self.after:
            (pixel, channel), width = window.axes, window.horizontal.output
            line = code.scratch(width * channel.extent, left_type(self.after, self.processor))
            value = window.stores[0].value + storage_offset(self.after, line.dtype)
            window = replace(window, stores=(Store(line, pixel % width * channel.extent + channel, value),))
            consume = partial(self._consume, code, self.after, line)
        rows = share(code.let("tile", bands), bands, self._rows)
        Slider(window, self.processor, window.shape[1]).emit(code, rows, const(0), produce, consume)
        layers = [layer for stage in self.stages for layer in stage.layers]
        return Step(code, bands, tuple(dict.fromkeys(layers)), "row by row in cache")

    def _produce(self, code: CpuEmitter, stage: Convolution, row: Expr, place: Placer) -> None:
        (pixel, channel), width = stage.axes, self.window.horizontal.input
        into_ring = replace(stage, stores=(place(pixel - row * width, channel, stage.stores[0].value),))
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
