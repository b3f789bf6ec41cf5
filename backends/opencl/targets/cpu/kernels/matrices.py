"""Products of two computed matrices: each tile packs its part of them, then works as for a convolution."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import or_

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import c_type
from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    apply,
    cast,
    const,
    lanes,
    select,
    substitute,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along, unflatten
from armnn_cli.backends.opencl.ir.stages import MatrixProduct, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, SHORT
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.epilogue import Epilogue
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    block_start,
    blocks,
    ceil_div,
    counting,
    share,
    vector_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.row_sums import RowSums
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import Sizes, TileBounds, best_cut
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_FEWEST_ROWS = 4
"""With fewer, packing the right operand takes longer than the product."""


def is_worth_packing(stage: MatrixProduct) -> bool:
    operands = (stage.left, stage.right)
    fits = stage.accumulator.type == "float" or all(max(-side.low, side.high) < 2**15 for side in operands)
    return fits and stage.shape[1] >= _FEWEST_ROWS and stage.shape[2] > 1 and stage.depth.extent > 1


def matrix_step(stage: MatrixProduct, processor: Processor) -> Step:
    return _Multiplier(stage, processor).step()


def _operand_type(stage: MatrixProduct, processor: Processor) -> np.dtype:
    if stage.accumulator.type == "float":
        return FLOAT
    quad_type, spans = (
        processor.instructions.quad_type,
        (side.high - side.low for side in (stage.left, stage.right)),
    )
    return quad_type if quad_type is not None and max(spans) < 256 else SHORT


class _Multiplier:
    """Integer operands are moved into bytes if they fit. Sums of rows and of columns make up for that."""

    def __init__(self, stage: MatrixProduct, processor: Processor) -> None:
        self._stage, self._processor, self._code = stage, processor, CpuEmitter(processor)
        self._shape = (*stage.shape[1:], stage.depth.extent)
        dtype = _operand_type(stage, processor)
        self._product = Product.fitting(processor, dtype, self._shape)
        self._word = variable("word", ceil_div(stage.depth.extent, self._product.pack))
        self._left_offset = self._right_offset = 0
        if dtype.itemsize == 1:
            self._left_offset, self._right_offset = (
                int(np.iinfo(dtype).min) - stage.left.low,
                -128 - stage.right.low,
            )
            self._stage = replace(
                stage, left=stage.left + self._left_offset, right=stage.right + self._right_offset
            )

    def step(self) -> Step:
        code, product, batches = self._code, self._product, self._stage.shape[0]
        rows, columns, depth = self._shape
        grid = (ceil_div(rows, product.rows), ceil_div(columns, product.columns))
        # Packing costs far more than reading, so the right operand counts for more than its bytes.
        sizes = Sizes(0, 4 * rows * depth, 32 * depth * columns)
        sharing = replace(self._processor, workers=ceil_div(self._processor.workers, batches))
        cut = best_cut(sharing, product.cycles(*self._shape), grid, sizes)
        pieces = batches * cut.tiles
        tiles = self._processor.tile_count(product.cycles(*self._shape) * batches, pieces)
        with counting(code, pieces, share(code.let("tile", tiles), tiles, pieces)) as piece:
            batch, number = unflatten(piece, (batches, cut.tiles))
            tile = cut.tile(code, number)
            rows_of, row_sums = partial(self._rows, self._left(batch, tile)), None
            if self._right_offset:
                row_sums = RowSums(code, product, [self._word], depth, self._right_offset, tile, rows_of)
            with counting(code, grid[1], tile.panels) as panel:
                column = block_start(panel, product.columns, columns)
                right = self._pack_right(batch, column)
                starts = self._starts(right)
                with counting(code, grid[0], tile.blocks) as block:
                    sums = product.emit(code, starts, rows_of(block), right, [self._word])
                    origin = (batch, block_start(block, product.rows, rows), column)
                    self._finish(row_sums.corrected(block, sums) if row_sums else sums, origin)
        return Step(code, tiles, self._stage.layers, "matrix product")

    def _rows(self, left: "_Rows", block: Expr) -> Operand:
        product, (buffer, start_of) = self._product, left
        top = block_start(block, product.rows, self._shape[0])
        return Operand(
            buffer, [start_of(top + row) + self._word * product.pack for row in range(product.rows)]
        )

    def _starts(self, right: Operand) -> list[Expr]:
        """What the sums of a panel start from, by vector."""
        product = self._product
        zeros = [const(0, product.type)] * product.vectors
        if not self._left_offset:
            return zeros
        ones = Buffer.constant(np.ones(self._word.extent * product.pack, product.dtype))
        (sums,) = product.emit(
            self._code, zeros, Operand(ones, [self._word * product.pack]), right, [self._word]
        )
        return [(total - self._shape[2] * self._right_offset) * -self._left_offset for total in sums]

    def _finish(self, sums: list[list[Expr]], origin: tuple[Expr, Expr, Expr]) -> None:
        product = self._product
        used = min(product.columns, self._shape[1])
        epilogue = Epilogue(
            self._code, self._stage, origin, (product.rows, product.columns), (product.rows, used)
        )
        epilogue.take(0, 0, sums)
        epilogue.finish(product.rows)

    def _left(self, batch: Expr, tile: TileBounds) -> "_Rows":
        code, stage, product = self._code, self._stage, self._product
        batch_axis, row_axis, _ = stage.axes
        left = substitute(stage.left, {batch_axis: batch})
        is_in_order = (
            left.op == "load" and left.args[1] is TRUE and stride_along(left.args[0], stage.depth) == 1
        )
        if is_in_order and left.value.dtype == FLOAT:
            return left.value, lambda row: substitute(left.args[0], {row_axis: row, stage.depth: 0})
        rows, _, depth = self._shape
        band = code.scratch(tile.most_blocks * product.rows * depth, product.dtype)
        top, last = tile.ends(product.rows, rows)
        width = vector_width(depth)
        with counting(code, rows, (top, last + 1)) as row, blocks(code, depth, width) as inner:
            inner += lanes(width)
            code.store(
                Store(
                    band, (row - top) * depth + inner, substitute(left, {row_axis: row, stage.depth: inner})
                )
            )
        return band, lambda row: (row - top) * depth

    def _pack_right(self, batch: Expr, first_column: Expr) -> Operand:
        code, stage, product, word = self._code, self._stage, self._product, self._word
        panel = code.scratch(word.extent * product.columns * product.pack, product.dtype)
        used = min(product.columns, self._shape[1])
        width = vector_width(used)
        with counting(code, word.extent) as turn, blocks(code, used, width) as column:
            position = {stage.axes[0]: batch, stage.axes[2]: first_column + column + lanes(width)}
            value = self._packed(substitute(stage.right, position), turn * product.pack)
            place = code.memory(
                panel, (turn * product.columns + column) * product.pack, c_type(value.type, width)
            )
            code.line(f"{place} = {code.value(value, width)};")
        firsts = range(0, product.columns, self._processor.lanes)
        return Operand(panel, [(word * product.columns + first) * product.pack for first in firsts])

    def _packed(self, right: Expr, first: Expr) -> Expr:
        """A turn's values as one word, with zeros past the end of the depth."""
        product, depth = self._product, self._stage.depth
        if product.pack == 1:
            return substitute(right, {depth: first})
        bits, parts = 8 * product.dtype.itemsize, []
        for place in range(product.pack):
            value = substitute(right, {depth: apply("min", first + place, depth.high)})
            value = select(first + place <= depth.high, value, 0) & (2**bits - 1)
            parts.append(cast(value, product.kernel.word) << (place * bits))
        return reduce(or_, parts)


_Rows = tuple[Buffer, Callable[[Expr], Expr]]
"""A left operand: its buffer, and the index at which a row starts."""
