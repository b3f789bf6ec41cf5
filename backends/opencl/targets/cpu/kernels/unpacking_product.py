"""Fully connected layers whose weights are narrower than the micro-kernel takes, or have scales by block.

A chunk of a panel is unpacked into the core's cache, and serves all of a tile's rows from there. A single
block of rows takes its weights straight from registers. Sums are taken over runs of the depth, then scaled
and added to totals in memory.
"""

from typing import NamedTuple

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.codegen.reuse import StepReuse
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, cast, const, lanes, load, select, variable
from armnn_cli.backends.opencl.ir.stages import Convolution, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, SHORT
from armnn_cli.backends.opencl.targets.cpu.kernels.bit_fields import (
    BitFields,
    fields_per_value,
    weight_bounds,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.epilogue import Epilogue, blocks_per_epilogue
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import multiply_add
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import block_start, ceil_div, counting
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import left_type, offset_biases, storage_offset
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import Band, is_dense, upright
from armnn_cli.backends.opencl.targets.cpu.kernels.subroutines import subroutine
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import Sizes, best_cut, row_bytes
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_CYCLES_TO_UNPACK_A_REGISTER = 2
_FEWEST_WIDENED = 1 << 16
_MOST_UNROLLED_TURNS = 16
_MOST_TURNS_IN_A_CHUNK = 768
_TURNS_PER_BLOCK = 32
"""With few rows a chunk is short, so that the next comes from memory in the time that this one takes."""

Vectors = list[list[Expr]]
"""By row and vector."""


def unpacked_type(stage: Convolution, processor: Processor) -> np.dtype | None:
    """The type in which the inner loop takes activations, if this method suits the stage."""
    if not is_dense(stage) or stage.weights.itemsize > 1:
        return None
    # Without instructions for bytes, a large int8 matrix is best widened once for all rows too.
    is_widened = left_type(stage, processor) == SHORT and stage.weights.size >= _FEWEST_WIDENED
    if not (stage.weight_bits or stage.block_scales or is_widened):
        return None
    instructions, (lowest, highest) = processor.instructions, weight_bounds(stage)
    byte_type = instructions.nibble_type if max(-lowest, highest) < 16 else instructions.quad_type
    if stage.source.type == "float":
        dtype: np.dtype = FLOAT
    elif byte_type and stage.source.dtype.itemsize == 1 and lowest >= -128 and highest <= 127:
        dtype = byte_type
    else:
        dtype = SHORT
    unit = instructions.micro_kernel(dtype).pack * fields_per_value(stage, dtype)
    return None if stage.block_size % unit else dtype


def unpacking_step(
    stage: Convolution, dtype: np.dtype, processor: Processor, from_memory: bool, reuse: StepReuse
) -> Step:
    product = _UnpackingProduct(upright(stage), dtype, processor)
    return reuse.step(stage, lambda: product.step(from_memory), product.weights.buffers)


class _Place(NamedTuple):
    """A block of rows by a chunk of a panel."""

    panel: Expr
    start: Expr
    """Of the chunk, in the depth."""
    row: Expr
    block: Expr
    """Its number within the tile."""


class _UnpackingProduct:
    def __init__(self, stage: Convolution, dtype: np.dtype, processor: Processor) -> None:
        self._stage, self._processor = stage, processor
        self._product = product = Product.for_matrix(processor, dtype, (*stage.shape, stage.depth))
        self._band = Band(stage, dtype, storage_offset(stage, dtype))
        self._blocks = ceil_div(stage.shape[0], product.rows)
        self.weights = BitFields(
            stage, product, offset_biases(stage, stage.input_zero_point + self._band.offset)
        )
        self._is_copied = self._blocks > 1
        self._scales_sums = stage.block_scales is not None and not (self._is_copied and dtype == FLOAT)
        lowest, highest = weight_bounds(stage)
        turns = (
            min(_TURNS_PER_BLOCK * self._blocks, _MOST_TURNS_IN_A_CHUNK)
            if self._is_copied
            else _MOST_UNROLLED_TURNS
        )
        longest = min(turns, product.kernel.most_turns(max(-lowest, highest))) * product.pack
        whole = stage.block_size if self._scales_sums else stage.depth
        self._run = _largest_divisor(whole, self.weights.stack, longest)
        self._chunk = (
            _largest_divisor(stage.depth, self._run, turns * product.pack) if self._is_copied else stage.depth
        )

    def step(self, from_memory: bool) -> Step:
        stage, product, weights, code = self._stage, self._product, self.weights, CpuEmitter(self._processor)
        (rows, columns), chunks = stage.shape, stage.depth // self._chunk
        cycles = product.cycles(rows, columns, self._run) * (stage.depth // self._run)
        unpacking = stage.weights.size // product.pack // code.processor.lanes * _CYCLES_TO_UNPACK_A_REGISTER
        sizes = Sizes(
            row_bytes(stage),
            self._band.nbytes // chunks,
            weights.nbytes,
            from_memory=from_memory,
            unpacking=unpacking,
        )
        cut = best_cut(code.processor, cycles + unpacking, (self._blocks, weights.panels), sizes)
        tile = cut.tile(code)
        source = self._band.copy(code, *tile.ends(product.rows, rows), tile.most_blocks * product.rows)
        together = min(blocks_per_epilogue(stage, product.rows), tile.most_blocks)
        totals = _Totals(code, stage, product, together, tile.most_blocks if chunks > 1 else 1)
        with counting(code, weights.panels, tile.panels) as panel:
            totals.store(code, totals.biases, [weights.biases(panel)] * product.rows)
            with counting(code, chunks) as chunk:
                start = chunk * self._chunk
                copy = weights.unpack(code, panel, start, self._chunk) if self._is_copied else None
                with tile.groups(code, together) as part:
                    first, last = part.ends(product.rows, rows)
                    with counting(code, self._blocks, part.blocks) as block:
                        place = _Place(
                            panel, start, block_start(block, product.rows, rows), block - tile.blocks[0]
                        )
                        with subroutine(code) as inner:
                            self._add_chunk(inner, place, source, copy, totals, first, tile.most_blocks)
                    corner = (first, block_start(panel, product.columns, columns))
                    shape = (together * product.rows, product.columns)
                    used = (shape[0], min(product.columns, columns))
                    with code.block(f"if ({code.value(chunk >= chunks - 1)})"):
                        Epilogue(code, stage, corner, shape, used, sums=totals.buffer).finish(
                            last + 1 - first
                        )
        return Step(code, cut.tiles, stage.layers, "unpacking product")

    def _add_chunk(
        self,
        code: CpuEmitter,
        place: _Place,
        source: tuple[Buffer, Expr],
        copy: Buffer | None,
        totals: "_Totals",
        first: Expr,
        blocks: int,
    ) -> None:
        """`first` is the first row of the epilogue, and `blocks` how many the tile may have."""
        product, runs, (buffer, top) = self._product, self._chunk // self._run, source
        with counting(code, runs) as run:
            start = place.start + run * self._run
            rows = [self._band.index(place.row + row, 0, 0) - top + start for row in range(product.rows)]
            if copy is None:
                turns = self.weights.turns(code, place.panel, start, self._run)
                sums = product.emit_unrolled(code, Operand(buffer, rows), turns, self._extremes)
            else:
                upcoming = place.start + self._chunk
                self.weights.prefetch(
                    code, place.panel, upcoming, self._chunk, place.block * runs + run, blocks * runs
                )
                sums = self._sums_of_copy(code, Operand(buffer, rows), copy, run * self._run)
            scales = self.weights.scales(code, place.panel, start) if self._scales_sums else None
            own = totals.of_block(place.block)
            before = select(start < 1, totals.biases, own)
            after = select(start + self._run < self._stage.depth, own, place.row - first)
            totals.add(code, before, after, sums, scales)

    def _sums_of_copy(self, code: CpuEmitter, rows: Operand, copy: Buffer, start: Expr) -> Vectors:
        product = self._product
        word = variable("word", self._run // product.pack)
        left = Operand(rows.buffer, [index + word * product.pack for index in rows.indices])
        turn = (start + word * product.pack) * product.columns
        indices = [turn + column * product.pack for column in range(0, product.columns, code.processor.lanes)]
        right = Operand(copy, indices, constants=self._extremes)
        return product.emit(code, [const(0, product.type)] * product.vectors, left, right, [word])

    def _extremes(self) -> np.ndarray:
        """A run of the least weights that there can be, and one of the greatest."""
        return np.repeat(weight_bounds(self._stage), self._run).reshape(2, -1)


def _largest_divisor(whole: int, unit: int, most: int) -> int:
    """That is a multiple of `unit`, and no more than `most` unless the unit is."""
    return max(size for size in range(unit, max(most, unit) + 1, unit) if whole % size == 0)


class _Totals:
    """Rows of a panel's width: finished ones for the epilogue, a block of biases, and those under way."""

    def __init__(
        self, code: CpuEmitter, stage: Convolution, product: Product, finished: int, under_way: int
    ) -> None:
        """The counts are of blocks."""
        self._product, self._under_way = product, under_way
        self.biases = const(finished * product.rows)
        self.buffer = code.scratch(
            (finished + 1 + under_way) * product.rows * product.columns, stage.bias.dtype
        )

    def of_block(self, block: Expr) -> Expr:
        """Its first row."""
        return self.biases + (block * int(self._under_way > 1) + 1) * self._product.rows

    def store(self, code: CpuEmitter, first_row: Expr, values: Vectors) -> None:
        for indices, row in zip(self._indices(first_row), values, strict=True):
            for index, value in zip(indices, row, strict=True):
                code.store(Store(self.buffer, index, value))

    def add(
        self, code: CpuEmitter, before: Expr, after: Expr, sums: Vectors, scales: list[Expr] | None
    ) -> None:
        """From the block that starts at one row to the block at another."""

        def added(index: Expr, part: Expr, vector: int) -> Expr:
            total = load(self.buffer, index)
            return multiply_add(cast(part, "float"), scales[vector], total) if scales else total + part

        rows = zip(self._indices(before), sums, strict=True)
        self.store(code, after, [list(map(added, *row, range(self._product.vectors))) for row in rows])

    def _indices(self, first_row: Expr) -> Vectors:
        product, width = self._product, self._product.processor.lanes
        start = first_row * product.columns + lanes(width)
        return [
            [start + row * product.columns + first for first in range(0, product.columns, width)]
            for row in range(product.rows)
        ]
