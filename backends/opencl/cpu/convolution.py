"""Convolutions and fully connected layers, as products of staged activations and packed weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.epilogue import store_block
from armnn_cli.backends.opencl.cpu.loops import (
    block_start,
    ceil_div,
    counting,
)
from armnn_cli.backends.opencl.cpu.packing import PackedWeights, left_type, storage_offset
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.product import Operand, Product
from armnn_cli.backends.opencl.cpu.staging import (
    SINGLE,
    Band,
    is_plain,
    is_pointwise,
    transposed,
)
from armnn_cli.backends.opencl.cpu.tiling import Cut, Sizes, Tile, best_cut
from armnn_cli.backends.opencl.ir.expr import Expr, const
from armnn_cli.backends.opencl.ir.stages import Convolution
from armnn_cli.network.geometry import Slide

_RESIDENT_WEIGHT_BYTES = 64 << 10
"""Weights up to this size are read again for each block of pixels; larger ones a panel at a time."""


def convolution_step(stage: Convolution, processor: Processor) -> Step:
    kernel, code = Convolver(stage, processor, stage.shape[0]), CpuEmitter(processor)
    kernel.emit(code, const(0), kernel.cut.tile(code))
    return Step(code, kernel.cut.tiles, stage.layers, "matrix product")


def _upright(stage: Convolution) -> Convolution:
    """With as many rows as possible, since rows are what is staged."""
    if is_pointwise(stage):
        pixels = stage.axes[0].extent
        return replace(stage, vertical=Slide(pixels, pixels), horizontal=SINGLE)
    return transposed(stage, (1, 2)) if stage.vertical.input == 1 and is_plain(stage.vertical) else stage


class Convolver:
    """Writes the code for a run of `pixels` outputs, in blocks of pixels by panels of channels."""

    def __init__(self, stage: Convolution, processor: Processor, pixels: int) -> None:
        self._stage = stage = _upright(stage)
        self._processor, self._pixels = processor, pixels
        dtype = left_type(stage, processor)
        self._band = Band(stage, dtype, storage_offset(stage, dtype))
        self._shape = (pixels, stage.shape[1] // stage.groups, stage.depth)
        is_one_line = stage.horizontal.output % pixels == 0 or stage.vertical.output == stage.shape[0]
        self._product = Product.fitting(processor, dtype, self._shape, is_one_line)
        self.weights = PackedWeights(stage, self._product)
        self._grid = (ceil_div(pixels, self._product.rows), self.weights.panels)
        self.cycles = self._product.cycles(*self._shape) * stage.groups

    @cached_property
    def cut(self) -> Cut:
        """For when this is a step of its own."""
        stage, band = self._stage, self._band
        sizes = Sizes(stage.source.nbytes, band.nbytes // stage.groups, self.weights.nbytes)
        return best_cut(self._processor, self.cycles, self._grid, sizes)

    def emit(self, code: CpuEmitter, origin: Expr, tile: Tile | None = None) -> None:
        """The pixels start at `origin`. Without a tile it does all of them, for all channels."""
        tile, rows, weights = tile or Tile.whole(self._grid), self._product.rows, self.weights
        first, last = tile.ends(rows, self._pixels)
        source, top = self._band.copy(code, origin + first, origin + last, tile.most_blocks * rows)
        streams_weights = weights.nbytes > _RESIDENT_WEIGHT_BYTES
        with self._nest(code, tile, panels_first=streams_weights) as (block, panel):
            pixel = origin + block_start(block, rows, self._pixels)
            tap_y, tap_x, word = weights.loops
            channel = weights.group_of(panel) * self._stage.weights.shape[3] + word * self._product.pack
            indices = [self._band.index(pixel + row, tap_y, tap_x) - top + channel for row in range(rows)]
            left, right = Operand(source, indices), weights.operand(panel)
            upcoming = (
                weights.upcoming(panel, block - tile.blocks[0], tile.most_blocks) if streams_weights else None
            )
            biases = weights.biases(panel, self._stage.input_zero_point + self._band.offset)
            sums = self._product.emit(code, biases, left, right, weights.loops, upcoming)
            used = min(self._product.columns, self._shape[1])
            store_block(code, self._stage, (pixel, weights.first_channel(panel)), sums, used)

    @contextmanager
    def _nest(self, code: CpuEmitter, tile: Tile, panels_first: bool) -> Iterator[tuple[Expr, Expr]]:
        by_block, by_panel = (
            counting(code, self._grid[0], tile.blocks),
            counting(code, self._grid[1], tile.panels),
        )
        if panels_first:
            with by_panel as panel, by_block as block:
                yield block, panel
        else:
            with by_block as block, by_panel as panel:
                yield block, panel
