"""Convolutions and fully connected layers, as products of staged activations and packed weights."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.codegen.reuse import StepReuse
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, const
from armnn_cli.backends.opencl.ir.stages import Convolution
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.epilogue import Epilogue, blocks_per_epilogue, is_short
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    block_start,
    ceil_div,
    counting,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import PackedWeights, left_type, storage_offset
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.row_sums import RowSums
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import Band, is_dense, upright
from armnn_cli.backends.opencl.targets.cpu.kernels.subroutines import subroutine
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import Cut, Sizes, TileBounds, best_cut, row_bytes
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_RESIDENT_WEIGHT_BYTES = 64 << 10
"""Weights up to this size are read again for every few pixels; larger ones once for a tile."""
_FEWEST_SHARED_BYTES = 32 << 10
"""A smaller matrix is packed to suit its rows, though each shape of input then has a copy."""
_PIXELS_PER_EPILOGUE = 32
_DEPTH_WORTH_A_CALL = 512
_FEWEST_PRODUCTS_TO_PREFETCH = 32


def convolution_step(stage: Convolution, processor: Processor, from_memory: bool, reuse: StepReuse) -> Step:
    kernel = Convolver(stage, processor, stage.shape[0], from_memory)

    def generate() -> Step:
        code = CpuEmitter(processor)
        kernel.emit(code, const(0), kernel.cut.tile(code))
        return Step(code, kernel.cut.tiles, stage.layers, "matrix product")

    return reuse.step(
        stage, generate, [kernel.weights.buffer, kernel.bias_table], kernel.weights.micro_kernel
    )


class Convolver:
    """Writes the code for a run of `pixels` outputs, in blocks of pixels by panels of channels."""

    def __init__(
        self, stage: Convolution, processor: Processor, pixels: int, from_memory: bool = False
    ) -> None:
        self._is_matrix = is_dense(stage) and stage.weights.nbytes >= _FEWEST_SHARED_BYTES
        self._stage = stage = upright(stage)
        self._processor, self._pixels, self._from_memory = processor, pixels, from_memory and self._is_matrix
        dtype = left_type(stage, processor)
        self._band = Band(stage, dtype, storage_offset(stage, dtype))
        self._shape = (pixels, stage.shape[1] // stage.groups, stage.depth)
        is_one_line = stage.horizontal.output % pixels == 0 or stage.vertical.output == stage.shape[0]
        if self._is_matrix:
            self._product = Product.for_matrix(processor, dtype, self._shape)
        else:
            self._product = Product.fitting(processor, dtype, self._shape, is_one_line)
        self.weights = PackedWeights(stage, self._product)
        self._grid = (ceil_div(pixels, self._product.rows), self.weights.panels)
        self.cycles = self._product.cycles(*self._shape) * stage.groups
        if self.weights.uncorrected_zero_point:
            self.cycles += replace(self._product, vectors=1).cycles(pixels, 1, stage.depth)

    @cached_property
    def cut(self) -> Cut:
        """For when this is a step of its own."""
        stage, band = self._stage, self._band
        sizes = Sizes(
            row_bytes(stage) if self._is_matrix else stage.source.nbytes,
            band.nbytes // stage.groups,
            self.weights.nbytes,
            from_memory=self._from_memory,
        )
        return best_cut(self._processor, self.cycles, self._grid, sizes)

    @cached_property
    def bias_table(self) -> Buffer:
        return self.weights.bias_table(self._stage.input_zero_point + self._band.offset)

    def emit(self, code: CpuEmitter, origin: Expr, tile: TileBounds | None = None) -> None:
        """The pixels start at `origin`. Without a tile it does all of them, for all channels."""
        tile, product = tile or TileBounds.whole(self._grid), self._product
        first, last = tile.ends(product.rows, self._pixels)
        source = self._band.copy(code, origin + first, origin + last, tile.most_blocks * product.rows)

        def rows_of(block: Expr, group: Expr | int = 0) -> Operand:
            return self._rows(source, origin + block_start(block, product.rows, self._pixels), group)

        with self._groups(code, tile) as group:
            weights, row_sums = self.weights, None
            if zero_point := weights.uncorrected_zero_point:
                row_sums = RowSums(code, product, weights.loops, weights.run, zero_point, group, rows_of)
            with counting(code, self._grid[1], tile.panels) as panel, self._parts(code, group) as part:
                first, last = part.ends(product.rows, self._pixels)
                corner = (origin + first, self.weights.first_channel(panel))
                shape = (part.most_blocks * product.rows, product.columns)
                epilogue = Epilogue(
                    code, self._stage, corner, shape, (shape[0], min(product.columns, self._shape[1]))
                )
                with counting(code, self._grid[0], part.blocks) as block:
                    pixel = block_start(block, product.rows, self._pixels)
                    if self._stage.depth >= _FEWEST_PRODUCTS_TO_PREFETCH:
                        epilogue.prefetch(pixel - first, product.rows)
                    upcoming = self.weights.upcoming(panel, block - group.blocks[0], group.most_blocks)
                    rows = rows_of(block, self.weights.group_of(panel))
                    # In one function, the compiler would keep the epilogue's constants and spill the sums.
                    is_apart = part is not group or self._shares_sums
                    with subroutine(code) if is_apart else nullcontext(code) as inner:
                        sums = self._sums(inner, rows, panel, upcoming if self._streams_weights else None)
                        sums = row_sums.corrected(block, sums) if row_sums else sums
                        epilogue.take(pixel - first, 0, sums, inner)
                epilogue.finish(last + 1 - first)

    @property
    def _streams_weights(self) -> bool:
        return self.weights.nbytes > _RESIDENT_WEIGHT_BYTES

    @property
    def _shares_sums(self) -> bool:
        """Layers of one shape can then be compiled once, but for their epilogues."""
        return self._stage.depth >= _DEPTH_WORTH_A_CALL and not is_short(self._stage, self._processor)

    def _groups(self, code: CpuEmitter, tile: TileBounds) -> AbstractContextManager[TileBounds]:
        """A loop over groups of blocks, each of which goes through all panels before the next begins."""
        size = 1 if is_short(self._stage, self._processor) else _PIXELS_PER_EPILOGUE // self._product.rows
        return tile.groups(code, tile.most_blocks if self._streams_weights else size)

    def _parts(self, code: CpuEmitter, group: TileBounds) -> AbstractContextManager[TileBounds]:
        """A loop over the blocks that share an epilogue."""
        stage = self._stage
        if not self._is_matrix or not self._streams_weights or is_short(stage, self._processor):
            return nullcontext(group)
        return group.groups(code, blocks_per_epilogue(stage, self._product.rows))

    def _rows(self, source: tuple[Buffer, Expr], pixel: Expr, group: Expr | int) -> Operand:
        """The activations of a block that starts at `pixel`, for one group of channels."""
        product, (buffer, top), (tap_y, tap_x, word) = self._product, source, self.weights.loops
        channel = group * self._stage.weights.shape[3] + word * product.pack
        indices = [self._band.index(pixel + row, tap_y, tap_x) - top + channel for row in range(product.rows)]
        return Operand(buffer, indices)

    def _sums(self, code: CpuEmitter, rows: Operand, panel: Expr, upcoming: Expr | None) -> list[list[Expr]]:
        weights = self.weights
        biases = weights.biases(panel, self.bias_table)
        columns = weights.operand(panel)
        if self._from_memory and self._grid[0] == 1:
            columns, upcoming = replace(columns, streams=True), None
        return self._product.emit(code, biases, rows, columns, weights.loops, upcoming)
