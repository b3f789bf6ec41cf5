"""Fully connected layers whose weights have fewer than 8 bits, or scales by block, or float inputs.

A short run of the depth is unpacked into the nearest cache, and serves many rows from there. Their sums over
the run are scaled, and added to totals that stay in that cache too. A few rows take their weights
straight from registers.
"""

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.codegen.reuse import StepReuse
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, cast, const, lanes, load, variable
from armnn_cli.backends.opencl.ir.stages import Convolution, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, LANE_BYTES, SHORT
from armnn_cli.backends.opencl.targets.cpu.kernels.bit_fields import (
    BitFields,
    fields_per_value,
    weight_bounds,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.epilogue import Epilogue
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import multiply_add
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import block_start, ceil_div, counting
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import offset_biases, storage_offset
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import Band, is_dense, upright
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import Sizes, Tile, best_cut, row_bytes
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_MOST_TOTAL_BYTES = 20 << 10
_MOST_TURNS = 48
_MOST_UNROLLED_TURNS = 16


def unpacked_type(stage: Convolution, processor: Processor) -> np.dtype | None:
    """The type in which the inner loop takes activations, if this method suits the stage."""
    if not is_dense(stage) or not (stage.weight_bits or stage.block_scales) or stage.weights.itemsize > 1:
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


class _UnpackingProduct:
    def __init__(self, stage: Convolution, dtype: np.dtype, processor: Processor) -> None:
        self._stage, self._code = stage, CpuEmitter(processor)
        self._shape = (*stage.shape, stage.depth)
        self._product = Product.for_matrix(processor, dtype, self._shape)
        self._band = Band(stage, dtype, storage_offset(stage, dtype))
        self._blocks = ceil_div(stage.shape[0], self._product.rows)
        self._run = self._longest_run()
        biases = offset_biases(stage, stage.input_zero_point + self._band.offset)
        self.weights = BitFields(stage, self._product, self._run, biases)

    def _longest_run(self) -> int:
        stage, product = self._stage, self._product
        lowest, highest = weight_bounds(stage)
        turns = _MOST_TURNS if self._blocks > 1 else _MOST_UNROLLED_TURNS
        most = min(turns, product.kernel.most_turns(max(-lowest, highest))) * product.pack
        unit = product.pack * fields_per_value(stage, product.dtype)
        return max(run for run in range(unit, max(most, unit) + 1, unit) if stage.block_size % run == 0)

    def step(self, from_memory: bool) -> Step:
        code, stage, product, weights = self._code, self._stage, self._product, self.weights
        rows, columns, _ = self._shape
        cycles = product.cycles(rows, columns, self._run) * weights.runs
        cycles += stage.weights.size // product.pack // code.processor.lanes  # To unpack each register.
        sizes = Sizes(row_bytes(stage), self._band.nbytes, weights.nbytes, from_memory=from_memory)
        cut = best_cut(code.processor, cycles, (self._blocks, weights.panels), sizes)
        tile = cut.tile(code)
        source = self._band.copy(code, *tile.ends(product.rows, rows), tile.most_blocks * product.rows)
        block_bytes = product.rows * product.columns * LANE_BYTES
        size = ceil_div(tile.most_blocks, ceil_div(tile.most_blocks * block_bytes, _MOST_TOTAL_BYTES))
        with counting(code, weights.panels, tile.panels) as panel, tile.groups(code, size) as group:
            totals = _Totals(code, product, group, FLOAT if stage.block_scales else np.dtype(np.int32))
            with counting(code, self._blocks, group.blocks) as block:
                totals.store(block, [weights.biases(panel)] * product.rows)
            with counting(code, weights.runs) as run:
                self._add_run(totals, source, group, panel, run)
            self._finish(totals, group, panel)
        return Step(code, cut.tiles, stage.layers, "unpacking product")

    def _add_run(
        self, totals: "_Totals", source: tuple[Buffer, Expr], group: Tile, panel: Expr, run: Expr
    ) -> None:
        code, product, (buffer, top) = self._code, self._product, source
        scales = self.weights.scales(code, panel, run)

        def rows_of(block: Expr, inner: Expr) -> Operand:
            first, start = self._first_row(block), run * self._run + inner - top
            return Operand(
                buffer, [self._band.index(first + row, 0, 0) + start for row in range(product.rows)]
            )

        if self._blocks == 1:
            block, turns = const(0), self.weights.turns(code, panel, run)
            totals.add(
                block, product.emit_unrolled(code, rows_of(block, const(0)), turns, self._extremes), scales
            )
            return
        unpacked = self.weights.unpack(code, panel, run)
        word = variable("word", self._run // product.pack)
        firsts = range(0, product.columns, code.processor.lanes)
        indices = [(word * product.columns + first) * product.pack for first in firsts]
        right = Operand(unpacked, indices, constants=self._extremes)
        with counting(code, self._blocks, group.blocks) as block:
            starts, rows = [const(0, product.type)] * product.vectors, rows_of(block, word * product.pack)
            totals.add(block, product.emit(code, starts, rows, right, [word]), scales)

    def _extremes(self) -> np.ndarray:
        """A run of the least weights that there can be, and one of the greatest."""
        return np.repeat(weight_bounds(self._stage), self._run).reshape(2, -1)

    def _finish(self, totals: "_Totals", group: Tile, panel: Expr) -> None:
        code, product, (rows, columns, _) = self._code, self._product, self._shape
        first, last = group.ends(product.rows, rows)
        shape = (group.most_blocks * product.rows, product.columns)
        corner = (first, block_start(panel, product.columns, columns))
        epilogue = Epilogue(code, self._stage, corner, shape, (shape[0], min(product.columns, columns)))
        with counting(code, self._blocks, group.blocks) as block:
            epilogue.take(self._first_row(block) - first, 0, totals.load(block))
        epilogue.finish(last + 1 - first)

    def _first_row(self, block: Expr) -> Expr:
        return block_start(block, self._product.rows, self._shape[0])


Vectors = list[list[Expr]]
"""By row and vector."""


class _Totals:
    """For a group of blocks of rows, by one panel. Blocks that overlap have a total each."""

    def __init__(self, code: CpuEmitter, product: Product, group: Tile, dtype: np.dtype) -> None:
        self._code, self._product, self._first_block = code, product, group.blocks[0]
        self._buffer = code.scratch(group.most_blocks * product.rows * product.columns, dtype)

    def load(self, block: Expr) -> Vectors:
        return [[load(self._buffer, index) for index in row] for row in self._indices(block)]

    def store(self, block: Expr, values: Vectors) -> None:
        for indices, row in zip(self._indices(block), values, strict=True):
            for index, value in zip(indices, row, strict=True):
                self._code.store(Store(self._buffer, index, value))

    def add(self, block: Expr, sums: Vectors, scales: list[Expr] | None) -> None:
        def added(total: Expr, part: Expr, vector: int) -> Expr:
            return multiply_add(cast(part, "float"), scales[vector], total) if scales else total + part

        rows = zip(self.load(block), sums, strict=True)
        self.store(block, [list(map(added, *row, range(self._product.vectors))) for row in rows])

    def _indices(self, block: Expr) -> Vectors:
        product, width = self._product, self._code.processor.lanes
        start = (block - self._first_block) * product.rows * product.columns + lanes(width)
        return [
            [start + row * product.columns + first for first in range(0, product.columns, width)]
            for row in range(product.rows)
        ]
